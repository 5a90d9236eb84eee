//! `on_bad_row = "park"`.

use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::http::metric;
use rowferry_tests::process::free_port;
use rowferry_tests::target::Target;

use crate::{rig, rig_to};

fn a_bad_row_is_recorded_and_hidden_until_it_is_mended<T: Target>(dialect: Dialect) {
    let (rig, port) = (rig_to::<T>("parking", &Database::shared(dialect)), free_port());
    rig.sql(
        "CREATE TABLE t (code VARCHAR(9) PRIMARY KEY, v INT, big TEXT); INSERT INTO t VALUES ('a', 1, NULL), ('b', 200, NULL), ('', 1, NULL);
         CREATE VIEW expected_t AS SELECT * FROM t WHERE v < 128 AND code <> ''",
    );
    // PostgreSQL does not log it again when the row is mended.
    rig.sql(dialect.pick("DO 0", "ALTER TABLE t ALTER big SET STORAGE EXTERNAL"));
    rig.sql("UPDATE t SET big = REPEAT('x', 9000)");
    rig.configure(&format!(
        "[metrics]\nlisten = '127.0.0.1:{port}'\n[[table]]\nfrom = 't'\ntypes = {{ v = 'tinyint' }}"
    ));
    rig.set_first("on_bad_row = 'park'");
    let daemon = rig.spawn("run");
    assert_eq!(rig.assert_converges(), 1);
    rig.sql("UPDATE t SET v = 300 WHERE code = 'a'");
    assert_eq!(rig.assert_converges(), 0);
    assert_eq!(metric(port, "rowferry_parked_rows"), Some(3.0));
    rig.rowferry("verify").expect(1, &["3 bad_row"]);
    daemon.terminate();
    rig.rowferry("parked --retry")
        .expect(1, &["key (code = \"a\"): column v", "key (code = \"\")", "3 parked"]);
    assert_eq!(rig.status()["tables"][0]["parked_rows"], 3);

    let _daemon = rig.spawn("run");
    rig.sql("UPDATE t SET v = 2 WHERE code = 'a'; DELETE FROM t WHERE code = 'b'; UPDATE t SET code = 'c' WHERE code = ''");
    assert_eq!(rig.assert_converges(), 2);
    rig.rowferry("parked --retry").expect(0, &["0 parked"]);
}

#[test]
fn a_retry_finds_what_the_log_did_not_show_even_for_a_key_that_is_no_date() {
    let rig = rig("parked_retry");
    rig.sql("SET sql_mode = ''; CREATE TABLE t (day DATE PRIMARY KEY, v DATE); INSERT INTO t VALUES ('2019-00-07', NULL), ('2020-01-01', '2020-00-00')");
    rig.set_first("on_bad_row = 'park'");
    rig.catch_up();
    rig.rowferry("parked --json")
        .expect(0, &["2019-00-07", "column v: Cassandra cannot hold an impossible date"]);
    rig.sql("SET sql_log_bin = 0, sql_mode = ''; UPDATE t SET v = NULL; UPDATE t SET day = '2019-01-07' WHERE day < '2020-01-01'");
    rig.rowferry("parked --retry").expect(0, &["0 parked"]);
    assert_eq!(rig.reader().assert_all_equal(), 2);
}

on_pairs!(a_bad_row_is_recorded_and_hidden_until_it_is_mended);
