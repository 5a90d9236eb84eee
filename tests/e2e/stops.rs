//! What must stop the daemon, with a message that says why.

use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::target::Target;

use rustix::process::Signal;

use crate::{numbered_table, position_kinds, rig, rig_from, rig_on};

fn another_server_at_the_same_address(dialect: Dialect) {
    for &(kind, flags) in position_kinds(dialect) {
        let mut original = Database::start(dialect, flags);
        let rig = rig_from(&format!("swapped_{kind}"), &original);
        let name = &rig.name;
        numbered_table(&rig, "t", 3);
        let daemon = rig.spawn("run");
        rig.wait();
        daemon.signal(Signal::STOP);
        original.crash();
        let impostor = Database::start_on(dialect, original.port, flags);
        impostor.create(name);
        numbered_table(&rig, "t", 50);
        // Its history is now the longer one.
        (0..5).for_each(|id| rig.sql(&format!("DELETE FROM t WHERE id = {id}")));
        daemon.signal(Signal::CONT);
        daemon.finish().expect(
            65,
            &[
                dialect.pick("the source is another server", "the state belongs to the source"),
                "recopy",
            ],
        );
        assert_eq!(rig.target.rows::<(i64,)>(&format!("SELECT COUNT(*) FROM {name}.t")), [(3,)]);
        assert_eq!(crate::recopy(&rig), 45);
    }
}

fn a_second_daemon(dialect: Dialect) {
    let rig = rig_on("second_daemon", dialect);
    numbered_table(&rig, "t", 3);
    let _first = rig.spawn("run");
    rig.wait();
    rig.rowferry("run").expect(65, &["another rowferry is already running on"]);
    rig.rowferry("run --state-dir elsewhere")
        .expect(65, &["another rowferry is already running the pipeline"]);
    rig.sql("DELETE FROM t WHERE id = 1");
    assert_eq!(rig.assert_converges(), 2);
}

fn a_paused_daemon_that_was_replaced(dialect: Dialect) {
    let rig = rig_on("paused_daemon", dialect);
    numbered_table(&rig, "t", 3);
    let paused = rig.spawn("run");
    rig.wait();
    paused.signal(Signal::STOP);
    // The paused daemon finds this change in its socket when it wakes.
    rig.sql("UPDATE t SET note = 'old'");
    rig.copy_state("state", "moved");
    let _successor = rig.spawn("run --state-dir moved");
    rig.rowferry("wait --state-dir moved").expect(0, &[]);
    rig.sql("UPDATE t SET note = 'new'");
    rig.rowferry("wait --state-dir moved").expect(0, &[]);
    paused.signal(Signal::CONT);
    paused.finish().expect(65, &["another rowferry is already running"]);
    rig.reader().assert_all_equal();
}

#[test]
fn a_damaged_state_directory() {
    let rig = rig("damaged_state");
    numbered_table(&rig, "t", 3);
    rig.catch_up();
    let files = std::fs::read_dir(rig.path("state/db")).unwrap().map(|entry| entry.unwrap().path());
    let vital = |path: &std::path::PathBuf| {
        let name = path.file_name().unwrap().to_str().unwrap();
        name == "CURRENT" || name.starts_with("MANIFEST") || name.ends_with(".sst")
    };
    let files: Vec<_> = files.filter(vital).collect();
    assert!(files.len() >= 3);
    for path in files {
        let sound = std::fs::read(&path).unwrap();
        std::fs::write(&path, sound.iter().map(|byte| !byte).collect::<Vec<_>>()).unwrap();
        rig.rowferry("run").expect(65, &["is damaged", "restore it from a backup"]);
        std::fs::remove_file(&path).unwrap();
        rig.rowferry("run").expect(65, &["is damaged"]);
        rig.rowferry("status").expect(65, &["is damaged"]);
        rig.rowferry("check").expect(78, &["is damaged"]);
        std::fs::write(&path, sound).unwrap();
    }
    assert!(!rig.catch_up().stderr.contains("copied"), "the failed starts harmed nothing");
    rig.rowferry("run --state-dir pipeline.toml").expect(65, &["cannot write the state directory"]);
}

#[test]
fn a_state_of_another_source_or_target() {
    let (rig, other) = (rig("bound_state"), rig("bound_other"));
    numbered_table(&rig, "t", 1);
    numbered_table(&other, "t", 2);
    rig.catch_up();
    let run = |source: String, target: String| {
        rig.spawn_bare(&["run", "--state-dir", "state", "--source", &source, "--target", &target])
            .finish()
    };
    run(other.source_url(), rig.target_url()).expect(65, &["the state belongs to the source"]);
    run(rig.source_url(), other.target_url()).expect(65, &["the state belongs to the target"]);
}

fn a_table_changed_or_dropped_while_stopped(dialect: Dialect) {
    let mut rig = rig_on("changed_stopped", dialect);
    numbered_table(&rig, "a", 2);
    numbered_table(&rig, "b", 2);
    rig.catch_up();
    rig.sql("INSERT INTO a VALUES (5, 5, 'x'); ALTER TABLE a DROP n, ADD c INT; DROP TABLE b");
    rig.has_other_columns = true;
    rig.configure("[[table]]\nfrom = 'a'\n[[table]]\nfrom = 'b'");
    rig.catch_up().expect(0, &["column n of a is no longer replicated", ".b was dropped"]);
    rig.catch_up();
    assert_eq!(rig.reader().assert_equal("a", "a"), 3);
    assert_eq!(rig.target.tables(&rig.name), ["a", "b"]);
}

#[test]
fn a_second_target_is_redone_with_the_first() {
    let rig = rig("sibling_redo");
    numbered_table(&rig, "t", 2);
    rig.catch_up();
    rig.sql("INSERT INTO t (id) VALUES (7); TRUNCATE t; INSERT INTO t (id) VALUES (8)");
    rig.configure("[[table]]\nfrom = 't'\n[[table]]\nfrom = 't'\nto = 't2'");
    rig.catch_up();
    assert_eq!(["t", "t2"].map(|table| rig.reader().assert_equal("t", table)), [1, 1]);
}

#[test]
fn a_replica_that_holds_the_checkpoint_but_not_what_a_copy_saw() {
    let (primary, behind) = (Database::start(Mysql, &[]), Database::start(Mysql, &[]));
    let mut rig = rig_from("copy_ahead", &primary);
    rig.sql("CREATE TABLE a (id INT PRIMARY KEY, day DATE); INSERT INTO a VALUES (1, NULL)");
    numbered_table(&rig, "b", 1);
    rig.configure("skip = ['b']");
    rig.catch_up();
    behind.replicate(&primary);
    // The checkpoint stays at this halt, while b's record is made further on.
    rig.sql("SET sql_mode = ''; UPDATE a SET day = '2019-00-07'; DELETE FROM b");
    rig.configure("");
    let halted = rig.rowferry("run").expect(65, &["column day", "an impossible date"]);
    assert!(!halted.stderr.contains("2019"), "a value outside the key is shown: {halted:?}");
    rig.source_port = behind.port;
    rig.configure("");
    rig.rowferry("run").expect(65, &["the source lacks transactions that the copy into b saw"]);
    rig.rowferry("recopy b").expect(0, &[]);
    assert_eq!(rig.reader().assert_all_equal(), 2);
}

on_sources! {
    all: [
        another_server_at_the_same_address
        a_second_daemon
        a_paused_daemon_that_was_replaced
        a_table_changed_or_dropped_while_stopped
    ]
}
