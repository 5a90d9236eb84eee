//! Lets only committed changes through. No I/O.
//!
//! Most of MySQL's binlog is committed, and passes at once. But an XA transaction is logged before
//! it is decided, and rows after a savepoint, or any on MariaDB, may be rolled back further on.
//! Those are held until their commit: in memory if they are few, and otherwise only as a place to
//! read them from again.

use std::collections::HashMap;
use std::ops::Range;

use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::{Error, Result};

use super::event::{Event, Query};
use super::statement::Statement;
use crate::mysql::position::FilePlace;
use crate::wire::malformed;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Concern {
    None,
    /// Only tables of our database that are not selected now.
    Database,
    Tables,
}

/// The changes of a transaction that were held back. Changes are numbered from its start.
pub(super) struct Held {
    /// Where the transaction starts in the binlog.
    pub(super) start: FilePlace,
    /// Ascending and apart: those that passed before the holding began, or were rolled back.
    pub(super) left_out: Vec<Range<usize>>,
    /// The others with their numbers, unless they were too large to keep.
    pub(super) kept: Option<Vec<(usize, Event)>>,
    kept_bytes: usize,
    concern: Concern,
}

pub(super) enum Ending {
    /// With what is still to be applied.
    Commit(Option<Held>),
    /// Whatever has passed should not have.
    Rollback,
    XaPrepared {
        xid: String,
        concerns_us: bool,
    },
    /// The commit of a transaction that was prepared before this reading began, or that does not concern us.
    XaCommit(String),
    XaRollback(String),
}

#[derive(Default)]
pub(super) struct Step {
    /// The event is a committed change.
    pub(super) passes: bool,
    pub(super) ending: Option<Ending>,
}

struct Open {
    start: FilePlace,
    has_body: bool,
    changes: usize,
    xid: Option<String>,
    /// By name: the number of the next change.
    savepoints: HashMap<String, usize>,
    held: Option<Held>,
}

pub(super) struct Gate {
    open: Option<Open>,
    /// Undecided transactions that concern us.
    pub(super) prepared: HashMap<String, Held>,
    /// How many more bytes may be kept in memory.
    room_bytes: usize,
    /// The part of that room which prepared transactions leave to the others.
    reserved_bytes: usize,
}

/// Whether the event is one of those that are numbered.
pub(super) fn is_change(event: &Event) -> bool {
    match event {
        Event::TableMap(..) | Event::Rows(_) => true,
        Event::Query(query) => !query.statement.is_control(),
        _ => false,
    }
}

impl Gate {
    pub(super) fn new(room_bytes: usize) -> Self {
        Self { open: None, prepared: HashMap::new(), room_bytes, reserved_bytes: room_bytes / 2 }
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        self.open.is_some()
    }

    /// `start` gives the event's place, and `concern` judges a change.
    pub(super) fn accept(
        &mut self,
        event: &Event,
        start: impl FnOnce() -> FilePlace,
        concern: impl FnOnce(&Event) -> Concern,
    ) -> Result<Step> {
        let open = match (event, &mut self.open) {
            (Event::Nothing, _) => return Ok(Step::default()),
            (Event::Begin(_), Some(_)) => {
                return Err(
                    Error::halt("a transaction in the binlog has no end").with_fix(COPY_ALL_AFRESH)
                );
            }
            (Event::Begin(begin), None) => {
                let open = self.open.insert(Open::new(start(), begin.has_body));
                begin.is_undecided.then(|| open.hold());
                return Ok(Step::default());
            }
            (_, open) => open.as_mut().ok_or_else(malformed)?,
        };
        let mut step = Step::default();
        match event {
            _ if is_change(event) => {
                match &mut open.held {
                    Some(held) => {
                        held.add(open.changes, event, concern(event), &mut self.room_bytes)
                    }
                    None => step.passes = true,
                }
                open.changes += 1;
            }
            Event::Query(Query { statement, .. }) => open.control(statement)?,
            _ => {}
        }
        let statement = if let Event::Query(query) = event { Some(&query.statement) } else { None };
        let ends = match statement {
            Some(statement) => {
                !open.has_body || matches!(statement, Statement::Commit | Statement::Rollback)
            }
            None => matches!(event, Event::Commit | Event::XaPrepare { .. }),
        };
        if let Some(open) = self.open.take_if(|_| ends) {
            step.ending = Some(self.end(open, event, statement)?);
        }
        Ok(step)
    }

    fn end(&mut self, open: Open, event: &Event, statement: Option<&Statement>) -> Result<Ending> {
        let mut held = open.held;
        // By the time that a prepared transaction is decided, more tables may be selected.
        let is_prepared = matches!(event, Event::XaPrepare { is_committed_too: false });
        let least = if is_prepared { Concern::Database } else { Concern::Tables };
        if let Some(foreign) = held.take_if(|held| held.concern < least) {
            self.room_bytes += foreign.kept_bytes;
        }
        let ending = match statement {
            _ if is_prepared => {
                let (xid, concerns_us) = (open.xid.ok_or_else(malformed)?, held.is_some());
                if let Some(held) = held.as_mut().filter(|_| self.room_bytes < self.reserved_bytes)
                {
                    held.forget(&mut self.room_bytes);
                }
                self.prepared.extend(held.take().map(|held| (xid.clone(), held)));
                return Ok(Ending::XaPrepared { xid, concerns_us });
            }
            Some(Statement::XaCommit(xid)) => {
                held = self.prepared.remove(xid);
                held.is_none().then(|| Ending::XaCommit(xid.clone()))
            }
            Some(Statement::XaRollback(xid)) => {
                held = self.prepared.remove(xid);
                Some(Ending::XaRollback(xid.clone()))
            }
            Some(Statement::Rollback) => Some(Ending::Rollback),
            _ => None,
        };
        self.room_bytes += held.as_ref().map_or(0, |held| held.kept_bytes);
        Ok(ending.unwrap_or(Ending::Commit(held)))
    }
}

impl Open {
    fn new(start: FilePlace, has_body: bool) -> Self {
        Self { start, has_body, changes: 0, xid: None, savepoints: HashMap::new(), held: None }
    }

    fn hold(&mut self) {
        self.held.get_or_insert_with(|| Held {
            start: self.start.clone(),
            left_out: Vec::from_iter(Some(0..self.changes)),
            kept: Some(Vec::new()),
            kept_bytes: 0,
            concern: Concern::None,
        });
    }

    fn control(&mut self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::Begin => self.has_body = true,
            Statement::XaStart => {
                self.has_body = true;
                self.hold();
            }
            Statement::XaEnd(xid) => self.xid = Some(xid.clone()),
            Statement::Savepoint(name) => {
                self.hold();
                self.savepoints.insert(name.clone(), self.changes);
            }
            Statement::RollbackToSavepoint(name) => {
                let (Some(held), Some(&first)) = (&mut self.held, self.savepoints.get(name)) else {
                    let cause = "the binlog rolls back to a savepoint that it does not hold";
                    return Err(Error::halt(cause).with_fix(COPY_ALL_AFRESH));
                };
                held.undo(first..self.changes);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Held {
    fn add(&mut self, number: usize, event: &Event, concern: Concern, room_bytes: &mut usize) {
        self.concern = self.concern.max(concern);
        let Some(kept) = &mut self.kept else { return };
        let (event, size) = event.detached();
        if size <= *room_bytes {
            kept.push((number, event));
            (self.kept_bytes, *room_bytes) = (self.kept_bytes + size, *room_bytes - size);
        } else {
            self.forget(room_bytes);
        }
    }

    fn forget(&mut self, room_bytes: &mut usize) {
        *room_bytes += std::mem::take(&mut self.kept_bytes);
        self.kept = None;
    }

    fn undo(&mut self, changes: Range<usize>) {
        if let Some(kept) = &mut self.kept {
            kept.truncate(kept.partition_point(|(number, _)| *number < changes.start));
        }
        self.left_out.truncate(self.left_out.partition_point(|range| range.start < changes.start));
        self.left_out.push(changes);
    }
}
