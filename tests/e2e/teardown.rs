//! `teardown`, and the way back from it or from a lost state.

use rowferry_tests::cassandra;
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::*;
use rowferry_tests::hbase;
use rowferry_tests::rig::{Outcome, Rig};
use rowferry_tests::target::Target;

use crate::{BINARY, numbered_table, rig_on, rig_to};

fn answer(rig: &Rig<impl Target>, text: &str) -> Outcome {
    let script = format!("printf '{text}' | {BINARY} teardown -c pipeline.toml");
    rig.spawn_program("sh".as_ref(), &["-c", &script], &[]).finish()
}

/// How many slots and publications the database has.
fn provisions(rig: &Rig<impl Target>) -> u64 {
    rig.source().value(
        "SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()) \
         + (SELECT count(*) FROM pg_publication)",
    )
}

/// The target keeps its rows, and a new state takes them over.
fn assert_starts_again(rig: &Rig<impl Target>) {
    assert!(!rig.path("state").exists());
    assert_eq!(rig.reader().assert_all_equal(), 5);
    rig.rowferry("teardown").expect(0, &["nothing to remove"]);
    rig.sql("DELETE FROM t WHERE id < 2; UPDATE t SET note = NULL");
    rig.rowferry("run").expect(78, &["has another owner", "rowferry run --adopt t"]);
    let (source, target) = (rig.source_url(), rig.target_url());
    let stranger =
        ["check", "--name", "other", "--adopt", "t", "--source", &source, "--target", &target];
    rig.spawn_bare(&stranger).finish().expect(78, &["has another owner"]);
    rig.rowferry("run --adopt * --until-caught-up").expect(0, &["it was adopted"]);
    assert_eq!(rig.reader().assert_all_equal(), 3);
    assert!(!rig.catch_up().stderr.contains("afresh"));
}

#[test]
fn it_asks_first_and_removes_slot_publication_and_state() {
    let rig = rig_to::<cassandra::Client>("torn_down", &Database::shared(Postgres));
    numbered_table(&rig, "t", 5);
    let daemon = rig.spawn("run");
    rig.wait();
    rig.rowferry("teardown --yes").expect(1, &["is running"]);
    daemon.kill();
    for refusal in ["", "n\\n", "\\n"] {
        answer(&rig, refusal)
            .expect(1, &["slot torn_down_pg", "publication torn_down_pg", "nothing was removed"]);
    }
    let (source, target) = (rig.source_url(), rig.target_url());
    let misnamed =
        ["teardown", "--yes", "--state-dir", "state", "--source", &source, "--target", &target];
    rig.spawn_bare(&misnamed).finish().expect(78, &["belongs to the pipeline torn_down_pg"]);
    assert_eq!(provisions(&rig), 2);
    answer(&rig, "Yes\\r\\n").expect(0, &["removed"]);
    assert_eq!(provisions(&rig), 0);
    assert_starts_again(&rig);
}

#[test]
fn it_removes_a_damaged_state() {
    let rig = rig_to::<hbase::Client>("torn_down", &Database::shared(Mysql));
    numbered_table(&rig, "t", 5);
    rig.catch_up();
    std::fs::write(rig.path("state/db/CURRENT"), "rubbish").unwrap();
    rig.rowferry("run").expect(65, &["is damaged", "rowferry teardown"]);
    rig.rowferry("teardown --yes").expect(0, &["removed the state"]);
    assert_starts_again(&rig);
}

#[test]
fn it_leaves_an_administrators_publication_and_other_files() {
    let rig = rig_on("half_ours", Postgres);
    numbered_table(&rig, "t", 1);
    rig.admin(&format!("CREATE PUBLICATION {} FOR TABLE t", rig.name));
    rig.catch_up();
    std::fs::write(rig.path("state/notes.txt"), "mine").unwrap();
    rig.rowferry("teardown --yes").expect(0, &["removed the replication slot"]);
    assert_eq!(provisions(&rig), 1);
    let left = std::fs::read_dir(rig.path("state")).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(Vec::from_iter(left), ["notes.txt"]);
}

#[test]
fn it_leaves_a_strangers_slot_and_a_folder_that_is_no_state() {
    let rig = rig_on("not_ours", Postgres);
    rig.admin(&format!("SELECT pg_create_logical_replication_slot('{}', 'pgoutput')", rig.name));
    rig.rowferry("teardown --yes").expect(0, &["nothing to remove"]);
    assert_eq!(provisions(&rig), 1);
    std::fs::create_dir_all(rig.path("state/db")).unwrap();
    std::fs::write(rig.path("state/db/schema.sql"), "mine").unwrap();
    for command in ["teardown --yes", "run"] {
        rig.rowferry(command).expect(78, &["is not a state of rowferry's"]);
    }
    assert_eq!(std::fs::read_dir(rig.path("state/db")).unwrap().count(), 1);
}

#[test]
fn a_lost_states_slot_is_known_by_its_publication() {
    let rig = rig_on("state_lost", Postgres);
    numbered_table(&rig, "t", 1);
    rig.catch_up();
    std::fs::remove_dir_all(rig.path("state")).unwrap();
    rig.rowferry("teardown --yes").expect(0, &["removed the replication slot"]);
    assert_eq!(provisions(&rig), 0);
}
