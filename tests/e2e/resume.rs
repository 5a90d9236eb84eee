//! Going on from the state.

use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect;
use rowferry_tests::rig::Rig;
use rowferry_tests::until;

use crate::{numbered_table, position_kinds, rig_from, rig_on, slow_copy};

fn rows_copied(rig: &Rig, table: usize) -> u64 {
    rig.status()["tables"][table]["rows_copied"].as_u64().unwrap_or(0)
}

/// How many of the table's rows were written at each version, oldest first.
fn rows_by_version(rig: &Rig, table: &str) -> Vec<u64> {
    let mut counts = std::collections::BTreeMap::new();
    let cql = format!("SELECT WRITETIME(note) FROM {}.{table}", rig.name);
    rig.target
        .rows(&cql)
        .into_iter()
        .for_each(|(version,): (i64,)| *counts.entry(version).or_insert(0) += 1);
    counts.into_values().collect()
}

fn sigterm_drains_a_copy_and_no_row_is_copied_twice(dialect: Dialect) {
    let rig = rig_on("resume_copy", dialect);
    numbered_table(&rig, "t", 40_000);
    rig.configure(&slow_copy(3000));
    let daemon = rig.spawn("run");
    until("the copy to begin", || rows_copied(&rig, 0) > 0);
    daemon.terminate();
    let before_stop = rows_copied(&rig, 0);
    assert!(before_stop < 40_000);
    assert_eq!(rig.status()["tables"][0]["phase"], "copying");
    assert_eq!(rows_by_version(&rig, "t"), [before_stop]);

    rig.configure("");
    rig.catch_up();
    assert_eq!(rows_by_version(&rig, "t"), [before_stop, 40_000 - before_stop]);
    rig.reader().assert_all_equal();
}

fn a_table_added_later_is_copied_while_the_others_go_on(dialect: Dialect) {
    let rig = rig_on("added_table", dialect);
    numbered_table(&rig, "a", 10);
    rig.configure("[[table]]\nfrom = 'a'");
    rig.catch_up();
    // Its history, with another layout and DDL in it, lies ahead of the checkpoint.
    rig.sql("CREATE TABLE b (id TEXT); INSERT INTO b VALUES ('old'); DROP TABLE b");
    numbered_table(&rig, "b", 10);
    let both = "[[table]]\nfrom = 'a'\n[[table]]\nfrom = 'b'";
    rig.configure(&(slow_copy(100) + both));
    rig.source().fill("b", 10..10_000, "n, n, 'x'");

    let _daemon = rig.spawn("run");
    rig.sql("DELETE FROM a WHERE id > 0");
    let count = format!("SELECT COUNT(*) FROM {}.a", rig.name);
    until("the change to arrive", || rig.target.rows::<(i64,)>(&count) == [(1,)]);
    assert!(rows_copied(&rig, 1) < 10_000, "the change did not wait for the copy");
    rig.configure(both);
    rig.rowferry("reload").expect(0, &[]);
    assert_eq!(rig.assert_converges(), 10_001);
}

fn a_kill_halfway_through_a_large_transaction_loses_nothing(dialect: Dialect) {
    let rig = rig_on("large_transaction", dialect);
    numbered_table(&rig, "t", 1);
    rig.catch_up();
    rig.source().fill("t", 1..200_000, "n, n, REPEAT('x', 100)");
    let daemon = rig.spawn("run");
    let any_new = format!("SELECT id FROM {}.t LIMIT 2", rig.name);
    until("its first rows", || rig.target.rows::<(i32,)>(&any_new).len() == 2);
    daemon.kill();
    assert!(rows_by_version(&rig, "t").iter().sum::<u64>() < 200_000);
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 200_000);
}

fn a_state_restored_from_a_backup_replays_and_converges(dialect: Dialect) {
    let rig = rig_on("restored_state", dialect);
    numbered_table(&rig, "t", 10);
    rig.catch_up();
    rig.copy_state("state", "backup");
    rig.sql("INSERT INTO t VALUES (20, 1, NULL); UPDATE t SET n = NULL, note = 'x'; DELETE FROM t WHERE id < 3");
    rig.catch_up();
    std::fs::remove_dir_all(rig.path("state")).unwrap();
    std::fs::rename(rig.path("backup"), rig.path("state")).unwrap();
    rig.sql("UPDATE t SET id = 0 WHERE id = 20");
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 8);
}

fn the_checkpoint_moves_while_only_other_tables_are_written(dialect: Dialect) {
    for &(kind, flags) in position_kinds(dialect) {
        let mut source = Database::start(dialect, flags);
        let rig = rig_from(&format!("idle_{kind}"), &source);
        numbered_table(&rig, "t", 3);
        let daemon = rig.spawn("run");
        rig.wait();
        rig.sql(
            "CREATE DATABASE other; CREATE TABLE other.t (v INT); INSERT INTO other.t VALUES (1)",
        );
        rig.sql("FLUSH BINARY LOGS; FLUSH BINARY LOGS");
        rig.wait();
        daemon.terminate();
        crate::binlog::purge_binlogs(&rig);
        source.restart();
        rig.sql("DELETE FROM t WHERE id = 1");
        rig.catch_up();
        assert_eq!(rig.reader().assert_all_equal(), 2);
    }
}

fn a_promoted_replica_goes_on_without_a_new_copy(dialect: Dialect) {
    let (mut primary, replica) = (Database::start(dialect, &[]), Database::start(dialect, &[]));
    let mut rig = rig_from("failover", &primary);
    numbered_table(&rig, "t", 10);
    rig.catch_up();
    rig.sql("DELETE FROM t WHERE id = 1");
    replica.replicate(&primary);
    primary.server.stop("KILL");

    rig.source_port = replica.port;
    rig.configure("");
    rig.sql("DELETE FROM t WHERE id = 2");
    assert!(!rig.catch_up().stderr.contains("copied"));
    assert_eq!(rig.reader().assert_all_equal(), 8);
}

fn the_servers_defaults_have_no_effect(dialect: Dialect) {
    let source = Database::start(
        dialect,
        &[
            "--default-time-zone=+05:30",
            "--sql-mode=ANSI,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES",
            "--transaction-isolation=SERIALIZABLE",
            "--character-set-server=latin1",
            "--binlog-checksum=NONE",
        ],
    );
    let rig = rig_from("odd_defaults", &source);
    let mut writer = rig.source();
    writer.run(
        "CREATE TABLE t (id CHAR(5) PRIMARY KEY, at TIMESTAMP);
         INSERT INTO t VALUES ('é', '2020-01-01 00:00:00'), ('b', NOW()), ('c', NOW());
         SET GLOBAL autocommit = 0, GLOBAL sql_select_limit = 1",
    );
    let daemon = rig.spawn("run");
    rig.wait();
    writer.run(
        "INSERT INTO t VALUES ('ü', '2021-01-01 00:00:00'); SET GLOBAL sql_select_limit = DEFAULT",
    );
    assert_eq!(rig.assert_converges(), 4);
    writer.run("TRUNCATE \"t\"");
    assert_eq!(rig.assert_converges(), 0);
    daemon.terminate().expect(0, &["TRUNCATE"]);
}

on_sources! {
    all: [
        sigterm_drains_a_copy_and_no_row_is_copied_twice
        a_table_added_later_is_copied_while_the_others_go_on
        a_kill_halfway_through_a_large_transaction_loses_nothing
    ]
    binlog: [
        a_state_restored_from_a_backup_replays_and_converges
        the_checkpoint_moves_while_only_other_tables_are_written
        a_promoted_replica_goes_on_without_a_new_copy
        the_servers_defaults_have_no_effect
    ]
}
