//! The repairs that are due and the rows that are parked. Both are bounded.

use std::collections::BTreeMap;

use rowferry_model::key::Key;
use rowferry_model::state::{Repair, State, Update};
use rowferry_model::{Error, Result};

use super::{Book, Ledger};

/// Past either, further repairs compare their whole table.
const MOST_REPAIRS: usize = 2000;
const MOST_QUEUED_BYTES: usize = 16 << 20;

const MOST_PARKED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Queues {
    last_serial: u64,
    /// Repairs that may have read the source already, and so cannot stand for a later doubt. Each
    /// has how often it was begun.
    begun: BTreeMap<u64, u32>,
    queued_bytes: usize,
    parked_bytes: usize,
}

fn repair_bytes(repair: &Repair) -> usize {
    repair.keys.iter().map(|key| size_of::<Key>() + key.0.len()).sum()
}

fn parked_bytes(key: &Key, why: &Error) -> usize {
    size_of::<(Key, Error)>()
        + key.0.len()
        + why.cause.len()
        + why.fix.as_ref().map_or(0, String::len)
}

impl Queues {
    pub(super) fn of(state: &State) -> Self {
        Self {
            last_serial: state.repairs.keys().next_back().copied().unwrap_or(0),
            begun: BTreeMap::new(),
            queued_bytes: state.repairs.values().map(repair_bytes).sum(),
            parked_bytes: state
                .parked
                .values()
                .flatten()
                .map(|(key, why)| parked_bytes(key, why))
                .sum(),
        }
    }
}

impl Ledger {
    pub(crate) fn queue(&self, mut repair: Repair) {
        self.change(|book| {
            let Book { state, queues, .. } = book;
            let covers_it = |(serial, other): (_, &Repair)| {
                other.keys.is_empty()
                    && other.table == repair.table
                    && !queues.begun.contains_key(serial)
            };
            if state.repairs.iter().any(covers_it) {
                return;
            }
            if state.repairs.len() >= MOST_REPAIRS
                || queues.queued_bytes + repair_bytes(&repair) > MOST_QUEUED_BYTES
            {
                repair.keys = Vec::new();
            }
            queues.queued_bytes += repair_bytes(&repair);
            queues.last_serial += 1;
            book.note(Update::Repair(book.queues.last_serial, Some(repair)));
        });
    }

    /// The first repair that is due, merged with all others of its table and form.
    pub(crate) fn begin_repairs(
        &self,
        is_due: impl Fn(&State, &Repair) -> bool,
    ) -> Option<(Vec<u64>, Repair)> {
        let Book { state, queues, .. } = &mut *self.book();
        let first = state.repairs.values().find(|repair| is_due(state, repair))?;
        let form = |repair: &Repair| repair.keys.first().map(Key::parts);
        let alike = || {
            state
                .repairs
                .iter()
                .filter(|(_, other)| other.table == first.table && form(other) == form(first))
        };
        let serials: Vec<_> = alike().map(|(serial, _)| *serial).collect();
        serials.iter().for_each(|&serial| *queues.begun.entry(serial).or_default() += 1);
        let keys = alike().flat_map(|(_, repair)| repair.keys.iter().cloned()).collect();
        Some((serials, Repair { table: first.table.clone(), reason: first.reason.clone(), keys }))
    }

    pub(crate) fn times_begun(&self, serial: u64) -> u32 {
        self.book().queues.begun.get(&serial).copied().unwrap_or(0)
    }

    pub(crate) fn end_repairs(&self, serials: &[u64]) {
        self.change(|book| serials.iter().for_each(|&serial| book.end_repair(serial)));
    }

    /// Gives whether the row is new to the record.
    pub(crate) fn park(&self, table: &str, key: Key, why: Error) -> Result<bool> {
        self.change(|book| {
            let known = book.state.parked.get(table).and_then(|rows| rows.get(&key));
            let (is_new, is_changed) = (known.is_none(), known != Some(&why));
            let bytes = book.queues.parked_bytes + parked_bytes(&key, &why)
                - known.map_or(0, |known| parked_bytes(&key, known));
            if bytes > MOST_PARKED_BYTES {
                return Err(why.at("too many rows are parked to add another"));
            }
            book.queues.parked_bytes = bytes;
            if is_changed {
                book.note(Update::Parked(table.into(), key, Some(why)));
            }
            Ok(is_new)
        })
    }

    /// Gives those that were parked.
    pub(crate) fn unpark<'a>(
        &self,
        table: &str,
        keys: impl IntoIterator<Item = &'a Key>,
    ) -> Vec<Key> {
        self.change(|book| {
            keys.into_iter().filter(|key| book.unpark(table, key)).cloned().collect()
        })
    }

    /// For a table that is copied afresh or no longer replicated.
    pub(crate) fn clear_queues(&self, table: &str) {
        self.change(|book| {
            let State { repairs, parked, .. } = &book.state;
            let serials = Vec::from_iter(
                repairs
                    .iter()
                    .filter(|(_, repair)| repair.table == table)
                    .map(|(serial, _)| *serial),
            );
            let keys =
                Vec::from_iter(parked.get(table).into_iter().flat_map(|rows| rows.keys().cloned()));
            serials.into_iter().for_each(|serial| book.end_repair(serial));
            for key in &keys {
                book.unpark(table, key);
            }
        });
    }
}

impl Book {
    fn end_repair(&mut self, serial: u64) {
        self.queues.queued_bytes -= self.state.repairs.get(&serial).map_or(0, repair_bytes);
        self.queues.begun.remove(&serial);
        self.note(Update::Repair(serial, None));
    }

    fn unpark(&mut self, table: &str, key: &Key) -> bool {
        let Some(why) = self.state.parked.get(table).and_then(|rows| rows.get(key)) else {
            return false;
        };
        self.queues.parked_bytes -= parked_bytes(key, why);
        self.note(Update::Parked(table.into(), key.clone(), None));
        true
    }
}
