//! Holds encoded rows until they are written, and cuts them into calls.
//!
//! On the wire each cell repeats its row key, so rows are kept packed, and become cells only as
//! they are sent. Every cell and delete marker bears the write's version.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use rowferry_model::sink::{Bare, Request};
use rowferry_model::time::Version;
use rowferry_model::{ErrorKind, Result};

use super::client::{CellKind, CellPlace, MutationKind, Mutations, RowWrites, Unwritten};
use super::table::HbaseTable;

/// A row may be two mutations, and HBase logs a warning for a call of over 5,000.
const MOST_ROWS_IN_CALL: usize = 2000;
const MOST_BYTES_IN_CALL: usize = 512 << 10;

/// These stand in place of a value's length.
const UNSET: u32 = u32::MAX;
const NULL: u32 = u32::MAX - 1;

/// The qualifier of the empty cell that keeps a bare row in being. No column can have it.
pub(super) const MARKER: &[u8] = b"";

#[derive(Clone, Copy)]
pub(super) enum Change {
    Put(Bare),
    Delete,
}

struct PackedRow {
    /// A put's values follow it, one for each of the table's cells, each after its length.
    key: Range<usize>,
    block_bytes: u32,
    change: Change,
}

/// What a bad row leaves in `bytes` is never read, since no row points to it.
pub(super) struct Packed {
    bytes: Vec<u8>,
    rows: Vec<PackedRow>,
}

impl Packed {
    pub(super) fn with_capacity(rows: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), rows: Vec::with_capacity(rows) }
    }

    #[inline]
    pub(super) fn push_key(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<Range<usize>> {
        let start = self.bytes.len();
        write(&mut self.bytes).map(|()| start..self.bytes.len())
    }

    pub(super) fn push_bytes(&mut self, key: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(key);
        self.bytes.len() - key.len()..self.bytes.len()
    }

    pub(super) fn push_unset(&mut self) {
        self.bytes.extend(UNSET.to_ne_bytes());
    }

    /// This and the next give the value's length.
    pub(super) fn push_null(&mut self) -> usize {
        self.bytes.extend(NULL.to_ne_bytes());
        0
    }

    #[inline]
    pub(super) fn push_value(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<usize> {
        self.push_unset();
        let value = self.push_key(write)?;
        self.bytes[value.start - 4..value.start]
            .copy_from_slice(&(value.len() as u32).to_ne_bytes());
        Ok(value.len())
    }

    pub(super) fn end_row(&mut self, key: Range<usize>, change: Change, block_bytes: usize) {
        self.rows.push(PackedRow { key, change, block_bytes: block_bytes as u32 });
    }
}

/// What the calls cut from one encoder share.
struct Encoded {
    table: Arc<HbaseTable>,
    packed: Packed,
    millis: i64,
}

impl Encoded {
    /// Writes the row's values, or the markers for its NULLs, and counts them.
    #[inline]
    fn write_cells(
        &self,
        row: &PackedRow,
        place: &CellPlace<'_>,
        kind: CellKind,
        out: &mut Vec<u8>,
    ) -> i32 {
        let (mut rest, mut count) = (&self.packed.bytes[row.key.end..], 0);
        for (_, qualifier) in &self.table.cells {
            let (length, after) = rest.split_first_chunk().expect("each cell was packed");
            let length = u32::from_ne_bytes(*length);
            let value;
            (value, rest) = after.split_at(if length < NULL { length as usize } else { 0 });
            if length != UNSET && (length == NULL) == (kind == CellKind::DeleteColumn) {
                place.write(kind, qualifier, value, out);
                count += 1;
            }
        }
        count
    }
}

impl RowWrites for Encoded {
    fn key(&self, row: u32) -> &[u8] {
        &self.packed.bytes[self.packed.rows[row as usize].key.clone()]
    }

    fn block_bytes(&self, row: u32) -> usize {
        self.packed.rows[row as usize].block_bytes as usize
    }

    fn write(&self, row: u32, out: &mut Mutations) {
        let family = self.table.format.table.cells.family.as_bytes();
        let place = CellPlace { row: self.key(row), family, millis: self.millis };
        let row = &self.packed.rows[row as usize];
        let Change::Put(bare) = row.change else {
            place.write(CellKind::DeleteFamily, b"", b"", &mut out.cell_block);
            return out.add(MutationKind::Delete, 1);
        };
        for (mutation, kind, with_marker) in [
            (MutationKind::Put, CellKind::Put, bare == Bare::Yes),
            (MutationKind::Delete, CellKind::DeleteColumn, bare == Bare::NoLonger),
        ] {
            if with_marker {
                place.write(kind, MARKER, b"", &mut out.cell_block);
            }
            let count = self.write_cells(row, &place, kind, &mut out.cell_block);
            out.add(mutation, count + i32::from(with_marker));
        }
    }
}

struct Call {
    encoded: Arc<Encoded>,
    rows: Unwritten,
}

/// Sorted rows reach few regions in each call, and cost HBase least to insert.
pub(super) fn calls(
    table: Arc<HbaseTable>,
    packed: Packed,
    version: Version,
) -> Vec<Box<dyn Request>> {
    let encoded = Arc::new(Encoded { table, packed, millis: version.0 / 1000 });
    let mut order: Vec<u32> = (0..encoded.packed.rows.len() as u32).collect();
    order.sort_by_key(|&row| encoded.key(row));
    let (mut calls, mut rest) = (Vec::<Box<dyn Request>>::new(), &order[..]);
    while !rest.is_empty() {
        let mut bytes = 0;
        let fits = |&&row: &&u32| {
            bytes += encoded.block_bytes(row);
            bytes <= MOST_BYTES_IN_CALL
        };
        let rows;
        (rows, rest) =
            rest.split_at(rest.iter().take(MOST_ROWS_IN_CALL).take_while(fits).count().max(1));
        calls.push(Box::new(Call { encoded: encoded.clone(), rows: rows.into() }));
    }
    calls
}

#[async_trait]
impl Request for Call {
    async fn send(&mut self) -> Result<()> {
        let table = &self.encoded.table;
        let sent = table.regions.write(&*self.encoded, &mut self.rows, table.durability).await;
        sent.map_err(|error| match error.kind {
            ErrorKind::Retry => error,
            _ => error.at(format_args!("target table {}", table.format.table.name)),
        })
    }
}
