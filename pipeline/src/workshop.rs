//! What the parts of a running session share: its tables, its clock, and how far its log has got.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rowferry_model::log::{Log, Position};
use rowferry_model::scan::{Scan, Source};
use rowferry_model::schema::{SourceTable, TargetTable};
use rowferry_model::sink::{Encoder, Sink, TableSink};
use rowferry_model::state::State;
use rowferry_model::time::{Version, WallTime};
use rowferry_model::{Error, ErrorKind, Result};
use tokio::sync::watch;

use crate::Settings;
use crate::backoff::Backoff;
use crate::clock::Clock;
use crate::context::Context;
use crate::enrol::verify_claim;
use crate::lookout::Lookout;
use crate::watch::Watches;
use crate::writer::Writer;

pub(crate) struct OpenTable {
    /// Its place among the session's tables.
    pub(crate) index: usize,
    pub(crate) source: Arc<SourceTable>,
    /// The source's place in the subscription.
    pub(crate) source_index: usize,
    pub(crate) target: Arc<TargetTable>,
    pub(crate) sink: Arc<dyn TableSink>,
}

impl OpenTable {
    /// Reads just the target's columns, in their order.
    pub(crate) fn scan(&self) -> Scan {
        let columns = self
            .target
            .columns
            .iter()
            .map(|column| self.source.columns[column.source_index].clone());
        Scan { columns: columns.collect(), ..Scan::from(&*self.source) }
    }

    pub(crate) fn is_settled(&self, state: &State) -> bool {
        state.tables.get(&self.target.name).is_some_and(|table| table.is_settled())
    }
}

/// Counts the log's windows.
#[derive(Default)]
pub(crate) struct Flow {
    /// Rises before a window is encoded, and so before it takes its version.
    pub(crate) begun: AtomicU64,
    /// This many have landed, and the checkpoint covers every transaction that they hold a part of.
    pub(crate) settled: watch::Sender<u64>,
}

pub(crate) struct Workshop {
    pub(crate) context: Arc<Context>,
    /// As they were when the session began.
    pub(crate) settings: Arc<Settings>,
    pub(crate) source: Arc<dyn Source>,
    pub(crate) log: Arc<dyn Log>,
    pub(crate) sink: Arc<dyn Sink>,
    pub(crate) tables: Vec<OpenTable>,
    pub(crate) clock: tokio::sync::Mutex<Clock>,
    /// For all but the log and the copy.
    pub(crate) writer: Writer,
    /// By then, no write of an earlier session can still land.
    pub(crate) quiet_at: WallTime,
    pub(crate) flow: Flow,
    pub(crate) lookout: Lookout,
    pub(crate) watches: Watches,
    pub(crate) is_closed: AtomicBool,
}

/// Ends the session's use of its clock, however the session ends.
pub(crate) struct Closing<'a>(pub(crate) &'a Workshop);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.is_closed.store(true, SeqCst);
    }
}

impl Workshop {
    pub(crate) fn table_named(&self, name: &str) -> Option<&OpenTable> {
        self.tables.iter().find(|table| table.target.name == name)
    }

    /// Every write but the copy's goes through one of these, so that a comparison learns of it.
    pub(crate) fn encoder(&self, table: &OpenTable, rows: usize, bytes: usize) -> Box<dyn Encoder> {
        self.watches.around(table, table.sink.clone().encoder(rows, bytes))
    }

    /// Comes before anything that deletes rows which the log did not name.
    pub(crate) async fn check_claim(&self, table: &OpenTable) -> Result<()> {
        let (mut backoff, mut _waiting) = (Backoff::new(), None);
        loop {
            match self.sink.claims(std::slice::from_ref(&table.target)).await {
                Err(error) if error.kind == ErrorKind::Retry => {
                    _waiting = Some(self.context.monitor.retrying(&error))
                }
                claims => {
                    return self
                        .context
                        .ledger
                        .read(|state| verify_claim(state, &claims?, &table.target.name));
                }
            }
            backoff.pause(&*self.context.runtime).await;
        }
    }

    pub(crate) async fn next_version(&self) -> Result<Version> {
        let mut clock = self.clock.lock().await;
        match self.is_closed.load(SeqCst) {
            true => Err(Error::retry("the session has ended")),
            false => clock.next().await,
        }
    }

    /// Returns once every window begun so far has landed, and reads of the source see its changes.
    pub(crate) async fn settle(&self) -> Result<()> {
        let begun = self.flow.begun.load(SeqCst);
        let _ = self.flow.settled.subscribe().wait_for(|settled| *settled >= begun).await;
        let checkpoint = self.context.ledger.position();
        self.pass_barrier(&checkpoint.ok_or_else(|| Error::retry("there is no checkpoint"))?).await
    }

    pub(crate) async fn pass_barrier(&self, checkpoint: &Position) -> Result<()> {
        let shown = Mutex::new(None);
        let show = |reason| {
            let waiting = self.context.monitor.waiting(format!("{reason} to become visible"));
            *shown.lock().expect("nothing panics here") = Some(waiting);
        };
        self.log.barrier(checkpoint, &show).await
    }

    /// Returns once the checkpoint has passed all that is committed now.
    pub(crate) async fn reach_log_end(&self) -> Result<()> {
        let (ledger, log) = (&self.context.ledger, &self.log);
        let goal = log.end(ledger.position().as_ref()).await?;
        log.flush().await?;
        ledger
            .wait_until(|state| {
                state.checkpoint.as_ref().is_some_and(|at| log.covers(&at.position, &goal))
            })
            .await;
        Ok(())
    }

    /// Returns once all that is committed now is in the target: in one table, or in every one.
    pub(crate) async fn catch_up(&self, only: Option<&OpenTable>) -> Result<()> {
        let ledger = &self.context.ledger;
        let is_meant = |name: &String| only.is_none_or(|table| table.target.name == *name);
        let are_settled = |state: &State| match only {
            Some(table) => table.is_settled(state),
            None => state.tables.values().all(|table| table.is_settled()),
        };
        self.reach_log_end().await?;
        // A repair may leave a part of its work to a comparison of the whole table.
        for _ in 0..2 {
            ledger.wait_until(are_settled).await;
            let last = ledger.read(|state| state.repairs.keys().next_back().copied());
            let Some(last) = last else { break };
            ledger
                .wait_until(|state| {
                    !state.repairs.range(..=last).any(|(_, repair)| is_meant(&repair.table))
                })
                .await;
        }
        if !self.log.shows_ddl() {
            self.lookout.look_now().await;
        }
        Ok(())
    }

    pub(crate) async fn outlast_earlier_writes(&self) {
        let Context { runtime, monitor, .. } = &*self.context;
        let left = self.quiet_at.since(runtime.now());
        if !left.is_zero() {
            let _waiting =
                monitor.waiting("writes that were never answered to land or lapse".into());
            runtime.sleep(left).await;
        }
    }
}
