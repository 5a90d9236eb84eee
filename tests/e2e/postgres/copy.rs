//! Copies that the server's statistics and maintenance must not disturb.

use rowferry_tests::rig::Rig;
use rowferry_tests::{eventually, until};

use super::rig;
use crate::{numbered_table, slow_copy};

fn until_copied_more_than(rig: &Rig, rows: u64) -> u64 {
    eventually("more splits", || {
        rig.status()["tables"][0]["rows_copied"].as_u64().filter(|&now| now > rows)
    })
}

#[test]
fn stale_statistics_and_rows_that_move_on_disk_lose_nothing() {
    let rig = rig("stale_statistics");
    numbered_table(&rig, "t", 1);
    rig.sql("ALTER TABLE t SET (autovacuum_enabled = off); ANALYZE t");
    rig.source().fill("t", 1..50_000, "n, n, repeat('x', 200)");
    rig.rowferry("check").expect(0, &["about 1 rows"]);
    rig.configure(&(slow_copy(4000) + "workers = 1"));
    // Each rewrite moves rows that are not yet read into pages that are: once stopped, once running.
    let daemon = rig.spawn("run");
    until_copied_more_than(&rig, 0);
    daemon.terminate();
    rig.sql("DELETE FROM t WHERE id < 1000");
    rig.sql("VACUUM FULL t");
    let copied = until_copied_more_than(&rig, 0);
    let daemon = rig.spawn("run");
    until_copied_more_than(&rig, copied);
    rig.sql("DELETE FROM t WHERE id < 2000");
    rig.sql("VACUUM FULL t");
    until("the copy to start over", || daemon.log().contains("was rewritten or changed"));

    // So do updates, once there is room there.
    rig.sql("DELETE FROM t WHERE id < 4000");
    rig.sql("VACUUM t");
    rig.sql("UPDATE t SET n = NULL WHERE id >= 49000; UPDATE t SET id = 0 WHERE id = 48000");
    assert_eq!(rig.assert_converges(), 46_000);
}

#[test]
fn a_partition_or_namesake_that_is_there_for_a_moment_leaves_no_rows() {
    let rig = rig("passing_rows");
    rig.sql(
        "CREATE TABLE t (id int PRIMARY KEY, note text) PARTITION BY RANGE (id); CREATE TABLE _t_new (LIKE t INCLUDING ALL);
         CREATE TABLE p PARTITION OF t FOR VALUES FROM (0) TO (1000000)",
    );
    rig.source().fill("t", 0..30_000, "n, repeat('x', 200)");
    rig.source().fill("_t_new", 1_000_000..1_030_000, "n, repeat('y', 200)");
    rig.configure(&(slow_copy(2000) + "workers = 1"));
    rig.set_first("schema_changes = 'halt'");
    for (change, undoing) in [
        ("ALTER TABLE t ATTACH PARTITION _t_new DEFAULT", "ALTER TABLE t DETACH PARTITION _t_new"),
        (
            "ALTER TABLE t RENAME TO _t_old; ALTER TABLE _t_new RENAME TO t",
            "ALTER TABLE t RENAME TO _t_new; ALTER TABLE _t_old RENAME TO t",
        ),
    ] {
        let copied = rig.status()["tables"][0]["rows_copied"].as_u64().unwrap_or(0);
        let daemon = rig.spawn("run");
        until_copied_more_than(&rig, copied);
        rig.sql(change);
        daemon.finish().expect(65, &["schema_changes"]);
        rig.sql(undoing);
    }
    rig.catch_up();
    assert_eq!(rig.reader().assert_equal("t", "t"), 30_000);
}

#[test]
fn a_second_target_does_not_take_old_values_of_a_column_that_nothing_watched() {
    let rig = rig("late_column");
    let first = "[[table]]\nfrom = 't'\ncolumns = ['id', 'note']\n";
    numbered_table(&rig, "t", 3);
    rig.configure(first);
    rig.catch_up();
    rig.sql("UPDATE t SET n = 1");
    rig.sql("ALTER TABLE t ALTER n TYPE int USING n * 100");
    rig.configure(&format!("{first}[[table]]\nfrom = 't'\nto = 'whole'"));
    let _daemon = rig.spawn("run");
    rig.wait();
    rig.sql("UPDATE t SET n = NULL WHERE id = 0");
    rig.wait();
    assert_eq!(rig.reader().assert_equal("t", "whole"), 3);
}

#[test]
fn a_database_in_any_encoding_arrives_as_unicode_or_as_its_bytes() {
    for (encoding, stored) in [("LATIN1", "e9"), ("EUC_JP", "a4a2"), ("SQL_ASCII", "c3a9")] {
        let rig = rig(&format!("encoding_{}", encoding.to_lowercase()));
        let (name, mut root) =
            (&rig.name, rowferry_tests::database::Database::shared(rig.dialect).root());
        root.run(&format!("DROP DATABASE {name}"));
        root.run(&format!(
            "CREATE DATABASE {name} OWNER {name}_app ENCODING {encoding} TEMPLATE template0"
        ));
        let text = |hex: &str| format!("convert_from('\\x{hex}', '{encoding}')");
        rig.sql(&format!(
            "CREATE TABLE t (k text PRIMARY KEY, v text); INSERT INTO t VALUES ({0}, {0})",
            text(stored)
        ));
        rig.catch_up();
        rig.sql("UPDATE t SET k = k || 'x'");
        rig.catch_up();
        assert_eq!(rig.reader().assert_all_equal(), 1);
        if encoding == "SQL_ASCII" {
            rig.sql(&format!("UPDATE t SET v = {}", text("ff")));
            rig.rowferry("run")
                .expect(65, &["text that is not UTF-8", "types = { \"v\" = \"blob\" }"]);
            rig.configure("[[table]]\nfrom = 't'\ntypes = { v = 'blob' }");
            rig.sql("CREATE VIEW expected_t AS SELECT k, convert_to(v, 'SQL_ASCII') AS v FROM t");
            assert_eq!(crate::copy_afresh(&rig), 1);
        }
    }
}
