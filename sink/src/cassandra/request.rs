//! Finds each write's replicas, and sends a batch to one of them.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use rowferry_model::Result;
use rowferry_model::sink::Request;
use rowferry_model::time::Version;
use scylla::frame::response::result::TableSpec;
use scylla::routing::Token;
use scylla::routing::partitioner::{Murmur3Partitioner, Partitioner, PartitionerHasher};
use scylla::serialize::SerializationError;
use scylla::serialize::row::{RowSerializationContext, SerializeRow};
use scylla::serialize::writers::RowWriter;
use scylla::statement::batch::{Batch, BatchType};

use super::batching::{self, Write};
use super::encode::{NULL_LENGTH, UNSET_LENGTH, cells};
use super::errors::classify;
use super::table::CassandraTable;

/// What the batches cut from one encoder share.
struct Encoded {
    table: Arc<CassandraTable>,
    buffer: Vec<u8>,
    writes: Vec<Write>,
    version: Version,
}

struct BatchRequest {
    encoded: Arc<Encoded>,
    writes: Range<usize>,
}

pub(super) fn batches(
    table: Arc<CassandraTable>,
    buffer: Vec<u8>,
    mut writes: Vec<Write>,
    version: Version,
) -> Vec<Box<dyn Request>> {
    locate(&table, &buffer, &mut writes);
    let batches = batching::cut(&mut writes, &buffer, table.limits);
    let encoded = Arc::new(Encoded { table, buffer, writes, version });
    let request = |writes| Box::new(BatchRequest { encoded: encoded.clone(), writes }) as _;
    batches.into_iter().map(request).collect()
}

/// This decides only how writes are grouped. Any node forwards a write that is not its own.
fn locate(table: &CassandraTable, buffer: &[u8], writes: &mut [Write]) {
    let (keyspace, ring) = (&table.cluster.keyspace, table.cluster.session.get_cluster_state());
    let strategy = ring.get_keyspace(keyspace).map(|keyspace| &keyspace.strategy);
    let spec = TableSpec::borrowed(keyspace, &table.target.name);
    for write in writes {
        let token = token(&buffer[write.partition_key.clone()], table.layout.partition_columns > 1);
        write.token = token.value();
        if let Some(strategy) = strategy {
            let replicas = ring.replica_locator().replicas_for_token(token, strategy, None, &spec);
            write.replicas =
                replicas.into_iter().fold(0, |all, (node, _)| all ^ node.host_id.as_u128());
        }
    }
}

fn token(partition_key: &[u8], is_composite: bool) -> Token {
    let mut hasher = Murmur3Partitioner.build_hasher();
    for (length, contents) in cells(partition_key) {
        if is_composite {
            hasher.write(&(length as u16).to_be_bytes());
            hasher.write(contents);
            hasher.write(&[0]);
        } else {
            hasher.write(contents);
        }
    }
    hasher.finish()
}

#[async_trait]
impl Request for BatchRequest {
    async fn send(&mut self) -> Result<()> {
        let Encoded { table, buffer, writes, version } = &*self.encoded;
        let writes = &writes[self.writes.clone()];
        let statement = |write: &Write| if write.is_delete { &table.delete } else { &table.insert };
        let statements = writes.iter().map(|write| statement(write).clone().into()).collect();
        let mut batch = Batch::new_with_statements(BatchType::Unlogged, statements);
        batch.set_consistency(table.cluster.write_consistency);
        batch.set_timestamp(Some(version.0));
        let rows: Vec<_> =
            writes.iter().map(|write| EncodedRow(&buffer[write.cells.clone()])).collect();
        let sent = table.cluster.session.batch(&batch, rows).await;
        sent.map(drop).map_err(|error| {
            let error = classify(error);
            match error.kind {
                rowferry_model::ErrorKind::Retry => error,
                _ => error.at(format_args!("target table {}", table.target.name)),
            }
        })
    }
}

pub(super) struct EncodedRow<'a>(pub(super) &'a [u8]);

impl SerializeRow for EncodedRow<'_> {
    fn serialize(
        &self,
        _: &RowSerializationContext<'_>,
        writer: &mut RowWriter<'_>,
    ) -> Result<(), SerializationError> {
        for (length, contents) in cells(self.0) {
            let cell = writer.make_cell_writer();
            match length {
                NULL_LENGTH => cell.set_null(),
                UNSET_LENGTH => cell.set_unset(),
                _ => cell.set_value(contents).map_err(SerializationError::new)?,
            };
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        false
    }
}
