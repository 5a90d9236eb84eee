//! Turns binlog events into batches of changes.
//!
//! Every event is either understood or an error. One that may have changed a table of ours in a
//! way that no row event shows halts, and no boundary after it is ever reported.

use std::collections::{BTreeSet, HashMap};

use mysql_async::binlog::events::{Event, ExecuteLoadQueryEvent, GtidEvent, QueryEvent};
use mysql_async::binlog::{BinlogChecksumAlg, EventType};
use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::log::{LogBatch, Op, TableChanges};
use rowferry_model::time::WallTime;
use rowferry_model::{Error, ErrorKind, Result, Rows};

use super::decode::Decoder;
use super::progress::Progress;
use super::scope::Scope;
use super::statement::{Statement, classify};
use super::status_vars::reach;
use super::table_map::{Collations, LoggedColumn, layout};
use super::wire::{Bytes, malformed};
use crate::mysql::position::BinlogPosition;

#[derive(Default)]
struct Transaction {
    committed_at: WallTime,
    /// It opened with BEGIN or XA START. Otherwise it is one statement.
    has_body: bool,
    /// Events unpacked from a compressed transaction have no checksum or position of their own.
    is_compressed: bool,
    /// Its XA id, and the tables of our database that it has touched.
    xa: Option<(String, BTreeSet<String>)>,
    /// By the log's table id: our table, if its rows are wanted.
    mapped: HashMap<u64, Option<usize>>,
}

pub(super) struct Interpreter {
    scope: Scope,
    collations: Collations,
    progress: Progress,
    transaction: Option<Transaction>,
    /// By table: the last table map, and what it says. Each transaction repeats it.
    layouts: HashMap<usize, (Vec<u8>, Vec<LoggedColumn>)>,
    decoder: Decoder,
    batch: LogBatch,
    batch_bytes: usize,
    /// By table: its place in the batch.
    batch_slots: HashMap<usize, usize>,
}

impl Interpreter {
    pub(super) fn new(from: BinlogPosition, scope: Scope, collations: Collations) -> Self {
        Self {
            scope,
            collations,
            progress: Progress::new(from),
            transaction: None,
            layouts: HashMap::new(),
            decoder: Decoder::default(),
            batch: LogBatch::default(),
            batch_bytes: 0,
            batch_slots: HashMap::new(),
        }
    }

    pub(super) fn batch_bytes(&self) -> usize {
        self.batch_bytes
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    pub(super) fn take_batch(&mut self) -> LogBatch {
        self.batch_bytes = 0;
        self.batch_slots.clear();
        let committed_at = self.transaction.as_ref().map(|open| open.committed_at);
        let batch =
            std::mem::replace(&mut self.batch, LogBatch { committed_at, ..LogBatch::default() });
        LogBatch { boundary: self.progress.take_boundary(), ..batch }
    }

    pub(super) fn interpret(&mut self, event: &Event) -> Result<()> {
        self.dispatch(event).map_err(|error| match error.kind {
            ErrorKind::Halt => {
                let cause = format!("{} (after {})", error.cause, self.progress.last_boundary());
                Error { cause, ..error }
            }
            _ => error,
        })
    }

    fn dispatch(&mut self, event: &Event) -> Result<()> {
        use EventType::*;
        const HEARTBEAT_V2: u8 = 41;
        let (header, body) = (event.header(), Bytes(event.data()));
        let code = header.event_type_raw();
        if code == HEARTBEAT_EVENT as u8 || code == HEARTBEAT_V2 {
            return Ok(());
        }
        if !self.transaction.as_ref().is_some_and(|open| open.is_compressed) {
            verify_checksum(event)?;
            self.progress.pass(&header);
        }
        match header.event_type().unwrap_or(UNKNOWN_EVENT) {
            GTID_EVENT | GTID_TAGGED_LOG_EVENT | ANONYMOUS_GTID_EVENT => {
                self.begin(&event.read_event().map_err(|_| malformed())?)?;
            }
            QUERY_EVENT => {
                let query: QueryEvent<'_> = event.read_event().map_err(|_| malformed())?;
                self.statement(&query.query(), &query.schema(), query.status_vars_raw())?;
            }
            EXECUTE_LOAD_QUERY_EVENT => {
                let load: ExecuteLoadQueryEvent<'_> =
                    event.read_event().map_err(|_| malformed())?;
                self.statement(&load.query(), &load.schema(), load.status_vars_raw())?;
            }
            TABLE_MAP_EVENT => self.table_map(body)?,
            WRITE_ROWS_EVENT => self.rows(Some(Op::Insert), body)?,
            UPDATE_ROWS_EVENT => self.rows(Some(Op::Update), body)?,
            DELETE_ROWS_EVENT => self.rows(Some(Op::Delete), body)?,
            PARTIAL_UPDATE_ROWS_EVENT => self.rows(None, body)?,
            XID_EVENT => self.transaction = None,
            XA_PREPARE_LOG_EVENT => self.prepare_xa(body)?,
            TRANSACTION_PAYLOAD_EVENT => open(&mut self.transaction)?.is_compressed = true,
            ROTATE_EVENT => self.progress.rotate(body)?,
            FORMAT_DESCRIPTION_EVENT => self.progress.open_file(header.timestamp())?,
            PREVIOUS_GTIDS_EVENT | STOP_EVENT | VIEW_CHANGE_EVENT | TRANSACTION_CONTEXT_EVENT => {}
            // These only accompany a statement or rows, which are judged themselves.
            ROWS_QUERY_EVENT
            | INTVAR_EVENT
            | RAND_EVENT
            | USER_VAR_EVENT
            | BEGIN_LOAD_QUERY_EVENT
            | APPEND_BLOCK_EVENT
            | DELETE_FILE_EVENT => {}
            INCIDENT_EVENT => {
                let cause = "the source reports that changes are missing from its binlog";
                return Err(Error::halt(cause).with_fix(COPY_ALL_AFRESH));
            }
            _ => {
                let cause = format!("the binlog holds an event of unknown type {code}");
                return Err(Error::halt(cause).with_fix(COPY_ALL_AFRESH));
            }
        }
        if self.transaction.is_none() {
            self.progress.reach_boundary();
        }
        Ok(())
    }

    fn begin(&mut self, event: &GtidEvent) -> Result<()> {
        // The driver hides a compressed transaction that it cannot unpack.
        if self.transaction.is_some() {
            return Err(
                Error::halt("a transaction in the binlog has no end").with_fix(COPY_ALL_AFRESH)
            );
        }
        let committed_at = WallTime(event.immediate_commit_timestamp() as i64);
        self.batch.committed_at.get_or_insert(committed_at);
        self.progress.begin(event);
        self.transaction = Some(Transaction { committed_at, ..Transaction::default() });
        Ok(())
    }

    fn statement(&mut self, sql: &str, default_database: &str, status_vars: &[u8]) -> Result<()> {
        let (scope, transaction) = (&self.scope, open(&mut self.transaction)?);
        let statement = classify(sql);
        match &statement {
            Statement::Begin => transaction.has_body = true,
            Statement::XaStart(xid) => {
                transaction.has_body = true;
                transaction.xa = Some((xid.clone(), BTreeSet::new()));
            }
            Statement::Rollback | Statement::RollbackToSavepoint => {
                let delivered = transaction.mapped.values().flatten().copied();
                scope.refuse_for(delivered, "a rollback of logged rows", self.progress.here())?;
            }
            Statement::XaRollback(xid) => drop(self.progress.prepared_xa().remove(xid)),
            // Its rows were logged when it was prepared, maybe before a table's log or copy began.
            Statement::XaCommit(xid) => {
                let touched = self.progress.prepared_xa().get(xid).cloned();
                let (what, here) = ("the commit of an XA transaction", self.progress.here());
                match touched {
                    Some(names) => scope.refuse_for(
                        scope.named(names.iter().map(String::as_str)),
                        what,
                        here,
                    )?,
                    None => scope.refuse_for_all(what, here)?,
                }
                // Only now, since a halt must leave it in the position that is saved.
                self.progress.prepared_xa().remove(xid);
            }
            _ => {
                let reach = reach(Bytes(status_vars))?;
                scope.allow(&statement, default_database, &reach, self.progress.here())?;
            }
        }
        if !transaction.has_body || matches!(statement, Statement::Commit | Statement::Rollback) {
            self.transaction = None;
        }
        Ok(())
    }

    fn prepare_xa(&mut self, mut body: Bytes<'_>) -> Result<()> {
        let is_committed_too = body.byte()? != 0;
        let transaction = self.transaction.take().ok_or_else(malformed)?;
        self.progress.prepared_xa().extend(transaction.xa.filter(|_| !is_committed_too));
        Ok(())
    }

    fn table_map(&mut self, mut body: Bytes<'_>) -> Result<()> {
        let transaction = open(&mut self.transaction)?;
        let id = body.little_endian(6)?;
        body.take(2)?;
        let mut name = || -> Result<_> {
            let name = String::from_utf8_lossy(body.prefixed(1)?);
            body.take(1).map(|_| name)
        };
        let (database, table) = (name()?, name()?);
        let mut wanted = None;
        if self.scope.is_our_database(&database) {
            if let Some((_, touched)) = &mut transaction.xa {
                touched.insert(table.to_string());
            }
            wanted = self.scope.rows_wanted(&table, self.progress.here())?;
        }
        transaction.mapped.insert(id, wanted);
        if let Some(index) = wanted
            && self.layouts.get(&index).is_none_or(|(known, _)| known != body.0)
        {
            let table = self.scope.table(index);
            let columns = layout(body, table, &self.collations);
            let columns =
                columns.map_err(|error| error.at(format_args!("table {}", table.name)))?;
            self.layouts.insert(index, (body.0.to_vec(), columns));
        }
        Ok(())
    }

    /// `op` is `None` for an update that holds only the changed parts of a JSON value.
    fn rows(&mut self, op: Option<Op>, mut body: Bytes<'_>) -> Result<()> {
        let transaction = open(&mut self.transaction)?;
        let mapped = transaction.mapped.get(&body.little_endian(6)?);
        let Some(index) = *mapped.ok_or_else(malformed)? else { return Ok(()) };
        let (scope, here) = (&self.scope, self.progress.here());
        let Some(op) = op else { return scope.refuse_for([index], "a partial JSON update", here) };
        if transaction.xa.is_some() {
            return scope.refuse_for([index], "an XA transaction", here);
        }
        body.take(2)?;
        let extra_with_its_length = body.little_endian(2)? as usize;
        body.take(extra_with_its_length.saturating_sub(2))?;

        let (table, all) = (scope.table(index), &mut self.batch.changes);
        let slot = *self.batch_slots.entry(index).or_insert_with(|| {
            all.push(TableChanges {
                table: index,
                ops: Vec::new(),
                rows: Rows::new(table.columns.len()),
            });
            all.len() - 1
        });
        let (changes, (_, layout)) = (&mut all[slot], &self.layouts[&index]);
        let bytes_before = changes.rows.size_bytes();
        let decoded = self.decoder.rows(op, body, layout, changes);
        self.batch_bytes += changes.rows.size_bytes() - bytes_before;
        decoded.map_err(|error| error.at(format_args!("table {}", table.name)))
    }
}

fn open(transaction: &mut Option<Transaction>) -> Result<&mut Transaction> {
    transaction.as_mut().ok_or_else(malformed)
}

/// The driver checks none. The first rotation and the format event are rewritten as they are sent.
fn verify_checksum(event: &Event) -> Result<()> {
    let crc32 = BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32;
    let is_summed = event.footer().get_checksum_alg() == Ok(Some(crc32));
    match event.checksum().filter(|_| is_summed && event.header().log_pos() != 0) {
        Some(sum) if u32::from_le_bytes(sum) != event.calc_checksum(crc32) => Err(Error::halt(
            "an event in the binlog fails its checksum",
        )
        .with_fix(format!("start rowferry again; if it fails the same way, {COPY_ALL_AFRESH}"))),
        _ => Ok(()),
    }
}
