//! Applies the log in windows.
//!
//! A window closes as soon as nothing more has arrived or it is full, and takes its version then.
//! Windows are sent concurrently, but the checkpoint moves only over an unbroken run of
//! acknowledged ones. Whatever ends the loop, the windows already sent are waited for.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use metrics::Counter;
use rowferry_model::error::COPY_TABLE_AFRESH;
use rowferry_model::key::Key;
use rowferry_model::log::{Doubt, Extent, LogBatch, LogReader, Op, Position};
use rowferry_model::runtime::Task;
use rowferry_model::sink::Encoder;
use rowferry_model::state::Checkpoint;
use rowferry_model::time::WallTime;
use rowferry_model::{Error, ErrorKind, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::context::Context;
use crate::health::{PULSE_INTERVAL, Part};
use crate::telemetry::changes_applied;
use crate::window::TableWindow;
use crate::workshop::{OpenTable, Workshop};
use crate::writer::Writer;

const BATCH_BYTES: usize = 256 << 10;
/// What a batch costs beside its rows, so that empty ones count too.
const BATCH_OVERHEAD_BYTES: usize = 1 << 10;
const READ_AHEAD_BYTES: usize = 8 << 20;
const WINDOW_BYTES: usize = 8 << 20;
const IN_FLIGHT_BYTES: usize = 12 << 20;
const IN_FLIGHT_WINDOWS: usize = 16;

type Arrival = (Result<LogBatch>, OwnedSemaphorePermit);

/// A window that has been sent.
struct Flight {
    writes: Option<Task<Result<()>>>,
    boundary: Option<Position>,
    /// When its first change committed.
    oldest_commit: Option<WallTime>,
    /// How current the target is once it has landed.
    current_at: WallTime,
    bytes: usize,
    /// Its number among the session's windows.
    serial: u64,
    /// It ends inside a transaction.
    is_open: bool,
    doubts: Vec<Doubt>,
    leftovers: Leftovers,
    /// By table, then by op.
    counts: BTreeMap<usize, [u64; 3]>,
}

/// What a window leaves for repairs, by table.
#[derive(Default)]
struct Leftovers {
    parked: BTreeMap<usize, Vec<Key>>,
    colliding: Vec<usize>,
}

pub(crate) struct Follower<'a> {
    shop: &'a Workshop,
    context: &'a Context,
    writer: Writer,
    /// For each source table, the indexes of the tables that it feeds.
    fed_by: BTreeMap<usize, Vec<usize>>,
    counters: Vec<[Counter; 3]>,
    flights: VecDeque<Flight>,
}

impl<'a> Follower<'a> {
    pub(crate) fn new(shop: &'a Workshop) -> Self {
        let Workshop { context, tables, .. } = shop;
        let mut fed_by: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (index, table) in tables.iter().enumerate() {
            fed_by.entry(table.source_index).or_default().push(index);
        }
        let counters =
            |table: &OpenTable| Op::ALL.map(|op| changes_applied(&table.target.name, op));
        Self {
            shop,
            context,
            writer: Writer::new(context.clone()),
            fed_by,
            counters: tables.iter().map(counters).collect(),
            flights: VecDeque::new(),
        }
    }

    /// Returns `Ok` only when asked to drain.
    pub(crate) async fn run(mut self, reader: Box<dyn LogReader>) -> Result<()> {
        let context = self.context;
        let (arrivals, mut queue) = mpsc::unbounded_channel();
        let reading = context.runtime.task(read_ahead(reader, arrivals));
        let mut dirtied = std::pin::pin!(context.ledger.wait_until_dirty());
        let outcome = loop {
            let has_room = self.flights.len() < IN_FLIGHT_WINDOWS
                && self.flights.iter().map(|flight| flight.bytes).sum::<usize>() < IN_FLIGHT_BYTES;
            tokio::select! {
                biased;
                landed = self.land_oldest(), if !self.flights.is_empty() => landed?,
                () = context.drain.requested() => break Ok(()),
                reason = &mut dirtied => break Err(Error::new(ErrorKind::Replan, reason)),
                arrival = queue.recv(), if has_room => {
                    let (batches, failure) = gather(arrival, &mut queue);
                    if let Some(error) = self.launch(batches).await.err().or(failure) {
                        break Err(error);
                    }
                }
                () = async { context.runtime.sleep(PULSE_INTERVAL).await }, if self.flights.is_empty() => {
                    context.health.pulse(Part::Follower);
                }
            }
        };
        drop(reading);
        while !self.flights.is_empty() {
            self.land_oldest().await?;
        }
        outcome
    }

    async fn launch(&mut self, mut batches: Vec<LogBatch>) -> Result<()> {
        let bytes = batches.iter().map(LogBatch::size_bytes).sum();
        let doubts = batches.iter_mut().flat_map(|batch| batch.doubts.drain(..)).collect();
        let Some(last) = batches.last() else { return Ok(()) };
        let serial = self.shop.flow.begun.fetch_add(1, SeqCst) + 1;
        let (mut counts, mut leftovers) = Default::default();
        let encoders = self.encode(&batches, &mut counts, &mut leftovers).map_err(|error| {
            match error.fix {
                // The log keeps the row, whatever is done to it at the source.
                Some(ref fix) if error.kind == ErrorKind::BadRow => error.clone().with_fix(
                    format!("{fix}; then {COPY_TABLE_AFRESH}. Or set on_bad_row = \"park\""),
                ),
                _ => error,
            }
        })?;
        let mut writes = None;
        if !encoders.is_empty() {
            let (version, writer) = (self.shop.next_version().await?, self.writer.clone());
            writes = Some(self.context.runtime.task(async move {
                let requests = encoders.into_iter().flat_map(|encoder| encoder.finish(version));
                writer.send_all(requests.collect()).await
            }));
        }
        self.flights.push_back(Flight {
            writes,
            boundary: batches.iter().rev().find_map(|batch| batch.boundary.clone()),
            oldest_commit: batches.iter().find_map(|batch| batch.committed_at),
            current_at: last.committed_at.unwrap_or_else(|| self.context.runtime.now()),
            bytes,
            serial,
            is_open: last.ends_inside_transaction,
            doubts,
            leftovers,
            counts,
        });
        self.report_lag();
        Ok(())
    }

    fn encode(
        &self,
        batches: &[LogBatch],
        counts: &mut BTreeMap<usize, [u64; 3]>,
        Leftovers { parked, colliding }: &mut Leftovers,
    ) -> Result<Vec<Box<dyn Encoder>>> {
        let (shop, mut windows) = (self.shop, BTreeMap::new());
        for changes in batches.iter().flat_map(|batch| &batch.changes) {
            for &index in self.fed_by.get(&changes.table).into_iter().flatten() {
                let (table @ OpenTable { target, sink, .. }, recheck) =
                    (&shop.tables[index], parked.entry(index).or_default());
                shop.find_parked(table, changes, recheck);
                let window =
                    windows.entry(index).or_insert_with(|| TableWindow::new(target, &**sink));
                window.merge(changes, &mut |row, error, _| {
                    shop.park(table, row, error, None, recheck).map(drop)
                })?;
                let counts = counts.entry(index).or_default();
                changes.ops.iter().for_each(|&op| counts[op as usize] += 1);
            }
        }
        let encode = |(index, window): (usize, TableWindow<'_>)| {
            let (rows, bytes) = window.size();
            let (table, recheck) = (&shop.tables[index], parked.entry(index).or_default());
            colliding.extend(window.may_collide.then_some(index));
            let mut encoder = shop.encoder(table, rows, bytes);
            window.encode(&mut *encoder, &mut |row, error, encoder| {
                shop.park(table, row, error, encoder, recheck).map(drop)
            })?;
            Ok(encoder)
        };
        windows.into_iter().map(encode).collect()
    }

    /// Safe to cancel: the flight stays in place until its writes are done.
    async fn land_oldest(&mut self) -> Result<()> {
        if let Some(writes) = self.flights.front_mut().and_then(|flight| flight.writes.as_mut()) {
            writes.await?;
        }
        let Some(flight) = self.flights.pop_front() else { return Ok(()) };
        for (table, counts) in flight.counts {
            let counters = self.counters[table].iter();
            counters.zip(counts).for_each(|(counter, count)| counter.increment(count));
        }
        let (shop, ledger) = (self.shop, &self.context.ledger);
        shop.doubt_from_log(flight.doubts, &self.fed_by);
        flight
            .leftovers
            .parked
            .into_iter()
            .for_each(|(table, keys)| shop.recheck_parked(&shop.tables[table], keys));
        for table in flight.leftovers.colliding {
            shop.doubt(
                &shop.tables[table],
                "a new row key may be another row's too",
                Extent::AnyRow,
            );
        }
        let settled = match (flight.is_open, &flight.boundary) {
            (false, _) => flight.serial,
            (true, Some(_)) => flight.serial - 1,
            (true, None) => 0,
        };
        if let Some(position) = flight.boundary.or_else(|| ledger.position()) {
            ledger.note_checkpoint(
                Checkpoint { position, current_at: flight.current_at },
                &*shop.log,
            );
        }
        shop.flow.settled.send_modify(|known| *known = settled.max(*known));
        self.report_lag();
        Ok(())
    }

    fn report_lag(&self) {
        self.context.health.pulse_both();
        self.context.monitor.log_moved(self.flights.iter().find_map(|flight| flight.oldest_commit));
    }
}

/// Decodes on a task of its own, ahead of the windows but within a budget of bytes.
async fn read_ahead(mut reader: Box<dyn LogReader>, arrivals: mpsc::UnboundedSender<Arrival>) {
    let budget = Arc::new(Semaphore::new(READ_AHEAD_BYTES));
    loop {
        let batch = reader.next(BATCH_BYTES).await;
        let is_last = batch.is_err();
        let bytes = batch.as_ref().map_or(0, LogBatch::size_bytes) + BATCH_OVERHEAD_BYTES;
        let share = budget.clone().acquire_many_owned(bytes.min(READ_AHEAD_BYTES) as u32).await;
        let share = share.expect("the semaphore is never closed");
        if arrivals.send((batch, share)).is_err() || is_last {
            return;
        }
    }
}

/// Takes a window's worth of what has arrived, and the error that follows it, if one does.
fn gather(
    first: Option<Arrival>,
    queue: &mut mpsc::UnboundedReceiver<Arrival>,
) -> (Vec<LogBatch>, Option<Error>) {
    if first.is_none() {
        return (Vec::new(), Some(Error::halt("the log reader failed unexpectedly")));
    }
    let (mut batches, mut bytes, mut next) = (Vec::new(), 0, first);
    while let Some((batch, share)) = next {
        match batch {
            Ok(batch) => batches.push(batch),
            Err(error) => return (batches, Some(error)),
        }
        bytes += share.num_permits();
        next = if bytes < WINDOW_BYTES { queue.try_recv().ok() } else { None };
    }
    (batches, None)
}
