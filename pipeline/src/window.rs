//! Merges a stretch of the log into one write for each target key. No I/O.
//!
//! All writes of a window share one version, so two to the same key must never both be sent. A
//! merged write holds every cell that any of its changes wrote. NULL is written only where the
//! target may hold a value, since each NULL costs a tombstone.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};
use rowferry_model::log::{Op, TableChanges};
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::{Bare, Encoder, TableSink};
use rowferry_model::{Error, ErrorKind, Result, Rows, Value};

/// Takes a row that could not be written, and the encoder that can delete its stale copy.
pub(crate) type SetAside<'a> =
    dyn FnMut(&[Value<'_>], Error, Option<&mut dyn Encoder>) -> Result<()> + 'a;

/// The row that a merged write takes a cell from.
#[derive(Clone, Copy)]
struct Origin {
    batch: u32,
    row: u32,
}

struct Write {
    key: Range<usize>,
    is_delete: bool,
    bare: Bare,
}

/// One target table's part of a window.
pub(crate) struct TableWindow<'a> {
    table: &'a TargetTable,
    sink: &'a dyn TableSink,
    batches: Vec<&'a Rows>,
    writes: Vec<Write>,
    /// One for each column of each write. `None` leaves the cell unset.
    origins: Vec<Option<Origin>>,
    keys: Vec<u8>,
    write_by_key: HashTable<usize>,
    hasher: DefaultHashBuilder,
    row: Vec<Value<'a>>,
    /// Whether a key has arrived that another row may have too.
    pub(crate) may_collide: bool,
}

/// Fills `out` with a source row's values in the order of the target's columns.
pub(crate) fn project<'a>(
    table: &TargetTable,
    rows: &'a Rows,
    row: usize,
    out: &mut Vec<Value<'a>>,
) {
    out.clear();
    out.extend(table.columns.iter().map(|column| rows.get(row, column.source_index)));
}

/// The same for a row that has just the target's columns.
pub(crate) fn project_all<'a>(rows: &'a Rows, row: usize, out: &mut Vec<Value<'a>>) {
    out.clear();
    out.extend((0..rows.width()).map(|column| rows.get(row, column)));
}

impl<'a> TableWindow<'a> {
    pub(crate) fn new(table: &'a TargetTable, sink: &'a dyn TableSink) -> Self {
        Self {
            table,
            sink,
            batches: Vec::new(),
            writes: Vec::new(),
            origins: Vec::new(),
            keys: Vec::new(),
            write_by_key: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            row: Vec::new(),
            may_collide: false,
        }
    }

    pub(crate) fn merge(
        &mut self,
        changes: &'a TableChanges,
        set_aside: &mut SetAside<'_>,
    ) -> Result<()> {
        let batch = self.batches.len() as u32;
        self.batches.push(&changes.rows);
        let mut next = Origin { batch, row: 0 };
        for op in &changes.ops {
            let first = next;
            next.row += 1;
            match op {
                Op::Insert => {
                    if let Some(write) = self.write_for_new(first, set_aside)? {
                        self.put(write, first, None);
                    }
                }
                Op::Delete => {
                    if let Some(write) = self.write_for_old(first)? {
                        self.delete(write, first);
                    }
                }
                Op::Update => {
                    self.update(first, next, set_aside)?;
                    next.row += 1;
                }
            }
        }
        Ok(())
    }

    /// The number of writes, and the bytes of the changes that they come from.
    pub(crate) fn size(&self) -> (usize, usize) {
        (self.writes.len(), self.batches.iter().map(|rows| rows.size_bytes()).sum())
    }

    pub(crate) fn encode(
        &self,
        encoder: &mut dyn Encoder,
        set_aside: &mut SetAside<'_>,
    ) -> Result<()> {
        let columns = &self.table.columns;
        let mut row = Vec::with_capacity(columns.len());
        for (write, origins) in self.writes.iter().zip(self.origins.chunks(columns.len())) {
            row.clear();
            row.extend(origins.iter().zip(columns).map(|(origin, column)| {
                origin.map_or(Value::Unset, |origin| self.value(origin, column.source_index))
            }));
            let encoded =
                if write.is_delete { encoder.delete(&row) } else { encoder.put(&row, write.bare) };
            encoded.or_else(|error| set_aside(&row, error, Some(encoder)))?;
        }
        Ok(())
    }

    fn update(
        &mut self,
        before: Origin,
        after: Origin,
        set_aside: &mut SetAside<'_>,
    ) -> Result<()> {
        let old = self.write_for_old(before)?;
        let Some(new) = self.write_for_new(after, set_aside)? else {
            old.into_iter().for_each(|old| self.delete(old, before));
            return Ok(());
        };
        if old == Some(new) {
            self.put(new, after, Some(before));
            return Ok(());
        }
        if let Some(old) = old {
            self.delete(old, before);
        }
        self.put(new, after, None);
        Ok(())
    }

    fn put(&mut self, write: usize, after: Origin, before: Option<Origin>) {
        // `row` holds the new image, whose key was the last to be found.
        self.may_collide |= before.is_none() && self.sink.may_collide(&self.row);
        // The put replaces the delete, so it must clear all that the delete would have.
        let replaces_delete = std::mem::take(&mut self.writes[write].is_delete);
        self.writes[write].bare = if self.is_bare(after, false) {
            Bare::Yes
        } else if replaces_delete
            || self.writes[write].bare != Bare::No
            || before.is_some_and(|before| self.is_bare(before, true))
        {
            Bare::NoLonger
        } else {
            Bare::No
        };
        let width = self.table.columns.len();
        for (at, column) in self.table.columns.iter().enumerate() {
            let is_written = match self.value(after, column.source_index) {
                Value::Unset => false,
                Value::Null => {
                    replaces_delete
                        || before.is_some_and(|b| self.value(b, column.source_index) != Value::Null)
                }
                _ => true,
            };
            if is_written {
                self.origins[write * width + at] = Some(after);
            }
        }
    }

    /// An old image may leave out any value, but a new one only a value that is not NULL.
    fn is_bare(&self, image: Origin, is_old: bool) -> bool {
        self.table.value_columns().all(|(_, column)| match self.value(image, column.source_index) {
            Value::Unset => is_old && column.nullable,
            value => value == Value::Null,
        })
    }

    /// Even after an insert in this window: a replay or the copy may have landed the row before.
    fn delete(&mut self, write: usize, before: Origin) {
        let width = self.table.columns.len();
        self.writes[write].is_delete = true;
        self.origins[write * width..][..width].fill(Some(before));
    }

    /// A key that the target cannot hold was never written, so mending it at the source works.
    fn write_for_old(&mut self, origin: Origin) -> Result<Option<usize>> {
        match self.write_for(origin) {
            Err(error) if error.kind == ErrorKind::BadRow => Ok(None),
            write => write.map(Some),
        }
    }

    fn write_for_new(
        &mut self,
        origin: Origin,
        set_aside: &mut SetAside<'_>,
    ) -> Result<Option<usize>> {
        self.write_for(origin)
            .map(Some)
            .or_else(|error| set_aside(&self.row, error, None).map(|()| None))
    }

    fn write_for(&mut self, origin: Origin) -> Result<usize> {
        let Self { table, sink, batches, writes, origins, keys, write_by_key, hasher, row, .. } =
            self;
        project(table, batches[origin.batch as usize], origin.row as usize, row);
        let start = keys.len();
        sink.key(row, keys)?;
        let key = &keys[start..];
        let key_of = |&write: &usize| &keys[writes[write].key.clone()];
        let rehash = |write: &usize| hasher.hash_one(key_of(write));
        match write_by_key.entry(hasher.hash_one(key), |write| key_of(write) == key, rehash) {
            Entry::Occupied(entry) => {
                keys.truncate(start);
                Ok(*entry.get())
            }
            Entry::Vacant(entry) => {
                entry.insert(writes.len());
                writes.push(Write { key: start..keys.len(), is_delete: false, bare: Bare::No });
                origins.resize(origins.len() + table.columns.len(), None);
                Ok(writes.len() - 1)
            }
        }
    }

    fn value(&self, origin: Origin, column: usize) -> Value<'a> {
        self.batches[origin.batch as usize].get(origin.row as usize, column)
    }
}

#[cfg(test)]
mod tests;
