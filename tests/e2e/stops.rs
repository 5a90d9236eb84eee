//! What must stop the daemon, with a message that says why.

use std::io::{Seek, SeekFrom, Write};

use rowferry_tests::mysql::{Mysql, WITHOUT_GTIDS};
use rowferry_tests::rig::Rig;
use rowferry_tests::until;
use rustix::process::Signal;

use crate::{numbered_table, rig, rig_from};

/// Removes all but the newest file. A dump thread holds its file until it notices we are gone.
pub(crate) fn purge_binlogs(rig: &Rig) {
    let mut source = rig.source();
    until("the purge", || {
        let files: Vec<(String, u64, String)> = source.rows("SHOW BINARY LOGS");
        source.run(&format!("PURGE BINARY LOGS TO '{}'", files[files.len() - 1].0));
        files.len() == 1
    });
}

#[test]
fn a_purged_binlog() {
    for (name, flags) in [("purged_gtid", &[][..]), ("purged_file", WITHOUT_GTIDS)] {
        let source = Mysql::start(flags);
        let rig = rig_from(name, &source);
        numbered_table(&rig, "t", 3);
        rig.catch_up();
        rig.sql("DELETE FROM t WHERE id = 1; FLUSH BINARY LOGS");
        purge_binlogs(&rig);
        rig.rowferry("run").expect(65, &["purged before we had read it", "recopy"]);

        std::fs::remove_dir_all(rig.path("state")).unwrap();
        rig.cql("DROP TABLE $.t");
        rig.catch_up();
        assert_eq!(rig.reader().assert_all_equal(), 2);
    }
}

#[test]
fn another_server_at_the_same_address() {
    for (name, flags) in [("swapped_gtid", &[][..]), ("swapped_file", WITHOUT_GTIDS)] {
        let mut original = Mysql::start(flags);
        let rig = rig_from(name, &original);
        numbered_table(&rig, "t", 3);
        let daemon = rig.spawn("run");
        rig.wait();
        daemon.signal(Signal::STOP);
        original.server.stop("KILL");
        let impostor = Mysql::start_on(original.port, flags);
        rig.create_database(&impostor);
        numbered_table(&rig, "t", 50);
        daemon.signal(Signal::CONT);
        daemon.finish().expect(65, &["the source is another server"]);
        assert_eq!(rig.target.rows::<(i64,)>(&format!("SELECT COUNT(*) FROM {name}.t")), [(3,)]);
    }
}

#[test]
fn a_binlog_that_was_reset_and_has_grown_again() {
    let source = Mysql::start(WITHOUT_GTIDS);
    let rig = rig_from("reset_binlog", &source);
    numbered_table(&rig, "t", 3);
    let daemon = rig.spawn("run");
    rig.sql("DO SLEEP(1); DELETE FROM t WHERE id = 0");
    rig.wait();
    daemon.terminate();
    let mut session = rig.source();
    session
        .try_run("RESET BINARY LOGS AND GTIDS")
        .or_else(|_| session.try_run("RESET MASTER"))
        .unwrap();
    session.fill("t", 10..1000, "n, n, 'more than the old file held'");
    rig.rowferry("run").expect(65, &["the binlog was reset"]);
}

#[test]
fn a_corrupt_or_unknown_event() {
    let mut source = Mysql::start(&[]);
    let rig = rig_from("corrupt_event", &source);
    numbered_table(&rig, "t", 3);
    rig.catch_up();
    rig.sql("UPDATE t SET note = 'sound' WHERE id = 0");
    let mut session = rig.source();
    let file = session.value::<String>("SELECT @@log_bin_basename") + ".000001";
    let events: Vec<(String, u64, String, u32, u64, String)> = session.rows("SHOW BINLOG EVENTS");
    let (_, start, _, _, end, _) =
        events.into_iter().rfind(|event| event.2 == "Update_rows").unwrap();
    let overwrite = |offset: u64, bytes: &[u8]| {
        let mut binlog = std::fs::File::options().write(true).open(&file).unwrap();
        binlog.seek(SeekFrom::Start(offset)).and_then(|_| binlog.write_all(bytes)).unwrap();
    };
    overwrite(end - 6, b"!");
    rig.rowferry("run").expect(65, &["fails its checksum"]);

    // Now a sound event, but of a type that no MySQL writes.
    overwrite(start + 4, &[28]);
    let event = &std::fs::read(&file).unwrap()[start as usize..end as usize - 4];
    overwrite(end - 4, &crc32fast::hash(event).to_le_bytes());
    rig.rowferry("run").expect(65, &["an event of unknown type 28"]);
    source.server.stop("KILL");
}

#[test]
fn xa_on_our_tables() {
    let source = Mysql::start(WITHOUT_GTIDS);
    let rig = rig_from("halt_xa", &source);
    numbered_table(&rig, "t", 3);
    rig.catch_up();
    rig.sql("XA START 'x'; DELETE FROM t WHERE id = 0; XA END 'x'; XA PREPARE 'x'");
    rig.rowferry("run").expect(65, &["table halt_xa.t: the binlog holds an XA transaction"]);
    assert_eq!(rig.reader().assert_all_equal(), 3, "an undecided delete is not applied");

    // Prepared before the copy, and so in neither the copy nor the log that follows it.
    rig.cql("DROP TABLE $.t");
    rig.catch_up();
    rig.sql("XA COMMIT 'x'");
    rig.rowferry("run")
        .expect(65, &["table halt_xa.t: the binlog holds the commit of an XA transaction"]);
}

#[test]
fn a_second_daemon() {
    let rig = rig("second_daemon");
    numbered_table(&rig, "t", 3);
    let _first = rig.spawn("run");
    rig.wait();
    rig.rowferry("run").expect(65, &["another rowferry is already running on"]);
    rig.rowferry("run --state-dir elsewhere")
        .expect(65, &["another rowferry is already running the pipeline"]);
    rig.sql("DELETE FROM t WHERE id = 1");
    assert_eq!(rig.assert_converges(), 2);
}

#[test]
fn a_paused_daemon_that_was_replaced() {
    let rig = rig("paused_daemon");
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

#[test]
fn a_table_changed_or_dropped_while_stopped() {
    let rig = rig("changed_stopped");
    numbered_table(&rig, "a", 2);
    numbered_table(&rig, "b", 2);
    rig.catch_up();
    rig.sql("INSERT INTO a VALUES (5, 5, 'x'); ALTER TABLE a DROP n, ADD c INT; DROP TABLE b");
    let problems =
        ["no longer matches its copy a: column c", "table changed_stopped.b was dropped"];
    rig.rowferry("run").expect(65, &problems);
    rig.rowferry("wait --timeout 1s").expect(65, &problems);

    rig.cql("DROP TABLE $.a");
    rig.configure("skip = ['b']");
    rig.catch_up().expect(0, &["b is no longer replicated"]);
    assert_eq!(rig.reader().assert_equal("a", "a"), 3);
    assert_eq!(rig.target.tables(&rig.name), ["a", "b"]);
}

#[test]
fn a_second_target_shares_the_halt_of_the_first() {
    let rig = rig("sibling_halt");
    numbered_table(&rig, "t", 2);
    rig.catch_up();
    rig.sql("INSERT INTO t (id) VALUES (7); TRUNCATE t");
    rig.configure("[[table]]\nfrom = 't'\n[[table]]\nfrom = 't'\nto = 't2'");
    rig.rowferry("run").expect(65, &["TRUNCATE", "each one, if its source feeds several"]);
    rig.cql("DROP TABLE $.t");
    rig.rowferry("run --until-caught-up").expect(65, &["TRUNCATE"]);
}

#[test]
fn a_replica_that_holds_the_checkpoint_but_not_what_a_copy_saw() {
    let (primary, behind) = (Mysql::start(&[]), Mysql::start(&[]));
    let mut rig = rig_from("copy_ahead", &primary);
    numbered_table(&rig, "a", 1);
    numbered_table(&rig, "b", 1);
    rig.configure("skip = ['b']");
    rig.catch_up();
    behind.replicate(&primary);
    // The checkpoint stays at this halt, while b's record is made further on.
    rig.sql("TRUNCATE a; DELETE FROM b");
    rig.configure("");
    rig.rowferry("run").expect(65, &["TRUNCATE"]);
    rig.source_port = behind.port;
    rig.configure("");
    rig.rowferry("run").expect(65, &["the source lacks transactions that the copy into b saw"]);
}
