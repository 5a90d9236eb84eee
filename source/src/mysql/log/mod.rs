//! Reads the binlog as a replica does: from the stream, through the gate, to the interpreter.

mod alteration;
mod cascades;
mod decimal;
mod decode;
mod event;
mod foreign_keys;
mod gate;
mod inet;
mod inflate;
mod interpreter;
mod json;
mod json_changes;
mod progress;
mod replay;
mod scope;
mod statement;
mod status_vars;
mod stream;
mod table_map;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use rowferry_model::log::{LogBatch, LogReader, Subscription};
use rowferry_model::time::WallTime;
use rowferry_model::{Error, ErrorKind, Result};

use self::event::Event;
pub(super) use self::foreign_keys::unlogged_cascades;
use self::gate::{Ending, Gate, Held};
use self::interpreter::Interpreter;
use self::progress::{Here, Progress};
use self::replay::{Found, Replay, Search, dump_ended};
use self::scope::Scope;
use self::stream::EventStream;
pub(super) use self::stream::{check_grant, file_begun};
use super::position::BinlogPosition;
use super::reading::Reading;
use super::server::Server;
use crate::batch::Batcher;
use crate::net::{READ_TIMEOUT, within};
use crate::wire::malformed;

const SILENCE_LIMIT: Duration = Duration::from_secs(20);

/// Ends a batch that only passes over other tables, so that the checkpoint keeps moving.
const MOST_EVENTS_IN_BATCH: usize = 10_000;

/// For all undecided changes together. Past it, they are read again at their commit.
const HELD_BYTES: usize = 8 << 20;

pub(super) struct BinlogReader {
    server: Arc<Server>,
    stream: EventStream,
    gate: Gate,
    search: Search,
    /// The changes of the transaction whose commit was the last event.
    replay: Option<Replay>,
    interpreter: Interpreter,
    progress: Progress,
    transaction: Option<(Here, WallTime)>,
    batcher: Batcher,
    /// Held back until the changes before it have been delivered.
    failure: Option<Error>,
}

pub(super) async fn open(
    server: &Arc<Server>,
    from: BinlogPosition,
    subscription: Subscription,
) -> Result<BinlogReader> {
    let sql = server.flavor.pick(
        "SELECT id, character_set_name FROM information_schema.collations",
        "SELECT id, character_set_name FROM information_schema.collation_character_set_applicability",
    );
    let collations = server.query(sql, ()).await?.into_iter().collect();
    let collations = table_map::Collations { flavor: server.flavor, charsets: collations };
    let mut readings = Vec::new();
    for entry in &subscription.tables {
        readings.push(Reading::all(server, &entry.table.columns, &entry.table.key).await?);
    }
    let tables = Vec::from_iter(subscription.tables.iter().map(|entry| entry.table.clone()));
    let scope = Scope::new(server, subscription, &unlogged_cascades(server, &tables).await?)?;
    Ok(BinlogReader {
        server: server.clone(),
        stream: EventStream::follow(server, &from.place).await?,
        gate: Gate::new(HELD_BYTES),
        search: Search::default(),
        replay: None,
        interpreter: Interpreter::new(scope, collations, readings),
        progress: Progress::new(from, server.id.clone()),
        transaction: None,
        batcher: Batcher::default(),
        failure: None,
    })
}

impl BinlogReader {
    /// Takes one event. Unless it `may_wait` for the log to move, it gives `false` if none is there.
    async fn step(&mut self, may_wait: bool) -> Result<bool> {
        if let Some(replay) = &mut self.replay {
            match replay.next().await? {
                Some(change) => self.apply(&change)?,
                None => self.finish(),
            }
            return Ok(true);
        }
        let event = if may_wait {
            // Inside a transaction, one event of up to 1 GiB may be on its way.
            let limit = if self.transaction.is_some() { READ_TIMEOUT } else { SILENCE_LIMIT };
            within(limit, self.stream.next()).await
        } else {
            let Some(event) = self.stream.next().now_or_never() else { return Ok(false) };
            event
        };
        let (event, stream, scope) =
            (event?.ok_or_else(dump_ended)?, &self.stream, &self.interpreter.scope);
        let step =
            self.gate.accept(&event, || stream.event_start(), |change| scope.concern(change))?;
        match event {
            Event::Begin(begin) => {
                let here = self.progress.begin(begin.id, stream.event_start())?;
                self.transaction = Some((here, begin.committed_at));
                self.batcher.include(begin.committed_at);
                self.interpreter.begin();
            }
            _ if step.passes => self.apply(&event)?,
            _ if self.transaction.is_none() => self.finish(),
            _ => {}
        }
        if let Some(ending) = step.ending {
            match self.settle(ending).await? {
                Some(held) => self.replay = Some(Replay::of(&self.server, held).await?),
                None => self.finish(),
            }
        }
        Ok(true)
    }

    fn apply(&mut self, change: &Event) -> Result<()> {
        let (here, _) = self.transaction.as_ref().ok_or_else(malformed)?;
        self.interpreter.apply(change, here, &mut self.batcher)
    }

    /// Gives the changes that the ending commits, if any are still to be applied.
    async fn settle(&mut self, ending: Ending) -> Result<Option<Held>> {
        let (here, _) = self.transaction.as_ref().ok_or_else(malformed)?;
        let (scope, foreign_xa) = (&self.interpreter.scope, self.progress.foreign_xa());
        match ending {
            Ending::Commit(held) => return Ok(held),
            Ending::Rollback => self.interpreter.roll_back(here, &mut self.batcher),
            Ending::XaPrepared { xid, concerns_us } => {
                foreign_xa.extend((!concerns_us).then_some(xid))
            }
            Ending::XaRollback(xid) => drop(foreign_xa.remove(&xid)),
            Ending::XaCommit(xid) if foreign_xa.remove(&xid) || !scope.has_live_table(here) => {}
            Ending::XaCommit(xid) => {
                match self.search.find(&self.server, scope, &xid, &here.start).await? {
                    Found::Ours(held) => return Ok(Some(held)),
                    Found::Foreign => {}
                    Found::Nothing => {
                        let reason = "the binlog holds the commit of an XA transaction whose rows are purged";
                        scope.doubt_all(reason, here, &mut self.batcher);
                    }
                }
            }
        }
        Ok(None)
    }

    fn finish(&mut self) {
        self.replay = None;
        self.progress
            .reach_boundary(self.transaction.take().map(|(here, _)| here), self.stream.at());
    }

    fn located(&self, error: Error) -> Error {
        if error.kind != ErrorKind::Halt {
            return error;
        }
        Error {
            cause: format!("{} (after {})", error.cause, self.progress.last_boundary()),
            ..error
        }
    }
}

#[async_trait]
impl LogReader for BinlogReader {
    async fn next(&mut self, max_bytes: usize) -> Result<LogBatch> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        self.interpreter.scope.doubt_awaited(self.progress.place(), &mut self.batcher);
        let may_wait = self.batcher.size_bytes() == 0;
        for taken in 0..MOST_EVENTS_IN_BATCH {
            match self.step(may_wait && taken == 0).await {
                Ok(true) if self.batcher.size_bytes() < max_bytes => continue,
                Ok(_) => {}
                Err(error) if may_wait && taken == 0 => return Err(self.located(error)),
                Err(error) => self.failure = Some(self.located(error)),
            }
            break;
        }
        self.interpreter.scope.doubt_awaited(self.progress.place(), &mut self.batcher);
        let unfinished = self.transaction.as_ref().map(|(_, committed_at)| *committed_at);
        Ok(self.batcher.take(self.progress.take_boundary(), unfinished))
    }
}
