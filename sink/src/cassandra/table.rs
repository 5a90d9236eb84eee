//! One open table: encodes its rows, and refuses those that Cassandra never could take.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use rowferry_model::key::Key;
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::{Bare, Encoder, Request, TableSink};
use rowferry_model::stored::{Part, StoredCursor};
use rowferry_model::time::Version;
use rowferry_model::{Error, Result, Value};
use scylla::statement::prepared::PreparedStatement;
use tokio::sync::Mutex;

use super::batching::{CELL_OVERHEAD, ROW_OVERHEAD, Write};
use super::cluster::{Cluster, Site};
use super::encode::{NULL_LENGTH, UNSET_LENGTH, cells, describe, make_comparable, write_cell};
use super::errors::classify;
use super::layout::{CqlColumn, Layout};
use super::limits::Limits;
use super::read::{self, Pages};
use super::{cql, request};

const MAX_KEY_BYTES: usize = 65_535;

pub(super) struct CassandraTable {
    pub(super) cluster: Arc<Cluster>,
    pub(super) target: Arc<TargetTable>,
    pub(super) layout: Layout,
    pub(super) limits: Limits,
    pub(super) insert: PreparedStatement,
    pub(super) delete: PreparedStatement,
    /// By how many key columns they are given, and whether they read versions.
    pub(super) selects: Mutex<BTreeMap<(usize, bool), PreparedStatement>>,
    pub(super) sites: Vec<Site>,
}

impl CassandraTable {
    pub(super) async fn open(
        cluster: Arc<Cluster>,
        target: Arc<TargetTable>,
        layout: Layout,
        limits: Limits,
    ) -> Result<Arc<dyn TableSink>> {
        let (session, keyspace) = (&cluster.session, &cluster.keyspace);
        let insert = session.prepare(cql::insert(keyspace, &target.name, &layout));
        let delete = session.prepare(cql::delete(keyspace, &target.name, &layout));
        let (insert, delete) = futures_util::try_join!(insert, delete).map_err(classify)?;
        let (selects, sites) = (Mutex::default(), cluster.sites());
        Ok(Arc::new(Self { cluster, target, layout, limits, insert, delete, selects, sites }))
    }

    /// Appends the key's cells, and gives the offset at which its partition key ends.
    fn write_key(&self, row: &[Value<'_>], out: &mut Vec<u8>) -> Result<usize> {
        let (partition, clustering) = self.layout.key().split_at(self.layout.partition_columns);
        // A composite partition key spends three bytes on each part.
        let framing = if partition.len() > 1 { 3 * partition.len() } else { 0 };
        if self.write_key_part(partition, framing, row, out)? == 0 {
            return Err(self.bad_row(row, &partition[0], "an empty partition key"));
        }
        let partition_end = out.len();
        self.write_key_part(clustering, 0, row, out)?;
        Ok(partition_end)
    }

    fn write_key_part(
        &self,
        columns: &[CqlColumn],
        mut size: usize,
        row: &[Value<'_>],
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        for column in columns {
            size += match row[column.from] {
                Value::Null => {
                    return Err(self.bad_row(row, column, "NULL, or an all-zero date, in a key"));
                }
                Value::Unset => return Err(self.target.unknown_key(column.from)),
                _ => self.write_value(column, row, out)?,
            };
            if size > MAX_KEY_BYTES {
                return Err(self.bad_row(row, column, "a key of 64 KiB or more"));
            }
        }
        Ok(size)
    }

    /// Gives the size of the cell's contents.
    #[inline]
    fn write_value(
        &self,
        column: &CqlColumn,
        row: &[Value<'_>],
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        let start = out.len();
        write_cell(column, row[column.from], out)
            .map_err(|misfit| self.bad_row(row, column, misfit))?;
        Ok(out.len() - start - 4)
    }

    fn write_row(&self, row: &[Value<'_>], is_delete: bool, out: &mut Vec<u8>) -> Result<Write> {
        let start = out.len();
        let partition_key = start..self.write_key(row, out)?;
        let mut weight = ROW_OVERHEAD + out.len() - start;
        let values = if is_delete { &[] } else { &self.layout.columns[self.layout.key().len()..] };
        for column in values {
            weight += self.write_value(column, row, out)?;
            weight += if matches!(row[column.from], Value::Unset) { 0 } else { CELL_OVERHEAD };
        }
        if weight > self.limits.mutation_bytes
            && let Some(largest) =
                values.iter().max_by_key(|column| row[column.from].buffer_bytes())
        {
            let limit = self.limits.mutation_bytes;
            let misfit = format!("a row of {weight} bytes, over its max_mutation_size of {limit}");
            return Err(self.bad_row(row, largest, &misfit));
        }
        Ok(Write {
            cells: start..out.len(),
            partition_key,
            is_delete,
            weight,
            token: 0,
            replicas: 0,
        })
    }

    #[cold]
    fn bad_row(&self, row: &[Value<'_>], column: &CqlColumn, misfit: &str) -> Error {
        let in_key = self.layout.key().iter().any(|key| key.from == column.from);
        self.target.bad_value(row, column.from, in_key, &format!("Cassandra cannot hold {misfit}"))
    }
}

#[async_trait]
impl TableSink for CassandraTable {
    fn key(&self, row: &[Value<'_>], out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        self.write_key(row, out)?;
        make_comparable(&self.layout, start, out);
        Ok(())
    }

    fn cells(
        &self,
        row: &[Value<'_>],
        scratch: &mut Vec<u8>,
        visit: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<()> {
        scratch.clear();
        self.write_row(row, false, scratch)?;
        let values = cells(scratch).enumerate().skip(self.layout.key().len());
        values
            .filter(|(_, (length, _))| *length >= 0)
            .for_each(|(slot, (_, value))| visit(slot, value));
        Ok(())
    }

    fn slot_name(&self, slot: usize) -> String {
        self.layout.columns[slot].name.clone()
    }

    fn describe_key(&self, key: &[u8]) -> String {
        let part = |(column, (_, contents)): (&CqlColumn, _)| {
            format!("{} = {}", column.name, describe(column, contents))
        };
        Vec::from_iter(self.layout.key().iter().zip(cells(key)).map(part)).join(", ")
    }

    fn sites(&self) -> Vec<String> {
        self.sites.iter().map(|(name, _)| name.clone()).collect()
    }

    async fn parts(&self) -> Result<Vec<Part>> {
        Ok(read::token_ranges())
    }

    fn prefix(&self, row: &[Value<'_>], parts: usize) -> Option<Part> {
        let is_given = |column: &CqlColumn| self.target.key[..parts].contains(&column.from);
        let (given, rest) = self
            .layout
            .key()
            .split_at(self.layout.key().iter().take_while(|c| is_given(c)).count());
        if given.len() < self.layout.partition_columns || rest.iter().any(is_given) {
            return None;
        }
        let mut prefix = Vec::new();
        self.write_key_part(given, 0, row, &mut prefix).ok().filter(|&size| size > 0)?;
        Some(Part::Prefix(Key(prefix)))
    }

    fn read(
        self: Arc<Self>,
        site: usize,
        part: Part,
        with_versions: bool,
    ) -> Box<dyn StoredCursor> {
        Box::new(Pages::new(self, site, part, with_versions))
    }

    fn encoder(self: Arc<Self>, rows: usize, bytes: usize) -> Box<dyn Encoder> {
        Box::new(RowEncoder {
            table: self,
            buffer: Vec::with_capacity(bytes),
            writes: Vec::with_capacity(rows),
        })
    }
}

struct RowEncoder {
    table: Arc<CassandraTable>,
    buffer: Vec<u8>,
    writes: Vec<Write>,
}

impl Encoder for RowEncoder {
    fn put(&mut self, row: &[Value<'_>], _: Bare) -> Result<()> {
        self.table.write_row(row, false, &mut self.buffer).map(|write| self.writes.push(write))
    }

    fn delete(&mut self, row: &[Value<'_>]) -> Result<()> {
        self.table.write_row(row, true, &mut self.buffer).map(|write| self.writes.push(write))
    }

    fn erase(&mut self, key: &[u8], slots: Option<&[usize]>) {
        let (layout, start) = (&self.table.layout, self.buffer.len());
        self.buffer.extend_from_slice(key);
        if let Some(slots) = slots {
            let length = |slot| if slots.contains(&slot) { NULL_LENGTH } else { UNSET_LENGTH };
            let values = layout.key().len()..layout.columns.len();
            self.buffer.extend(values.flat_map(|slot| length(slot).to_be_bytes()));
        }
        let partition = cells(key).take(layout.partition_columns);
        self.writes.push(Write {
            cells: start..self.buffer.len(),
            partition_key: start..start + partition.map(|(_, part)| 4 + part.len()).sum::<usize>(),
            is_delete: slots.is_none(),
            weight: ROW_OVERHEAD + key.len() + CELL_OVERHEAD * slots.map_or(0, <[_]>::len),
            token: 0,
            replicas: 0,
        });
    }

    fn finish(self: Box<Self>, version: Version) -> Vec<Box<dyn Request>> {
        request::batches(self.table, self.buffer, self.writes, version)
    }
}
