//! What only a binlog has: purges, GTIDs, XA, and events that are damaged or unusual.

use std::io::{Seek, SeekFrom, Write};

use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::database::{Database, WITHOUT_GTIDS};
use rowferry_tests::rig::Rig;
use rowferry_tests::until;

use crate::{catch_up_since, numbered_table, position_kinds, recopy, rig_from, rig_on};

/// Removes all but the newest file. A dump thread holds its file until it notices we are gone.
pub(crate) fn purge_binlogs(rig: &Rig) {
    let mut source = rig.source();
    until("the purge", || {
        let files = source.rows::<1>("SHOW BINARY LOGS");
        source.run(&format!("PURGE BINARY LOGS TO '{}'", files[files.len() - 1][0]));
        files.len() == 1
    });
}

/// The server's first binlog file, to be tampered with.
struct BinlogFile {
    path: String,
    /// Each event's type, start and end.
    events: Vec<(String, u64, u64)>,
}

impl BinlogFile {
    fn of(rig: &Rig) -> Self {
        let mut source = rig.source();
        let event = |[_, start, kind, _, end]: [String; 5]| {
            (kind, start.parse().unwrap(), end.parse().unwrap())
        };
        let events = source.rows("SHOW BINLOG EVENTS").into_iter().map(event).collect();
        Self { path: source.value::<String>("SELECT @@log_bin_basename") + ".000001", events }
    }

    fn last(&self, kind: &str) -> (u64, u64) {
        self.events
            .iter()
            .rfind(|event| event.0.starts_with(kind))
            .map(|event| (event.1, event.2))
            .unwrap()
    }

    fn overwrite(&self, offset: u64, bytes: &[u8]) {
        let mut file = std::fs::File::options().write(true).open(&self.path).unwrap();
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes)).unwrap();
    }

    /// Changes an event, and its checksum to match.
    fn rewrite(&self, (start, end): (u64, u64), offset: u64, bytes: &[u8]) {
        self.overwrite(start + offset, bytes);
        let event = &std::fs::read(&self.path).unwrap()[start as usize..end as usize - 4];
        self.overwrite(end - 4, &crc32fast::hash(event).to_le_bytes());
    }
}

fn a_purged_binlog_halts(dialect: Dialect) {
    for &(kind, flags) in position_kinds(dialect) {
        let source = Database::start(dialect, flags);
        let rig = rig_from(&format!("purged_{kind}"), &source);
        numbered_table(&rig, "t", 3);
        rig.catch_up();
        rig.sql("DELETE FROM t WHERE id = 1; FLUSH BINARY LOGS");
        purge_binlogs(&rig);
        rig.rowferry("run").expect(65, &["purged before we had read it", "recopy"]);

        assert_eq!(recopy(&rig), 2);
    }
}

fn a_binlog_that_was_reset_and_has_grown_again_halts(dialect: Dialect) {
    let source = Database::start(dialect, if dialect == Mysql { WITHOUT_GTIDS } else { &[] });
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
    (1..20).for_each(|n| {
        session.fill("t", n * 50..n * 50 + 50, "n, n, 'more than the old file held'")
    });
    rig.rowferry("run").expect(65, &["binlog was reset"]);
}

fn a_corrupt_or_unknown_event_halts(dialect: Dialect) {
    let source = Database::start(dialect, &[]);
    let rig = rig_from("corrupt_event", &source);
    numbered_table(&rig, "t", 3);
    rig.catch_up();
    rig.sql("UPDATE t SET note = 'sound' WHERE id = 0");
    let file = BinlogFile::of(&rig);
    let update = file.last("Update_rows");
    file.overwrite(update.1 - 6, b"!");
    rig.rowferry("run").expect(65, &["fails its checksum"]);

    // Now a sound event, but of a type that neither server writes.
    file.rewrite(update, 4, &[28]);
    rig.rowferry("run").expect(65, &["an event of unknown type 28"]);
}

fn xa_applies_only_what_is_committed_through_restarts(dialect: Dialect) {
    const LARGE: &str = "UPDATE big SET note = REPEAT('y', 200)";
    for &(kind, flags) in position_kinds(dialect) {
        let source = Database::start(dialect, flags);
        let rig = rig_from(&format!("xa_{kind}"), &source);
        numbered_table(&rig, "t", 10);
        numbered_table(&rig, "big", 30_000);
        rig.sql("CREATE DATABASE other; CREATE TABLE other.t (v INT)");
        let prepare = |xid: &str, sql: &str| {
            rig.sql(&format!("XA START {xid}; {sql}; XA END {xid}; XA PREPARE {xid}"))
        };
        // Another connection can decide it only once the server has seen the first one go.
        let decide = |sql: &str| until(sql, || rig.source().try_run(sql).is_ok());

        // Prepared before the first start, two files back, under an id that was used before.
        prepare("'early'", "UPDATE t SET n = 40");
        decide("XA ROLLBACK 'early'");
        prepare("'early'", "DELETE FROM t WHERE id = 0");
        prepare("'foreign'", "INSERT INTO other.t VALUES (1)");
        rig.sql("FLUSH BINARY LOGS; FLUSH BINARY LOGS");
        let daemon = rig.spawn("run");
        assert_eq!(rig.assert_converges(), 30_010);
        decide("XA COMMIT 'early'");
        decide("XA COMMIT 'foreign'");
        assert_eq!(rig.assert_converges(), 30_009);

        // Decided while running: one is too large to keep, and one has a single phase.
        prepare("'a', 'branch', 7", "DELETE FROM t WHERE id = 1");
        prepare("'b'", "DELETE FROM t WHERE id = 2");
        prepare("'large'", LARGE);
        rig.sql("XA START 'c'; DELETE FROM t WHERE id = 3; XA END 'c'; XA COMMIT 'c' ONE PHASE");
        assert_eq!(rig.assert_converges(), 30_008);
        ["XA COMMIT 'a', 'branch', 7", "XA ROLLBACK 'b'", "XA COMMIT 'large'"]
            .into_iter()
            .for_each(decide);
        assert_eq!(rig.assert_converges(), 30_007);

        // Decided after a restart.
        prepare(
            "'kept'",
            "UPDATE t SET id = 50 WHERE id = 4; SAVEPOINT s; DELETE FROM t WHERE id = 5; ROLLBACK TO s",
        );
        prepare("'undone'", "DELETE FROM t WHERE id = 6");
        rig.wait();
        daemon.kill();
        rig.catch_up();
        ["XA COMMIT 'kept'", "XA ROLLBACK 'undone'"].into_iter().for_each(decide);
        rig.catch_up();
        assert_eq!(rig.reader().assert_all_equal(), 30_007);

        // With its rows purged, only a transaction that is known to be another database's passes.
        prepare("'foreign'", "INSERT INTO other.t VALUES (2)");
        prepare("'lost'", "DELETE FROM t WHERE id = 7");
        rig.sql("FLUSH BINARY LOGS; DELETE FROM t WHERE id = 8");
        rig.catch_up();
        purge_binlogs(&rig);
        decide("XA COMMIT 'foreign'");
        rig.catch_up();
        decide("XA COMMIT 'lost'");
        assert_eq!(catch_up_since(&rig, "an XA transaction whose rows are purged"), 30_005);
    }
}

fn a_rollback_in_the_log_undoes_its_rows_at_any_size(dialect: Dialect) {
    let source = Database::start(
        dialect,
        &["--loose-gtid-mode=OFF", "--loose-enforce-gtid-consistency=OFF"],
    );
    let rig = rig_from("logged_rollback", &source);
    numbered_table(&rig, "t", 30_000);
    rig.sql("CREATE DATABASE other; CREATE TABLE other.stuck (v INT) ENGINE = MyISAM; CREATE TABLE other.sound (v INT)");
    let _daemon = rig.spawn("run");
    rig.wait();
    // The server logs what it undoes once the transaction has changed a table that cannot roll back.
    let stuck = "INSERT INTO other.stuck VALUES (1)";
    let [first, second, third, fourth] =
        [1, 2, 4, 7].map(|id| format!("UPDATE t SET n = n + 1 WHERE id = {id}"));
    for undone in ["DELETE FROM t WHERE id < 10", "UPDATE t SET note = REPEAT('z', 200)"] {
        rig.sql(&format!(
            "BEGIN; {first}; SAVEPOINT outer_one; {second}; SAVEPOINT `Inner`; {stuck}; {undone}; ROLLBACK TO `inner`;
             {third}; SAVEPOINT last_one; {fourth}; ROLLBACK TO last_one; COMMIT;
             BEGIN; SAVEPOINT first_one; {undone}; {stuck}; ROLLBACK TO first_one; {first}; COMMIT;
             BEGIN; {undone}; {stuck}; CREATE TEMPORARY TABLE scratch (v INT); ROLLBACK"
        ));
        assert_eq!(rig.assert_converges(), 30_000);
    }
    if dialect == Mysql {
        // It does so only for statements, which would halt us if they counted.
        rig.sql(&format!(
        "USE other; SET binlog_format = STATEMENT; BEGIN; INSERT INTO sound VALUES (1); SAVEPOINT s;
             DELETE FROM {}.t; {stuck}; ROLLBACK TO s; COMMIT",
        rig.name
    ));
    }
    assert_eq!(rig.assert_converges(), 30_000);
    let events = rig.source().rows::<6>("SHOW BINLOG EVENTS");
    assert!(
        events.iter().any(|event| event[5].starts_with("ROLLBACK TO")),
        "the server logged no rollback"
    );
}

fn a_managed_service_s_heartbeats_and_short_retention_do_no_harm(dialect: Dialect) {
    let source = Database::start(
        dialect,
        &["--performance-schema=OFF", "--binlog-expire-logs-seconds=7200"],
    );
    let rig = rig_from("managed", &source);
    numbered_table(&rig, "t", 3);
    rig.rowferry("check").expect(0, &["keeps its binlog for 7200 s"]);
    let daemon = rig.spawn("run");
    rig.wait();
    source.root().run(
        "CREATE TABLE mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT); SET binlog_format = STATEMENT;
         INSERT INTO mysql.rds_heartbeat2 VALUES (1, 1) ON DUPLICATE KEY UPDATE value = 2;
         USE mysql; DELETE FROM rds_heartbeat2; FLUSH BINARY LOGS",
    );
    rig.sql("DELETE FROM t WHERE id = 1");
    assert_eq!(rig.assert_converges(), 2);
    assert!(!daemon.log().contains("comparing"), "{}", daemon.log());
}

#[test]
fn mysql_gtid_holes_and_tags_and_foreign_xa_skip_nothing() {
    let source = Database::start(Mysql, &[]);
    let rig = rig_from("odd_gtids", &source);
    numbered_table(&rig, "t", 1);
    let mut session = rig.source();
    let has_tags = !session.value::<String>("SELECT VERSION()").starts_with("8.0");
    let tag = if has_tags { "blue:" } else { "" };
    let mut insert_as = |gtid: &str, id: u32| {
        session.run(&format!(
            "SET gtid_next = 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa:{gtid}';
             INSERT INTO t (id) VALUES ({id}); SET gtid_next = AUTOMATIC"
        ));
    };
    insert_as("9", 1);
    insert_as(&format!("{tag}20"), 2);
    rig.catch_up();
    rig.sql(
        "CREATE DATABASE other; CREATE TABLE other.t (v INT); CREATE TABLE _t_gho (v INT);
         XA START 'x'; INSERT INTO other.t VALUES (1); INSERT INTO _t_gho VALUES (1);
         XA END 'x'; XA PREPARE 'x'",
    );
    insert_as("3", 3);
    insert_as(&format!("{tag}15"), 4);
    rig.catch_up();
    rig.sql("XA COMMIT 'x'");
    insert_as("5", 5);
    rig.catch_up();
    assert_eq!(rig.reader().assert_equal("t", "t"), 6);
}

#[test]
fn mysql_positions_wrap_in_a_file_past_four_gibibytes() {
    let source = Database::start(Mysql, &[WITHOUT_GTIDS[0], "--sync-binlog=0"]);
    let rig = rig_from("huge_binlog", &source);
    numbered_table(&rig, "t", 3);
    rig.sql("CREATE DATABASE other; CREATE TABLE other.drain (v LONGBLOB) ENGINE = BLACKHOLE");
    rig.catch_up();
    // One transaction is never split among files.
    let filler = "INSERT INTO other.drain VALUES (REPEAT('x', 60000000));".repeat(73);
    rig.sql(&format!(
        "BEGIN; DELETE FROM t WHERE id = 0; {filler} DELETE FROM t WHERE id = 1; COMMIT"
    ));
    let [_, size] = rig.source().rows("SHOW BINARY LOGS").remove(0);
    assert!(size.parse::<u64>().unwrap() > 4 << 30, "the file has only {size} bytes");
    rig.catch_up();
    rig.sql("INSERT INTO t (id) VALUES (7)");
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 2);
}

#[test]
fn mysql_vectors_are_blobs_where_the_server_has_them() {
    let rig = rig_on("vectors", Mysql);
    let (kind, value) = match rig.source().version() {
        [(9..), _] => ("VECTOR(3)", "STRING_TO_VECTOR('[1.5, 0, -2]')"),
        _ => ("VARBINARY(12)", "0x0000C03F00000000000000C0"),
    };
    rig.sql(&format!("CREATE TABLE t (id INT PRIMARY KEY, v {kind}, s TEXT CHARSET latin1); INSERT INTO t VALUES (1, {value}, 'é')"));
    rig.catch_up();
    rig.sql(&format!("INSERT INTO t VALUES (2, {value}, 'ü')"));
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 2);
}

#[test]
fn mariadb_domains_interleave_and_must_each_rise() {
    let source = Database::start(Mariadb, &[]);
    let rig = rig_from("domains", &source);
    numbered_table(&rig, "t", 1);
    let insert = |settings: &str, id: u32| {
        rig.sql(&format!("SET {settings}; INSERT INTO t (id) VALUES ({id})"))
    };
    insert("gtid_domain_id = 5, gtid_seq_no = 100", 1);
    rig.catch_up();
    insert("gtid_domain_id = 7", 2);
    insert("gtid_domain_id = 5, gtid_seq_no = 900, server_id = 9", 3);
    insert("gtid_domain_id = 0", 4);
    rig.catch_up().expect(0, &["5-9-900,7-1-1"]);
    assert_eq!(rig.reader().assert_all_equal(), 5);
    insert("gtid_domain_id = 5, gtid_seq_no = 200", 5);
    insert("gtid_domain_id = 5, gtid_seq_no = 901", 6);
    rig.rowferry("run").expect(65, &["GTID 5-1-200 is out of order", "gtid_domain_id"]);
}

#[test]
fn mariadb_events_with_no_position_as_from_11_4_are_read() {
    let source = Database::start(Mariadb, &[]);
    let rig = rig_from("zero_positions", &source);
    numbered_table(&rig, "t", 3);
    rig.catch_up();
    rig.sql("XA START 'x'; UPDATE t SET n = 8; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'; DELETE FROM t WHERE id = 1");
    let file = BinlogFile::of(&rig);
    for kind in ["Annotate_rows", "Table_map", "Update_rows", "Delete_rows"] {
        file.rewrite(file.last(kind), 13, &[0; 4]);
    }
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 2);
}

on_sources! {
    all: []
    binlog: [
        a_purged_binlog_halts
        a_binlog_that_was_reset_and_has_grown_again_halts
        a_corrupt_or_unknown_event_halts
        xa_applies_only_what_is_committed_through_restarts
        a_rollback_in_the_log_undoes_its_rows_at_any_size
        a_managed_service_s_heartbeats_and_short_retention_do_no_harm
    ]
}
