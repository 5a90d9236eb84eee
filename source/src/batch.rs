//! Collects a log's changes into the next batch.

use hashbrown::HashMap;
use rowferry_model::Rows;
use rowferry_model::log::{Doubt, Extent, LogBatch, Position, TableChanges};
use rowferry_model::time::WallTime;

#[derive(Default)]
pub(crate) struct Batcher {
    batch: LogBatch,
    size_bytes: usize,
    /// By table: its place in the batch.
    slots: HashMap<usize, usize>,
}

impl Batcher {
    pub(crate) fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Notes a transaction that the batch holds a part of.
    pub(crate) fn include(&mut self, committed_at: WallTime) {
        self.batch.committed_at.get_or_insert(committed_at);
    }

    /// If `add` fails, it may leave a part of a row after the table's last change.
    pub(crate) fn append<T>(
        &mut self,
        table: usize,
        width: usize,
        add: impl FnOnce(&mut TableChanges) -> T,
    ) -> T {
        let all = &mut self.batch.changes;
        let slot = *self.slots.entry(table).or_insert_with(|| {
            all.push(TableChanges { table, ops: Vec::new(), rows: Rows::new(width) });
            all.len() - 1
        });
        let changes = &mut all[slot];
        let bytes_before = changes.rows.size_bytes();
        let outcome = add(changes);
        self.size_bytes += changes.rows.size_bytes() - bytes_before;
        outcome
    }

    pub(crate) fn doubt(&mut self, table: usize, reason: &str, extent: Extent) {
        let doubt = Doubt { table, reason: reason.to_owned(), extent };
        self.size_bytes += doubt.size_bytes();
        self.batch.doubts.push(doubt);
    }

    /// `unfinished` is when the transaction committed that goes on in the next batch.
    pub(crate) fn take(
        &mut self,
        boundary: Option<Position>,
        unfinished: Option<WallTime>,
    ) -> LogBatch {
        self.size_bytes = 0;
        self.slots.clear();
        let next = LogBatch { committed_at: unfinished, ..LogBatch::default() };
        LogBatch {
            boundary,
            ends_inside_transaction: unfinished.is_some(),
            ..std::mem::replace(&mut self.batch, next)
        }
    }
}
