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

/// Makes a test of each function for each source and each target.
macro_rules! on_pairs {
    ($($test:ident)*) => {
        on_pairs!(@cassandra [$($test)*]);
        on_pairs!(@hbase [$($test)*]);
    };
    (@$target:ident [$($test:ident)*]) => {
        mod $target {
            $(fn $test(dialect: rowferry_tests::database::Dialect) {
                super::$test::<rowferry_tests::$target::Client>(dialect);
            })*
            on_sources!(all: [$($test)*]);
        }
    };
}

mod adoption;
mod any_target;
mod barrier;
mod binlog;
mod cascades;
mod cases;
mod cassandra_tables;
mod charsets;
mod check;
mod cluster;
mod deploy;
mod harness;
mod hbase;
mod init;
mod kill;
mod observe;
mod outage;
mod parking;
mod pause;
mod postgres;
mod reload;
mod resume;
mod schema;
mod service;
mod splits;
mod state_disk;
mod stops;
mod teardown;
mod tls;
mod values;
mod verify;

use std::path::Path;

use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::database::{Database, WITHOUT_GTIDS};
use rowferry_tests::rig::{Outcome, Rig};
use rowferry_tests::target::{Cluster, Target};

const BINARY: &str = env!("CARGO_BIN_EXE_rowferry");

/// A pipeline from the shared MySQL to the shared Cassandra.
fn rig(name: &str) -> Rig {
    rig_on(name, Mysql)
}

fn rig_on(name: &str, dialect: Dialect) -> Rig {
    rig_from(name, &Database::shared(dialect))
}

fn rig_from(name: &str, source: &Database) -> Rig {
    rig_to(name, source)
}

/// A pipeline to the shared cluster of either kind.
fn rig_to<T: Target>(name: &str, source: &Database) -> Rig<T> {
    rig_between(name, source, &*T::Cluster::shared())
}

/// The sources share one target, so all but MySQL add to the name.
fn rig_between<T: Target>(
    name: &str,
    source: &Database,
    target: &impl Cluster<Client = T>,
) -> Rig<T> {
    let suffix = ["", "_ma", "_pg"][source.dialect as usize];
    // The targets share the sources too.
    let suffix = format!("{suffix}{}", if T::SCHEME == "hbase" { "_h" } else { "" });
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
fn numbered_table(rig: &Rig<impl Target>, table: &str, rows: u64) {
    let mut source = rig.source();
    source.run(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, n INT, note VARCHAR(200))"));
    let digits = rig.dialect.pick("LEFT(SHA2(n, 256), 32)", "md5(n::text)");
    source.fill(table, 0..rows, &format!("n, NULLIF(n % 3, 0), REPEAT({digits}, 6)"));
}

/// Settings under which a copy lasts long enough to be disturbed.
fn slow_copy(rows_per_second: u32) -> String {
    format!("[snapshot]\nmax_rows_per_second = {rows_per_second}\n")
}

/// Runs the statements that `check` gave as fixes, and counts them.
fn apply_fixes(rig: &Rig, found: &Outcome) -> usize {
    let fixes = found.stdout.lines().filter_map(|line| line.strip_prefix("  fix: "));
    fixes.filter(|fix| fix.ends_with(';')).map(|statement| rig.admin(statement)).count()
}

/// Drops the target's tables and copies them.
fn copy_afresh(rig: &Rig<impl Target>) -> u64 {
    for table in rig.target.tables(&rig.name) {
        rig.target.drop_table(&rig.name, &table);
    }
    rig.catch_up();
    rig.reader().assert_all_equal()
}

/// The way back from a halt.
fn recopy(rig: &Rig<impl Target>) -> u64 {
    rig.rowferry("recopy --all").expect(0, &["swept"]);
    rig.reader().assert_all_equal()
}

/// Catches up, which must log the `reason` for redoing a table, and compares.
#[track_caller]
fn catch_up_since(rig: &Rig<impl Target>, reason: &str) -> u64 {
    rig.catch_up().expect(0, &[reason]);
    rig.reader().assert_all_equal()
}

/// Whether the status gives a reason for waiting that contains `phrase`.
fn waits_for(rig: &Rig<impl Target>, phrase: &str) -> bool {
    rig.status()["waiting_for"].to_string().contains(phrase)
}
