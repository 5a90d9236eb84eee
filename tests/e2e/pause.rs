//! `pause` and `resume`, and what the source keeps meanwhile.

use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::rig::Rig;
use rowferry_tests::{eventually, until};

use crate::{numbered_table, rig_from, rig_on, slow_copy};

fn rows_in_target(rig: &Rig) -> i64 {
    rig.target.rows::<(i64,)>(&format!("SELECT COUNT(*) FROM {}.t", rig.name))[0].0
}

fn a_pause_stops_copy_and_log_and_outlasts_a_restart(dialect: Dialect) {
    let rig = rig_on("paused", dialect);
    numbered_table(&rig, "t", 3000);
    rig.rowferry("pause").expect(78, &["no pipeline has run"]);
    rig.configure(&slow_copy(20));
    let daemon = rig.spawn("run");
    until("the copy to begin", || rig.status()["tables"][0]["phase"] == "copying");
    rig.rowferry("pause").expect(0, &["paused"]);
    let (held, status) = (rows_in_target(&rig), rig.status());
    assert_eq!(
        (&status["state"], &status["tables"][0]["rows_copied"]),
        (&"paused".into(), &held.into())
    );

    assert!(status["tables"][0]["eta_seconds"].is_null());

    rig.sql("DELETE FROM t WHERE id < 2; INSERT INTO t (id) VALUES (-1), (-2), (-3)");
    rig.rowferry("wait --timeout 500ms").expect(1, &["paused until"]);
    rig.rowferry("verify").expect(1, &["the pipeline is paused"]);
    daemon.kill();
    rig.configure("");
    rig.rowferry("status").expect(0, &["stopped", "rowferry resume"]);
    rig.rowferry("run --until-caught-up").expect(1, &["the pipeline is paused"]);
    let daemon = rig.spawn("run");
    until("the pause to show", || rig.status()["state"] == "paused");
    assert_eq!(rows_in_target(&rig), held);

    rig.rowferry("resume").expect(0, &["resumed"]);
    assert_eq!(rig.assert_converges(), 3001);
    for round in 10..15 {
        let pausing = rig.spawn("pause");
        rig.sql(&format!("DELETE FROM t WHERE id = {round}"));
        rig.rowferry("resume").expect(0, &[]);
        pausing.finish().expect(0, &[]);
    }
    daemon.terminate();
    rig.rowferry("resume").expect(0, &["no daemon is running"]);
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 2996);
}

fn the_headroom_of_unread_log_shrinks_while_paused(dialect: Dialect) {
    const SLOT_LIMIT: u64 = 64 << 20;
    let limit = dialect.pick("--binlog-expire-logs-seconds=1000", "--max_slot_wal_keep_size=64MB");
    let source = Database::start(dialect, &[limit]);
    let rig = rig_from("headroom", &source);
    numbered_table(&rig, "t", 1);
    rig.catch_up();
    rig.rowferry("pause").expect(0, &[]);
    let figure = dialect.pick("headroom_seconds", "headroom_bytes");
    let headroom = || rig.status()["source_log"][figure].as_u64();
    let _daemon = rig.spawn("run");
    let at_first = eventually("a measurement", headroom);
    rig.rowferry("status").expect(0, &["unread log is safe for"]);
    if dialect == Postgres {
        // The server counts in whole segments of 16 MiB.
        assert!(at_first.abs_diff(SLOT_LIMIT) <= 16 << 20, "{at_first}");
        (0..2).for_each(|_| rig.admin("UPDATE t SET n = 1; SELECT pg_switch_wal()"));
        until("the slot's headroom to shrink", || headroom().unwrap() < at_first - (16 << 20));
        assert!(rig.status()["source_log"]["retained_bytes"].as_u64() > Some(16 << 20));
    } else {
        assert!((800..=1000).contains(&at_first), "{at_first}");
        until("the binlog's headroom to shrink", || headroom().unwrap() < at_first);
    }
}

on_sources! {
    all: [
        a_pause_stops_copy_and_log_and_outlasts_a_restart
        the_headroom_of_unread_log_shrinks_while_paused
    ]
}
