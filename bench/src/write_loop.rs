//! The limit for CQL: a loop that reads nothing and keeps no state, and writes the way that costs
//! Cassandra least. It shares no code with rowferry.

use futures_util::{StreamExt, TryStreamExt, stream};
use rowferry_tests::block_on;
use rowferry_tests::process::cpu_seconds;
use rowferry_tests::rig::Rig;
use scylla::routing::partitioner::{Murmur3Partitioner, Partitioner};
use scylla::statement::Consistency;
use scylla::statement::batch::{Batch, BatchType};

use crate::measure::{Measurement, timed};
use crate::{Servers, orders};

const ROWS_SORTED_TOGETHER: i64 = 20_000;
const ROWS_IN_BATCH: usize = 10;
const BATCHES_IN_FLIGHT: usize = 128;

/// Writes the first `rows` orders into a new table. Creating it is not timed.
pub(crate) fn run(servers: &Servers, rig: &Rig, rows: u64) -> Measurement {
    let table = "looped";
    rig.cql(&format!("CREATE TABLE $.{table} {}", orders::CQL_COLUMNS));
    let session = &rig.target.0;
    let insert = format!("INSERT INTO {}.{table} {}", rig.name, orders::CQL_INSERT);
    let insert = block_on(session.prepare(insert)).expect("the statement is valid");
    let send = |ids: Vec<i64>| {
        let mut batch =
            Batch::new_with_statements(BatchType::Unlogged, vec![insert.clone().into(); ids.len()]);
        batch.set_consistency(Consistency::LocalQuorum);
        let (session, rows) =
            (session.clone(), ids.into_iter().map(orders::row).collect::<Vec<_>>());
        async move { session.batch(&batch, rows).await.map(drop) }
    };
    let sorted_batches = move |first: i64| {
        let mut ids: Vec<i64> = (first..(first + ROWS_SORTED_TOGETHER).min(rows as i64)).collect();
        ids.sort_by_cached_key(|id| Murmur3Partitioner.hash_one(&id.to_be_bytes()).value());
        ids.chunks(ROWS_IN_BATCH).map(<[i64]>::to_vec).collect::<Vec<_>>()
    };
    let measurement = timed(servers, |measurement| {
        let batches =
            (0..rows as i64).step_by(ROWS_SORTED_TOGETHER as usize).flat_map(sorted_batches);
        let writes = stream::iter(batches).map(send).buffer_unordered(BATCHES_IN_FLIGHT);
        let cpu_before = cpu_seconds(rustix::process::getpid());
        block_on(writes.try_collect::<()>()).expect("Cassandra takes every write");
        measurement.own_cpu = cpu_seconds(rustix::process::getpid()) - cpu_before;
    });
    assert_eq!(rig.reader().assert_equal("orders", table), rows);
    rig.cql(&format!("DROP TABLE $.{table}"));
    measurement
}
