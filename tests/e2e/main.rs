//! End-to-end tests: the real binary against real servers. One test binary, so that they share them.

#![cfg(test)]

/// Makes a test of each function for each of the sources, in a module named after the source.
macro_rules! on_sources {
    ($($module:ident $dialect:ident: [$($test:ident)*])*) => {
        $(mod $module {
            $(#[test]
            fn $test() {
                super::$test(rowferry_tests::database::Dialect::$dialect);
            })*
        })*
    };
    (all: [$($all:ident)*] $(binlog: [$($binlog:ident)*])?) => {
        on_sources! {
            mysql Mysql: [$($all)* $($($binlog)*)?]
            mariadb Mariadb: [$($all)* $($($binlog)*)?]
            postgres Postgres: [$($all)*]
        }
    };
}

mod barrier;
mod binlog;
mod cases;
mod charsets;
mod check;
mod cluster;
mod harness;
mod kill;
mod observe;
mod outage;
mod postgres;
mod resume;
mod splits;
mod stops;
mod target;
mod tls;
mod values;

use std::path::Path;

use rowferry_tests::cassandra::Cassandra;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::database::{Database, WITHOUT_GTIDS};
use rowferry_tests::rig::{Outcome, Rig};

const BINARY: &str = env!("CARGO_BIN_EXE_rowferry");

/// A pipeline from the shared MySQL to the shared Cassandra.
fn rig(name: &str) -> Rig {
    rig_on(name, Mysql)
}

fn rig_on(name: &str, dialect: Dialect) -> Rig {
    rig_from(name, &Database::shared(dialect))
}

fn rig_from(name: &str, source: &Database) -> Rig {
    rig_between(name, source, &Cassandra::shared())
}

/// The sources share one Cassandra, so all but MySQL add to the name.
fn rig_between(name: &str, source: &Database, target: &Cassandra) -> Rig {
    let suffix = ["", "_ma", "_pg"][source.dialect as usize];
    Rig::new(Path::new(BINARY), &format!("{name}{suffix}"), source, target)
}

/// The flags for each way in which a source keeps its position, with a name for it.
fn position_kinds(dialect: Dialect) -> &'static [(&'static str, &'static [&'static str])] {
    if dialect == Mysql { &[("gtid", &[]), ("file", WITHOUT_GTIDS)] } else { &[("own", &[])] }
}

fn seed() -> u64 {
    let seed = std::env::var("ROWFERRY_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("ROWFERRY_SEED={seed}");
    seed
}

/// Creates `table` with the ids from 0 up to `rows`, of about 200 bytes each.
fn numbered_table(rig: &Rig, table: &str, rows: u64) {
    let mut source = rig.source();
    source.run(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, n INT, note VARCHAR(200))"));
    let digits = rig.dialect.pick("LEFT(SHA2(n, 256), 32)", "md5(n::text)");
    source.fill(table, 0..rows, &format!("n, NULLIF(n % 3, 0), REPEAT({digits}, 6)"));
}

/// Runs the statements that `check` gave as fixes, and counts them.
fn apply_fixes(rig: &Rig, found: &Outcome) -> usize {
    let fixes = found.stdout.lines().filter_map(|line| line.strip_prefix("  fix: "));
    fixes.filter(|fix| fix.ends_with(';')).map(|statement| rig.admin(statement)).count()
}

/// The way back from a halt.
fn copy_afresh(rig: &Rig) -> u64 {
    for table in rig.target.tables(&rig.name) {
        rig.cql(&format!("DROP TABLE $.\"{table}\""));
    }
    rig.catch_up();
    rig.reader().assert_all_equal()
}

/// Whether the status gives a reason for waiting that contains `phrase`.
fn waits_for(rig: &Rig, phrase: &str) -> bool {
    rig.status()["waiting_for"].to_string().contains(phrase)
}
