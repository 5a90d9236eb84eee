//! `kill -9` at random moments, under inserts, updates, key changes and deletes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rowferry_tests::mysql::{Mysql, WITHOUT_GTIDS};
use rowferry_tests::rig::Rig;
use rowferry_tests::until;

use crate::{numbered_table, rig, rig_from};

const ROWS: u64 = 60_000;
const KILLS_IN_EACH_PHASE: usize = 10;

fn random_statement(random: &mut fastrand::Rng, tables: usize) -> String {
    let table = format!("t{}", random.usize(0..tables));
    // Half of all changes hit a few rows, so that they follow each other closely.
    let span = if random.bool() { 40 } else { ROWS * 5 / 4 };
    let (id, other) = (random.u64(0..span), random.u64(0..span));
    let [n, note] =
        [(); 2].map(|()| if random.bool() { "NULL".into() } else { random.u16(..).to_string() });
    match random.u8(0..12) {
        0..3 => format!("INSERT IGNORE INTO {table} VALUES ({id}, {n}, {note})"),
        3..6 => format!("UPDATE {table} SET n = {n}, note = {note} WHERE id = {id}"),
        6..8 => format!("UPDATE IGNORE {table} SET id = {other}, n = {n} WHERE id = {id}"),
        8..10 => format!("DELETE FROM {table} WHERE id = {id}"),
        10 => format!("REPLACE INTO {table} VALUES ({id}, {n}, {note})"),
        _ => format!("UPDATE {table} SET n = {n} WHERE id BETWEEN {id} AND {id} + 50"),
    }
}

fn write_until_stopped(rig: &Rig, seed: u64, tables: &AtomicUsize, stop: &AtomicBool) -> usize {
    let (mut source, mut random, mut commits) = (rig.source(), fastrand::Rng::with_seed(seed), 0);
    while !stop.load(Relaxed) {
        let statements =
            (0..random.usize(1..5)).map(|_| random_statement(&mut random, tables.load(Relaxed)));
        source.run(&format!("BEGIN; {}; COMMIT", statements.collect::<Vec<_>>().join("; ")));
        commits += 1;
        std::thread::sleep(Duration::from_millis(3));
    }
    commits
}

/// Ends the writer even if the test fails, since the scope would wait for it.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn survives_kills(rig: &Rig) {
    let seed = std::env::var("ROWFERRY_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let (tables, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
    let add_table = || {
        numbered_table(rig, &format!("t{}", tables.load(Relaxed)), ROWS);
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

#[test]
fn with_gtids() {
    survives_kills(&rig("kill_gtid"));
}

#[test]
fn with_file_positions() {
    let source = Mysql::start(&[WITHOUT_GTIDS[0], "--max-binlog-size=1M"]);
    survives_kills(&rig_from("kill_file", &source));
}
