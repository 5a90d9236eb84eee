//! The slot: what is confirmed to it, and what happens when it is not the one we left.

use std::process::Command;

use rowferry_tests::database::Database;
use rowferry_tests::rig::Rig;
use rowferry_tests::until;

use super::{rig, rig_with};
use crate::{copy_afresh, numbered_table};

fn slot(rig: &Rig, expression: &str) -> String {
    rig.source().value(&format!(
        "SELECT {expression} FROM pg_replication_slots WHERE slot_name = '{}'",
        rig.name
    ))
}

fn drop_slot(rig: &Rig) {
    until("the slot to be let go", || slot(rig, "active") == "f");
    rig.admin(&format!("SELECT pg_drop_replication_slot('{}')", rig.name));
}

#[test]
fn it_keeps_moving_while_only_other_tables_and_databases_are_written() {
    let (source, rig) = rig_with("slot_idle", &[]);
    numbered_table(&rig, "t", 3);
    rig.configure("skip = ['other']");
    let daemon = rig.spawn("run");
    rig.wait();
    numbered_table(&rig, "other", 100_000);
    let mut root = source.root();
    root.run(
        "CREATE TABLE elsewhere AS SELECT n, repeat('x', 200) FROM generate_series(1, 100000) AS n",
    );
    until("the slot to let go of the WAL", || {
        root.run("CHECKPOINT");
        slot(&rig, "pg_current_wal_lsn() - restart_lsn < 100000") == "t"
    });
    daemon.terminate();
    rig.sql("SET synchronous_commit = off; DELETE FROM t WHERE id = 1");
    rig.catch_up();
    assert_eq!(
        rig.reader().assert_equal("t", "t"),
        2,
        "an asynchronous commit counts as committed"
    );
}

#[test]
fn nothing_is_confirmed_that_the_state_has_not_synced() {
    let rig = rig("slot_confirmed");
    numbered_table(&rig, "t", 1);
    rig.catch_up();
    for round in 1..6 {
        let daemon = rig.spawn("run");
        let before = slot(&rig, "confirmed_flush_lsn");
        until("a confirmation", || {
            rig.sql("UPDATE t SET note = md5(random()::text)");
            daemon.log().contains("following") && slot(&rig, "confirmed_flush_lsn") != before
        });
        daemon.kill();
        let stored = rig.status()["position"]
            .as_str()
            .unwrap()
            .replace("lsn=", "")
            .replace(";timeline=1", "");
        assert_eq!(slot(&rig, &format!("confirmed_flush_lsn <= '{stored}'")), "t", "round {round}");
    }
}

#[test]
fn a_slot_that_is_gone_or_made_again_halts() {
    let rig = rig("slot_remade");
    numbered_table(&rig, "t", 3);
    rig.catch_up();
    rig.sql("DELETE FROM t WHERE id = 1");
    drop_slot(&rig);
    rig.rowferry("run").expect(65, &["is gone", "recopy"]);
    rig.admin(&format!("SELECT pg_create_logical_replication_slot('{}', 'pgoutput')", rig.name));
    rig.rowferry("run").expect(65, &["is ahead of our checkpoint", "recopy"]);
    assert_eq!(crate::recopy(&rig), 2);
    drop_slot(&rig);
    assert_eq!(crate::recopy(&rig), 2);

    // A new state does not take over a slot that may be another pipeline's.
    std::fs::remove_dir_all(rig.path("state")).unwrap();
    rig.cql("DROP TABLE $.t");
    rig.rowferry("run").expect(78, &["that this state did not make", "pg_drop_replication_slot"]);
    drop_slot(&rig);
    assert_eq!(copy_afresh(&rig), 2);
}

#[test]
fn a_state_restored_from_a_backup_halts() {
    let rig = rig("slot_ahead");
    numbered_table(&rig, "t", 3);
    rig.catch_up();
    rig.copy_state("state", "backup");
    rig.sql("DELETE FROM t WHERE id = 1");
    rig.catch_up();
    rig.rowferry("run --state-dir backup").expect(65, &["the state is from a backup", "recopy"]);
    rig.catch_up();
}

#[test]
fn a_promoted_server_goes_on_only_if_it_has_all_that_we_applied() {
    let (mut source, rig) = rig_with("timelines", &[]);
    let data: String = source.root().value("SHOW data_directory");
    let promote_after = |source: &mut Database, script: &str| {
        source.shut_down();
        let script = format!("{script}; touch data/standby.signal");
        let done =
            Command::new("sh").args(["-ec", &script]).current_dir(format!("{data}/..")).status();
        assert!(done.unwrap().success());
        source.server.resume();
        source.await_ready();
        rig.rowferry("check").expect(78, &["the source is a standby"]);
        source.root().run("SELECT pg_promote()");
    };
    numbered_table(&rig, "t", 3);
    rig.catch_up();
    promote_after(&mut source, "cp -a data earlier");
    rig.sql("DELETE FROM t WHERE id = 1");
    assert!(!rig.catch_up().expect(0, &["timeline=2"]).stderr.contains("copied"));
    assert_eq!(rig.reader().assert_all_equal(), 2);

    // Its slot is behind our checkpoint, and its WAL grows past it, but in another history.
    promote_after(
        &mut source,
        "cp -a data/pg_wal/*.history earlier/pg_wal; rm -r data; mv earlier data",
    );
    rig.source().fill("t", 10..5000, "n, n, repeat('x', 200)");
    rig.rowferry("run").expect(65, &["promoted or restored from before our checkpoint", "recopy"]);
}

#[test]
fn a_slot_that_outgrew_its_cap_halts() {
    let (source, rig) = rig_with("slot_lost", &["--max_slot_wal_keep_size=16MB"]);
    numbered_table(&rig, "t", 3);
    assert!(!rig.rowferry("check").expect(0, &[]).stdout.contains("nothing caps"));
    rig.catch_up();
    until("the slot to be given up", || {
        rig.sql("UPDATE t SET n = 1");
        source.root().run("SELECT pg_switch_wal(); CHECKPOINT");
        slot(&rig, "wal_status") == "lost"
    });
    rig.rowferry("run").expect(65, &["removed WAL that we had not read", "recopy"]);
    rig.admin("ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'");
    rig.admin("SELECT pg_reload_conf()");
    rig.rowferry("recopy --all").expect(0, &[]);
    rig.reader().assert_equal("t", "t");
}

#[test]
fn only_the_commit_of_a_prepared_transaction_is_applied() {
    let (_source, rig) = rig_with("two_phases", &[]);
    numbered_table(&rig, "t", 3);
    rig.catch_up();
    for id in [0, 1] {
        rig.sql(&format!("BEGIN; DELETE FROM t WHERE id = {id}; PREPARE TRANSACTION 'x{id}'"));
    }
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 3);
    rig.sql("COMMIT PREPARED 'x0'");
    rig.sql("ROLLBACK PREPARED 'x1'");
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 2);
}
