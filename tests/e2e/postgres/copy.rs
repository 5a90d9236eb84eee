//! Copies that the server's statistics and maintenance must not disturb.

use rowferry_tests::until;

use super::rig;
use crate::numbered_table;

#[test]
fn stale_statistics_vacuum_full_and_key_changes_lose_no_row() {
    let rig = rig("stale_statistics");
    numbered_table(&rig, "t", 1);
    rig.sql("ALTER TABLE t SET (autovacuum_enabled = off); ANALYZE t");
    rig.source().fill("t", 1..150_000, "n, n, repeat('x', 200)");
    rig.rowferry("check").expect(0, &["about 1 rows"]);
    let daemon = rig.spawn("run");
    until("the first split", || rig.status()["tables"][0]["rows_copied"].as_u64() > Some(0));
    daemon.signal(rustix::process::Signal::STOP);
    // Rows move into the part that is copied, and all of them move on disk.
    rig.sql("UPDATE t SET id = -id WHERE id > 149000; DELETE FROM t WHERE id % 10 = 0");
    daemon.signal(rustix::process::Signal::CONT);
    rig.sql("VACUUM FULL t");
    assert_eq!(rig.status()["tables"][0]["phase"], "copying");
    assert_eq!(rig.assert_converges(), 135_000);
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
