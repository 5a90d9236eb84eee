//! End-to-end tests: the real binary against real servers. One test binary, so that they share them.

#![cfg(test)]

mod barrier;
mod cases;
mod check;
mod cluster;
mod harness;
mod kill;
mod observe;
mod outage;
mod resume;
mod splits;
mod stops;
mod target;
mod values;

use std::path::Path;

use rowferry_tests::cassandra::Cassandra;
use rowferry_tests::mysql::Mysql;
use rowferry_tests::rig::Rig;

const BINARY: &str = env!("CARGO_BIN_EXE_rowferry");

/// A pipeline between the shared servers.
fn rig(name: &str) -> Rig {
    rig_from(name, &Mysql::shared())
}

fn rig_from(name: &str, source: &Mysql) -> Rig {
    rig_between(name, source, &Cassandra::shared())
}

fn rig_between(name: &str, source: &Mysql, target: &Cassandra) -> Rig {
    Rig::new(Path::new(BINARY), name, source, target)
}

/// Creates `table` with the ids from 0 up to `rows`, of about 200 bytes each.
fn numbered_table(rig: &Rig, table: &str, rows: u64) {
    let mut source = rig.source();
    source.run(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, n INT, note VARCHAR(200))"));
    source.fill(table, 0..rows, "n, NULLIF(n % 3, 0), REPEAT(LEFT(SHA2(n, 256), 32), 6)");
}

/// Whether the status gives a reason for waiting that contains `phrase`.
fn waits_for(rig: &Rig, phrase: &str) -> bool {
    rig.status()["waiting_for"].to_string().contains(phrase)
}
