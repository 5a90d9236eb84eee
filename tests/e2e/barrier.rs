//! Commits that are in the log before readers can see them.

use rowferry_tests::mysql::{Mysql, WITHOUT_GTIDS};
use rowferry_tests::rig::Rig;
use rowferry_tests::until;

use crate::{numbered_table, rig, rig_from, waits_for};

/// Holds the commit of `sql` for a synchronous replica that does not exist, while `meanwhile` runs.
fn with_commit_held<T>(rig: &Rig, sql: &str, meanwhile: impl FnOnce() -> T) -> T {
    struct Release<'a>(&'a Rig);
    impl Drop for Release<'_> {
        fn drop(&mut self) {
            self.0.sql("SET GLOBAL rpl_semi_sync_source_enabled = OFF");
        }
    }
    rig.sql("SET GLOBAL rpl_semi_sync_source_timeout = 600000, GLOBAL rpl_semi_sync_source_enabled = ON");
    std::thread::scope(|scope| {
        let _release = Release(rig);
        scope.spawn(|| rig.sql(sql));
        let held = "SELECT COUNT(*) FROM performance_schema.processlist WHERE state LIKE '%semi-sync ACK%'";
        until("the commit to be held", || rig.source().value::<u8>(held) == 1);
        meanwhile()
    })
}

fn held_commits_arrive(name: &str, flags: &[&str]) {
    let source = Mysql::start(&[flags, &["--plugin-load-add=semisync_source.so"]].concat());
    let rig = rig_from(name, &source);
    numbered_table(&rig, "early", 3);
    numbered_table(&rig, "late", 3);
    rig.configure("[[table]]\nfrom = 'early'");

    // Held while the pipeline first starts.
    let daemon = with_commit_held(&rig, "UPDATE early SET n = 50", || {
        let daemon = rig.spawn("run");
        until("the copy or its barrier", || {
            waits_for(&rig, "visible") || rig.status()["tables"][0]["phase"] == "following"
        });
        daemon
    });
    rig.wait();
    rig.reader().assert_equal("early", "early");

    // Held while the log passes over it, and its table is added only then.
    let before = rig.status()["position"].clone();
    let daemon = with_commit_held(&rig, "UPDATE late SET n = 60", || {
        until("the log to pass the commit", || rig.status()["position"] != before);
        daemon.terminate();
        rig.configure("");
        let daemon = rig.spawn("run");
        until("the barrier", || waits_for(&rig, "to become visible"));
        assert!(waits_for(&rig, "transaction"));
        assert_eq!(rig.status()["tables"][1]["phase"], "pending");
        daemon
    });
    assert_eq!(rig.assert_converges(), 6);

    // A new table that is in the log, but not yet in the catalogue, when a session starts.
    daemon.terminate();
    let _daemon =
        with_commit_held(&rig, "CREATE TABLE new (PRIMARY KEY (id)) AS SELECT * FROM late", || {
            let daemon = rig.spawn("run");
            until("a session to start", || daemon.log().contains("following"));
            daemon
        });
    assert_eq!(rig.assert_converges(), 9);
}

#[test]
fn held_commits_arrive_with_gtids() {
    held_commits_arrive("held_gtid", &[]);
}

#[test]
fn held_commits_arrive_with_file_positions() {
    held_commits_arrive("held_file", WITHOUT_GTIDS);
}

#[test]
fn an_open_transaction_neither_blocks_the_copy_nor_is_lost() {
    let without_gtids = Mysql::start(&[WITHOUT_GTIDS[0], "--read-only"]);
    for rig in [rig("open_gtid"), rig_from("open_file", &without_gtids)] {
        numbered_table(&rig, "t", 10);
        let mut open = rig.source();
        open.run("BEGIN; UPDATE t SET n = 99; DELETE FROM t WHERE id = 5");
        let _daemon = rig.spawn("run");
        assert_eq!(rig.assert_converges(), 10);
        open.run("COMMIT");
        assert_eq!(rig.assert_converges(), 9);
    }
}
