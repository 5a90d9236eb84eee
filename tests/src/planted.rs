//! Plants faults in a target, and has `verify` find them under a write load.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::rig::{Outcome, Rig};
use crate::target::Target;

pub const FAULTS: u64 = 1000;

/// Ends a workload even if the test fails, since its scope would wait for it.
pub struct SetOnDrop<'a>(pub &'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Each difference in the output of `verify --json`, as `KIND ID COLUMNS`.
pub fn differences(outcome: &Outcome) -> BTreeSet<String> {
    let report: serde_json::Value = serde_json::from_str(&outcome.stdout).expect("it prints JSON");
    let tables = report["tables"].as_array().expect("it lists tables");
    let line = |found: &serde_json::Value| {
        let id: String = found["key"].to_string().chars().filter(char::is_ascii_digit).collect();
        format!("{} {id} {}", found["kind"], found["columns"]).replace('"', "")
    };
    tables
        .iter()
        .flat_map(|table| table["differences"].as_array().expect("a list"))
        .map(line)
        .collect()
}

/// The rig's daemon is following `table`, which has the ids from 0 up to `rows` and a text `note`.
/// Fails unless `verify` finds just what was planted, and `--repair` mends it. Gives how many
/// transactions ran meanwhile.
pub fn assert_found(rig: &Rig<impl Target>, table: &str, rows: u64, seed: u64) -> usize {
    // The load keeps to odd ids, so that it mends nothing.
    let (mut random, step) = (fastrand::Rng::with_seed(seed), rows / FAULTS / 2);
    let plant = |fault: u64| {
        let id = 2 * (fault * step + random.u64(..step));
        let (id, note, kind, columns) = match fault % 3 {
            0 => (id, None, "missing", ""),
            1 => (id, Some("planted"), "different", "note"),
            _ => (id + 2 * rows, Some("planted"), "extra", ""),
        };
        rig.target.set_note(&rig.name, table, id, note);
        format!("{kind} {id} [{columns}]")
    };
    let (planted, stop): (BTreeSet<_>, _) =
        ((0..FAULTS).map(plant).collect(), AtomicBool::new(false));
    let commits = std::thread::scope(|scope| {
        let stop_load = SetOnDrop(&stop);
        let load = scope.spawn(|| write_odd_ids(rig, table, rows, random, &stop));
        for (command, code, expected) in [
            ("verify --json", 1, &planted),
            ("verify --repair --json", 0, &planted),
            ("verify --json", 0, &BTreeSet::new()),
        ] {
            let found = differences(&rig.rowferry(command).expect(code, &[]));
            assert_eq!(
                Vec::from_iter(found.symmetric_difference(expected)),
                [""; 0],
                "{command}, seed {seed}"
            );
        }
        drop(stop_load);
        load.join().expect("the load ran")
    });
    rig.assert_converges();
    commits
}

fn write_odd_ids(
    rig: &Rig<impl Target>,
    table: &str,
    rows: u64,
    mut random: fastrand::Rng,
    stop: &AtomicBool,
) -> usize {
    let (mut source, mut commits) = (rig.source(), 0);
    while !stop.load(Relaxed) {
        let [changed, deleted, added] = [rows, rows, 2 * rows].map(|span| random.u64(..span) | 1);
        let (hot, note) = (
            random.u64(..6) | 1,
            if random.bool() { "NULL".into() } else { format!("'{commits}'") },
        );
        let insert = format!("INTO {table} (id) VALUES ({added})");
        let insert = rig
            .dialect
            .pick(format!("IGNORE {insert}"), format!("{insert} ON CONFLICT DO NOTHING"));
        source.run(&format!(
            "BEGIN; UPDATE {table} SET note = {note} WHERE id IN ({hot}, {changed}); DELETE FROM {table} WHERE id = {deleted}; INSERT {insert}; COMMIT"
        ));
        commits += 1;
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    commits
}
