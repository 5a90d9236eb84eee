//! Commits that are in the log before readers can see them.

use rowferry_tests::client::Client;
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::rig::Rig;
use rowferry_tests::until;

use crate::{numbered_table, position_kinds, rig_from, waits_for};

/// The flags that let a server hold commits.
pub(crate) fn with_synchronous_replicas(dialect: Dialect) -> &'static [&'static str] {
    match dialect {
        Mysql => &["--plugin-load-add=semisync_source.so", "--rpl-semi-sync-source-timeout=600000"],
        Mariadb => &[
            "--rpl-semi-sync-master-timeout=600000",
            "--rpl-semi-sync-master-wait-point=AFTER_SYNC",
        ],
        Postgres => &["--synchronous_standby_names=ghost", "--synchronous_commit=local"],
    }
}

/// Holds the commit of `sql` for a synchronous replica that does not exist, while `meanwhile` runs.
pub(crate) fn with_commit_held<T>(rig: &Rig, sql: &str, meanwhile: impl FnOnce() -> T) -> T {
    struct Release<'a>(&'a Rig, String);
    impl Drop for Release<'_> {
        fn drop(&mut self) {
            self.0.admin(&self.1);
        }
    }
    let switch = format!(
        "SET GLOBAL rpl_semi_sync_{}_enabled =",
        if rig.dialect == Mysql { "source" } else { "master" }
    );
    let held = rig.dialect.pick(
        "FROM information_schema.processlist WHERE state LIKE '%semi-sync ACK%'",
        "FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
    );
    let hold = rig.dialect.pick(format!("{switch} ON"), "SET synchronous_commit = on".into());
    let release =
        rig.dialect.pick(format!("{switch} OFF"), format!("SELECT pg_cancel_backend(pid) {held}"));
    std::thread::scope(|scope| {
        let _release = Release(rig, release);
        scope.spawn(|| rig.sql(&format!("{hold}; {sql}")));
        let mut root = Client::connect(rig.dialect, rig.source_port, None).unwrap();
        until("the commit to be held", || {
            root.value::<u8>(&format!("SELECT COUNT(*) {held}")) == 1
        });
        meanwhile()
    })
}

fn held_commits_arrive(dialect: Dialect) {
    for &(kind, flags) in position_kinds(dialect) {
        let source =
            Database::start(dialect, &[flags, with_synchronous_replicas(dialect)].concat());
        holding_commits(rig_from(&format!("held_{kind}"), &source));
    }
}

fn holding_commits(rig: Rig) {
    numbered_table(&rig, "early", 3);
    numbered_table(&rig, "late", 3);
    rig.configure("[[table]]\nfrom = 'early'");

    // Held while the pipeline first starts.
    let daemon = with_commit_held(&rig, "UPDATE early SET n = 50", || {
        let daemon = rig.spawn("run");
        until("the copy or its barrier", || {
            waits_for(&rig, "transaction") || rig.status()["tables"][0]["phase"] == "following"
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
    let create = rig.dialect.pick(
        "CREATE TABLE new (PRIMARY KEY (id)) AS SELECT * FROM late",
        "CREATE TABLE new AS SELECT * FROM late; ALTER TABLE new ADD PRIMARY KEY (id)",
    );
    let daemon = with_commit_held(&rig, create, || {
        let daemon = rig.spawn("run");
        // MariaDB's catalogue waits for the new table.
        until("a session to start", || {
            rig.dialect == Mariadb || daemon.log().contains("following")
        });
        daemon
    });
    assert_eq!(rig.assert_converges(), 9);

    // The commit of a prepared transaction, while a table is copied anew.
    if rig.dialect != Postgres {
        daemon.terminate();
        rig.sql("XA START 'x'; UPDATE late SET n = 70; XA END 'x'; XA PREPARE 'x'");
        rig.cql("DROP TABLE $.late");
        let _daemon = with_commit_held(&rig, "DO SLEEP(0.2); XA COMMIT 'x'", || {
            let daemon = rig.spawn("run");
            until("the copy or its barrier", || {
                waits_for(&rig, "transaction") || daemon.log().contains("copied")
            });
            daemon
        });
        assert_eq!(rig.assert_converges(), 9);
    }
}

fn a_transaction_that_is_open_when_a_table_is_added_is_not_lost(dialect: Dialect) {
    for &(kind, flags) in position_kinds(dialect) {
        let source =
            Database::start(dialect, &[flags, dialect.pick(&["--read-only"][..], &[])].concat());
        let rig = rig_from(&format!("open_{kind}"), &source);
        numbered_table(&rig, "first", 1);
        numbered_table(&rig, "t", 10);
        rig.configure("skip = ['t']");
        rig.catch_up();
        let mut open = rig.source();
        open.run("BEGIN; UPDATE t SET n = 99; DELETE FROM t WHERE id = 5");
        rig.configure("");
        let daemon = rig.spawn("run");
        if dialect == Postgres {
            // What it wrote before the table was published will never be in our log.
            until("the barrier", || {
                waits_for(&rig, "transaction")
                    && rig.source().value::<u8>("SELECT count(*) FROM pg_publication_tables") == 2
            });
            assert!(!daemon.log().contains("copied"));
        } else {
            assert_eq!(rig.assert_converges(), 11, "it does not block the copy");
        }
        open.run("UPDATE t SET note = NULL WHERE id = 6; COMMIT");
        assert_eq!(rig.assert_converges(), 10);
        rig.sql("DELETE FROM t WHERE id = 7");
        assert_eq!(rig.assert_converges(), 9);
    }
}

on_sources!(all: [held_commits_arrive a_transaction_that_is_open_when_a_table_is_added_is_not_lost]);
