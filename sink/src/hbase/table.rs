//! One open table: encodes its rows, and refuses those that HBase never could take.

use std::sync::Arc;

use async_trait::async_trait;
use rowferry_model::cells::Encoding;
use rowferry_model::key::Key;
use rowferry_model::sink::{Bare, Encoder, Request, TableSink};
use rowferry_model::stored::{MARKER_SLOT, Part, StoredCursor};
use rowferry_model::time::Version;
use rowferry_model::{Error, Result, Value};

use super::client::{CELL_OVERHEAD, Durability, MAX_FRAME_BYTES, Table};
use super::format::RowFormat;
use super::request::{self, Change, Packed};

/// Leaves room for the call's header, and for a Kerberos seal.
const MAX_ROW_BYTES: usize = MAX_FRAME_BYTES - (1 << 20);

pub(super) struct HbaseTable {
    pub(super) regions: Table,
    pub(super) format: RowFormat,
    pub(super) durability: Durability,
    /// The column of each cell and its qualifier, in the qualifiers' order. A cell's slot is its place here.
    pub(super) cells: Vec<(usize, Box<[u8]>)>,
    max_cell_bytes: usize,
}

impl HbaseTable {
    pub(super) fn new(
        regions: Table,
        format: RowFormat,
        durability: Durability,
        max_cell_bytes: usize,
    ) -> Self {
        let mut cells: Vec<(_, Box<[u8]>)> =
            format.table.value_columns().map(|(at, c)| (at, c.name.as_bytes().into())).collect();
        cells.sort_by(|a, b| a.1.cmp(&b.1));
        Self { regions, format, durability, cells, max_cell_bytes }
    }

    pub(super) fn slot_of(&self, qualifier: &[u8]) -> Option<usize> {
        self.cells.binary_search_by(|(_, known)| (**known).cmp(qualifier)).ok()
    }

    fn cell_overhead(&self, key_bytes: usize) -> usize {
        CELL_OVERHEAD + key_bytes + self.format.table.cells.family.len()
    }

    /// `overhead` is all of the cell but its value, which is neither NULL nor unset.
    #[inline]
    fn write_value(
        &self,
        row: &[Value<'_>],
        column: usize,
        overhead: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (start, limit, mut bytes) =
            (out.len(), self.max_cell_bytes, row[column].buffer_bytes());
        // One that is plainly too large is spared the work of encoding it.
        if bytes <= limit {
            self.format.write_value(row, column, out)?;
            bytes = out.len() - start;
        }
        if overhead + bytes <= limit {
            Ok(())
        } else {
            Err(self.oversized(row, column, overhead + bytes))
        }
    }

    #[cold]
    fn oversized(&self, row: &[Value<'_>], column: usize, bytes: usize) -> Error {
        let limit = self.max_cell_bytes;
        let misfit = format!(
            "a cell of {bytes} bytes or more, over hbase.client.keyvalue.maxsize of {limit}"
        );
        let error = self.format.bad_row(row, column, &misfit);
        let is_hex = matches!(row[column], Value::Bytes(_))
            && self.format.table.cells.encoding == Encoding::Text;
        let fix = format!(
            "raise that and the servers' hbase.server.keyvalue.maxsize, and start again; or {}{}",
            if is_hex { "take a third of the room with encoding = \"bytes\", or " } else { "" },
            error.fix.as_deref().unwrap_or_default()
        );
        error.with_fix(fix)
    }

    /// Packs the row's cells, and gives the size that they will have in a call.
    fn pack_cells(
        &self,
        row: &[Value<'_>],
        cell_overhead: usize,
        out: &mut Packed,
    ) -> Result<usize> {
        let mut row_bytes = cell_overhead;
        for (column, qualifier) in &self.cells {
            let overhead = cell_overhead + qualifier.len();
            row_bytes += match row[*column] {
                Value::Unset => {
                    out.push_unset();
                    continue;
                }
                Value::Null => overhead + out.push_null(),
                _ => {
                    overhead
                        + out.push_value(|out| self.write_value(row, *column, overhead, out))?
                }
            };
            if row_bytes > MAX_ROW_BYTES {
                return Err(self.format.bad_row(row, *column, "a row of over 255 MiB"));
            }
        }
        Ok(row_bytes)
    }
}

#[async_trait]
impl TableSink for HbaseTable {
    fn key(&self, row: &[Value<'_>], out: &mut Vec<u8>) -> Result<()> {
        self.format.write_key(row, out)
    }

    fn encoder(self: Arc<Self>, rows: usize, bytes: usize) -> Box<dyn Encoder> {
        Box::new(RowEncoder { table: self, packed: Packed::with_capacity(rows, bytes / 2) })
    }

    fn may_collide(&self, row: &[Value<'_>]) -> bool {
        self.format.is_ambiguous(row)
    }

    fn cells(
        &self,
        row: &[Value<'_>],
        scratch: &mut Vec<u8>,
        visit: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<()> {
        scratch.clear();
        self.format.write_key(row, scratch)?;
        let overhead = self.cell_overhead(scratch.len());
        for (slot, (column, qualifier)) in self.cells.iter().enumerate() {
            if !matches!(row[*column], Value::Null | Value::Unset) {
                scratch.clear();
                self.write_value(row, *column, overhead + qualifier.len(), scratch)?;
                visit(slot, scratch);
            }
        }
        Ok(())
    }

    fn slot_name(&self, slot: usize) -> String {
        self.format.table.columns[self.cells[slot].0].name.clone()
    }

    fn describe_key(&self, key: &[u8]) -> String {
        let is_text = self.format.table.cells.encoding == Encoding::Text;
        let shown =
            str::from_utf8(key).ok().filter(|_| is_text).map_or(Value::Bytes(key), Value::Text);
        format!("row key = {shown}")
    }

    fn sites(&self) -> Vec<String> {
        vec![String::new()]
    }

    async fn parts(&self) -> Result<Vec<Part>> {
        let ends = [vec![Vec::new()], self.regions.boundaries().await?, vec![Vec::new()]].concat();
        Ok(ends
            .windows(2)
            .map(|pair| Part::Range(Key(pair[0].clone()), Key(pair[1].clone())))
            .collect())
    }

    fn prefix(&self, row: &[Value<'_>], parts: usize) -> Option<Part> {
        self.format.prefix(row, parts).map(|prefix| Part::Prefix(Key(prefix)))
    }

    fn read(self: Arc<Self>, _: usize, part: Part, _: bool) -> Box<dyn StoredCursor> {
        Box::new(super::read::Rows::new(self, part))
    }
}

struct RowEncoder {
    table: Arc<HbaseTable>,
    packed: Packed,
}

impl RowEncoder {
    fn add(&mut self, row: &[Value<'_>], change: Change) -> Result<()> {
        let Self { table, packed } = self;
        let key = packed.push_key(|out| table.format.write_key(row, out))?;
        let cell_overhead = table.cell_overhead(key.len());
        let block_bytes = match change {
            Change::Put(_) => table.pack_cells(row, cell_overhead, packed)?,
            Change::Delete => cell_overhead,
        };
        packed.end_row(key, change, block_bytes);
        Ok(())
    }
}

impl Encoder for RowEncoder {
    fn put(&mut self, row: &[Value<'_>], bare: Bare) -> Result<()> {
        self.add(row, Change::Put(bare))
    }

    fn delete(&mut self, row: &[Value<'_>]) -> Result<()> {
        self.add(row, Change::Delete)
    }

    fn erase(&mut self, key: &[u8], slots: Option<&[usize]>) {
        let Self { table, packed } = self;
        let (key, overhead) = (packed.push_bytes(key), table.cell_overhead(key.len()));
        let Some(slots) = slots else { return packed.end_row(key, Change::Delete, overhead) };
        let mut block_bytes = overhead;
        for (slot, (_, qualifier)) in table.cells.iter().enumerate() {
            match slots.contains(&slot) {
                true => block_bytes += overhead + qualifier.len() + packed.push_null(),
                false => packed.push_unset(),
            }
        }
        let bare = if slots.contains(&MARKER_SLOT) { Bare::NoLonger } else { Bare::No };
        packed.end_row(key, Change::Put(bare), block_bytes);
    }

    fn finish(self: Box<Self>, version: Version) -> Vec<Box<dyn Request>> {
        request::calls(self.table, self.packed, version)
    }
}
