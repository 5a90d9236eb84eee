//! One open table: encodes its rows, and refuses those that HBase never could take.

use std::sync::Arc;

use rowferry_model::sink::{Bare, Encoder, Request, TableSink};
use rowferry_model::time::Version;
use rowferry_model::{Result, Value};

use super::client::{CELL_OVERHEAD, Durability, MAX_FRAME_BYTES, Table};
use super::format::RowFormat;
use super::request::{self, Change, Packed};

/// Leaves room for the call's header, and for a Kerberos seal.
const MAX_ROW_BYTES: usize = MAX_FRAME_BYTES - (1 << 20);

pub(super) struct HbaseTable {
    pub(super) regions: Table,
    pub(super) format: RowFormat,
    pub(super) durability: Durability,
    /// The column of each cell, and its qualifier.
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
        let cells =
            format.table.value_columns().map(|(at, c)| (at, c.name.as_bytes().into())).collect();
        Self { regions, format, durability, cells, max_cell_bytes }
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
            let value_bytes = match row[*column] {
                Value::Unset => {
                    out.push_unset();
                    continue;
                }
                Value::Null => out.push_null(),
                // It is refused below, without the work of encoding it.
                value if value.buffer_bytes() > self.max_cell_bytes => value.buffer_bytes(),
                _ => out.push_value(|out| self.format.write_value(row, *column, out))?,
            };
            let (bytes, limit) =
                (cell_overhead + qualifier.len() + value_bytes, self.max_cell_bytes);
            row_bytes += bytes;
            if bytes > limit {
                let misfit = format!(
                    "a cell of {bytes} bytes or more, over hbase.client.keyvalue.maxsize of {limit}"
                );
                let error = self.format.bad_row(row, *column, &misfit);
                let is_hex = matches!(row[*column], Value::Bytes(raw) if raw.len() < value_bytes);
                let fix = format!(
                    "raise that and the servers' hbase.server.keyvalue.maxsize, and start again; or {}{}",
                    if is_hex {
                        "take a third of the room with encoding = \"bytes\", or "
                    } else {
                        ""
                    },
                    error.fix.as_deref().unwrap_or_default()
                );
                return Err(error.with_fix(fix));
            }
            if row_bytes > MAX_ROW_BYTES {
                return Err(self.format.bad_row(row, *column, "a row of over 255 MiB"));
            }
        }
        Ok(row_bytes)
    }
}

impl TableSink for HbaseTable {
    fn key(&self, row: &[Value<'_>], out: &mut Vec<u8>) -> Result<()> {
        self.format.write_key(row, out)
    }

    fn encoder(self: Arc<Self>, rows: usize, bytes: usize) -> Box<dyn Encoder> {
        Box::new(RowEncoder { table: self, packed: Packed::with_capacity(rows, bytes / 2) })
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
        let cell_overhead = CELL_OVERHEAD + key.len() + table.format.table.cells.family.len();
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

    fn finish(self: Box<Self>, version: Version) -> Vec<Box<dyn Request>> {
        request::calls(self.table, self.packed, version)
    }
}
