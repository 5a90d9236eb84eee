//! `kill -9` at random moments, under inserts, updates, key changes and deletes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::planted::SetOnDrop;
use rowferry_tests::rig::Rig;
use rowferry_tests::target::Target;
use rowferry_tests::until;

use crate::{numbered_table, position_kinds, rig_from, seed};

const ROWS: u64 = 60_000;
const KILLS_IN_EACH_PHASE: usize = 10;

fn random_statement(dialect: Dialect, random: &mut fastrand::Rng, tables: usize) -> String {
    let table = format!("t{}", random.usize(0..tables));
    // Half of all changes hit a few rows, so that they follow each other closely.
    let span = if random.bool() { 40 } else { ROWS * 5 / 4 };
    let (id, other) = (random.u64(0..span), random.u64(0..span));
    let [n, note] =
        [(); 2].map(|()| if random.bool() { "NULL".into() } else { random.u16(..).to_string() });
    let is_postgres = dialect == Postgres;
    match random.u8(0..12) {
        // It is stored out of line, and is not in the log of an update that leaves it alone.
        0 | 1 if is_postgres => {
            format!(
                "INSERT INTO {table} VALUES ({id}, {n}, repeat('{other} ', 1500)) ON CONFLICT (id) DO UPDATE SET note = excluded.note"
            )
        }
        0..3 | 10 if is_postgres => {
            format!("INSERT INTO {table} VALUES ({id}, {n}, {note}) ON CONFLICT DO NOTHING")
        }
        0..3 => format!("INSERT IGNORE INTO {table} VALUES ({id}, {n}, {note})"),
        3..6 => format!("UPDATE {table} SET n = {n}, note = {note} WHERE id = {id}"),
        6..8 if is_postgres => format!(
            "UPDATE {table} SET id = {other}, n = {n} WHERE id = {id} AND NOT EXISTS (SELECT FROM {table} WHERE id = {other})"
        ),
        6..8 => format!("UPDATE IGNORE {table} SET id = {other}, n = {n} WHERE id = {id}"),
        8..10 => format!("DELETE FROM {table} WHERE id = {id}"),
        10 => format!("REPLACE INTO {table} VALUES ({id}, {n}, {note})"),
        _ => format!("UPDATE {table} SET n = {n} WHERE id BETWEEN {id} AND {id} + 50"),
    }
}

fn write_until_stopped(
    rig: &Rig<impl Target>,
    seed: u64,
    tables: &AtomicUsize,
    stop: &AtomicBool,
) -> usize {
    let (mut source, mut random, mut commits) = (rig.source(), fastrand::Rng::with_seed(seed), 0);
    while !stop.load(Relaxed) {
        let statements = (0..random.usize(1..5))
            .map(|_| random_statement(rig.dialect, &mut random, tables.load(Relaxed)));
        let statements = statements.collect::<Vec<_>>().join("; ");
        source.run(&match random.u8(0..10) {
    0 if rig.dialect != Postgres => format!("XA START 'k'; {statements}; XA END 'k'; XA PREPARE 'k'; DO SLEEP(0.03); XA COMMIT 'k'"),
    1 if rig.dialect != Postgres => format!("XA START 'k'; {statements}; XA END 'k'; XA PREPARE 'k'; DO SLEEP(0.03); XA ROLLBACK 'k'"),
    2 => format!("BEGIN; UPDATE t0 SET n = 1 WHERE id = 1; SAVEPOINT s; {statements}; COMMIT"),
    _ => format!("BEGIN; {statements}; COMMIT"),
});
        commits += 1;
        std::thread::sleep(Duration::from_millis(3));
    }
    commits
}

/// `disturb` is called over and over beside the workload, with the name of a table.
pub(crate) fn survives_kills(rig: &Rig<impl Target>, mut disturb: impl FnMut(&str) + Send) {
    let seed = seed();
    let mut random = fastrand::Rng::with_seed(seed);
    let (tables, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
    let add_table = || {
        let table = format!("t{}", tables.load(Relaxed));
        numbered_table(rig, &table, ROWS);
        if rig.dialect == Postgres {
            rig.sql(&format!(
                "ALTER TABLE {table} ALTER note TYPE text, ALTER note SET STORAGE EXTERNAL;
         UPDATE {table} SET note = repeat(note, 20) WHERE id % 50 = 0"
            ));
        }
        tables.fetch_add(1, Relaxed);
    };
    let is_copied = || {
        let status = rig.status();
        let copied =
            |table: &&serde_json::Value| table["phase"] != "copying" && table["phase"] != "pending";
        status["tables"].as_array().unwrap().iter().filter(copied).count() == tables.load(Relaxed)
    };
    let mut run_and_kill = |once_following: bool| {
        let mut daemon = rig.spawn("run");
        until("the log to be followed", || {
            !once_following || daemon.log().contains("following") || daemon.exit_status().is_some()
        });
        std::thread::sleep(Duration::from_millis(random.u64(0..900)));
        daemon.kill();
    };
    add_table();
    std::thread::scope(|scope| {
        let stop_writer = SetOnDrop(&stop);
        let writer = scope.spawn(|| write_until_stopped(rig, seed, &tables, &stop));
        scope.spawn(|| {
            while !stop.load(Relaxed) {
                disturb(&format!("t{}", tables.load(Relaxed) - 1));
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        (0..3).for_each(|_| run_and_kill(false));
        let mut kills_in_copy = 0;
        while kills_in_copy < KILLS_IN_EACH_PHASE {
            run_and_kill(true);
            if is_copied() { add_table() } else { kills_in_copy += 1 }
        }
        rig.catch_up();
        (0..KILLS_IN_EACH_PHASE).for_each(|_| run_and_kill(true));
        drop(stop_writer);
        assert!(writer.join().unwrap() > 100, "the workload ran throughout");
    });
    rig.catch_up();
    assert!(rig.reader().assert_all_equal() > ROWS / 2, "seed {seed}");
}

fn at_random_moments(dialect: Dialect) {
    for &(kind, flags) in position_kinds(dialect) {
        let source = Database::start(
            dialect,
            &[flags, dialect.pick(&["--max-binlog-size=1M"][..], &[])].concat(),
        );
        survives_kills(&rig_from(&format!("kill_{kind}"), &source), |_| ());
    }
}

on_sources!(all: [at_random_moments]);
