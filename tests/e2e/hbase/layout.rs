//! The rows and cells that rowferry leaves in HBase.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rowferry_tests::hbase::{Hbase, from_hex};
use rowferry_tests::sqoop;
use rowferry_tests::target::Cluster;

use super::{KEEPS_DELETES, configure, rig};
use crate::numbered_table;

#[test]
fn the_default_layout_equals_that_of_the_real_sqoop() {
    let rig = rig("like_sqoop");
    rig.sql(
        "SET time_zone = '+00:00';
         CREATE TABLE t (id INT, part VARCHAR(9), flag TINYINT(1), one BIT(1), small SMALLINT, wide INT UNSIGNED,
           big BIGINT, price DECIMAL(30, 10), f FLOAT, d DOUBLE, born YEAR, day DATE, clock TIME, seen DATETIME(6),
           stamp TIMESTAMP NULL, words TEXT, raw VARBINARY(9), choice ENUM('a', 'b'), PRIMARY KEY (id, part)) CHARSET utf8mb4;
         INSERT INTO t VALUES
           (1, 'a_b\\\\', 1, 1, -5, 4294967295, -9223372036854775808, 12.5, 1.5, 1e7, 2010, '2010-05-01', '13:05:09',
            '2010-05-01 13:05:09', '2010-05-01 00:00:00', 'é,\\n😀', 0xDEAD00, 'b'),
           (2, '', 0, 0, 0, 0, 0, 0.0000000001, 1e-4, 0.001, 1901, '9999-12-31', '00:00:00',
            '1969-12-31 23:59:59.00012', NULL, '', '', NULL),
           (-3, 'c', NULL, NULL, NULL, NULL, NULL, -1e19, 1e10, -1.2345e-300, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
    );
    rig.catch_up();
    let flags = ["--hbase-row-key", "id,part", "-m", "1"];
    rig.hbase("create $:sqooped cf");
    sqoop::import(&rig, &Hbase::shared(), "t", "sqooped", &flags).finish().expect(0, &[]);
    assert_eq!(rig.printed("t", "cf"), rig.printed("sqooped", "cf"));
    assert_eq!(rig.printed("t", "cf").len(), 3);
}

#[test]
fn what_sqoop_would_lose_is_kept() {
    let rig = rig("unlike_sqoop");
    rig.sql(
        "CREATE TABLE t (a VARCHAR(9), b VARCHAR(9), flag TINYINT(1), span TIME(3), big BIGINT UNSIGNED, raw BLOB, PRIMARY KEY (a, b));
         INSERT INTO t VALUES ('x_y', 'z', 2, '-100:00:00.25', 18446744073709551615, 0x00FF), ('x', 'y_z', NULL, NULL, NULL, NULL)",
    );
    rig.catch_up();
    assert_eq!(
        rig.printed("t", "cf"),
        [r"x\_y_z big=18446744073709551615 flag=2 raw=00 ff span=-100:00:00.25", "x_y_z ="]
    );
    rig.sql("UPDATE t SET flag = 1");
    configure(
        &rig,
        "",
        "[[table]]\nfrom = 't'\nto = 'n'\ncolumns = ['a', 'b', 'flag']\ntypes = { flag = 'tinyint' }",
    );
    rig.catch_up();
    assert_eq!(rig.printed("n", "cf"), [r"x\_y_z flag=1", "x_y_z flag=1"]);
}

#[test]
fn the_bytes_encoding_is_that_of_javas_bytes_class() {
    let columns = [
        ("BIT(1)", "1", "boolean true"),
        ("TINYINT(1)", "1", "int 1"),
        ("SMALLINT UNSIGNED", "65535", "int 65535"),
        ("INT", "-2", "int -2"),
        ("INT UNSIGNED", "4294967295", "long 4294967295"),
        ("BIGINT", "-3", "long -3"),
        ("BIGINT UNSIGNED", "18446744073709551615", "decimal 18446744073709551615"),
        ("DECIMAL(60, 2)", "-128.00", "decimal -128.00"),
        ("FLOAT", "0.1", "float 0.1"),
        ("DOUBLE", "-1e300", "double -1e300"),
        ("TEXT", "'é😀'", "string é😀"),
        ("BLOB", "'raw'", "string raw"),
        ("DATE", "'1969-12-31'", "long -86400000"),
        ("DATETIME(3)", "'1970-01-01 00:00:01.5'", "long 1500"),
        ("DATETIME(6)", "'1969-12-31 23:59:59.999999'", "long -1,int 999000"),
        ("TIME(1)", "'-00:00:01.5'", "long -1500000"),
    ];
    let rig = rig("java_bytes");
    let java = |calls: &str| -> Vec<u8> {
        calls
            .split(',')
            .flat_map(|call| from_hex(&rig.hbase(&format!("to_bytes {call}"))[0]))
            .collect()
    };
    let declared: String =
        columns.iter().enumerate().map(|(at, c)| format!(", c{at:02} {}", c.0)).collect();
    let values: String = columns.iter().map(|column| format!(", {}", column.1)).collect();
    rig.sql(&format!(
        "CREATE TABLE t (id BIGINT, part TEXT{declared}, PRIMARY KEY (id, part(5))) CHARSET utf8mb4; INSERT INTO t VALUES (1, 'p'{values})"
    ));
    configure(&rig, "encoding = 'bytes'", "");
    let cells =
        columns.iter().enumerate().map(|(at, c)| (format!("c{at:02}").into_bytes(), java(c.2)));
    let (cells, table): (Vec<_>, _) = (cells.collect(), format!("{}:t", rig.name));
    rig.catch_up();
    assert_eq!(rig.target.rows(&table, "cf"), [(java("long 1,string p"), cells.clone())]);
    rig.sql("UPDATE t SET id = 2");
    rig.catch_up();
    assert_eq!(rig.target.rows(&table, "cf"), [(java("long 2,string p"), cells)]);

    configure(&rig, "", "");
    rig.rowferry("run").expect(65, &["was written with encoding = bytes", "undo that change"]);
}

#[test]
fn salt_spreads_rising_keys_over_a_region_for_each_bucket() {
    let rig = rig("salted");
    numbered_table(&rig, "t", 40);
    configure(&rig, "salt_buckets = 3", "[[table]]\nfrom = 't'\nsalt_buckets = 5\nfamily = 'd'");
    rig.catch_up();
    rig.sql("DELETE FROM t WHERE id < 10");
    rig.catch_up();
    assert_eq!(rig.hbase("regions $:t"), ["", "01", "02", "03", "04"]);
    let salted = |id: u8| {
        let hex: String = id.to_string().bytes().map(|byte| format!("{byte:02x}")).collect();
        let salt: u8 = rig.hbase(&format!("salt {hex} 5"))[0].parse().unwrap();
        [&[salt], id.to_string().as_bytes()].concat()
    };
    let keys = rig.target.rows(&format!("{}:t", rig.name), "d").into_iter().map(|row| row.0);
    assert_eq!(BTreeSet::from_iter(keys), (10..40).map(salted).collect());
}

#[test]
fn only_a_value_set_to_null_leaves_a_delete_marker() {
    let rig = rig("delete_markers");
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, c INT, d INT)");
    rig.source().fill("t", 0..50_000, "n, n, IF(n = 5, 1, NULL), NULL, NULL");
    let _daemon = rig.spawn("run");
    rig.wait();
    rig.source().fill("t", 50_000..100_000, "n, n, NULL, NULL, NULL");
    rig.sql("UPDATE t SET a = -a WHERE id < 100");
    rig.wait();
    rig.sql("UPDATE t SET b = NULL");
    assert_eq!(rig.assert_converges(), 100_000);
    let markers: Vec<_> =
        rig.hbase("cells $:t").into_iter().filter(|cell| !cell.starts_with("Put")).collect();
    assert!(
        matches!(&markers[..], [only] if only.starts_with("DeleteColumn 5 cf:b ")),
        "{markers:?}"
    );
}

#[test]
fn no_old_version_and_no_late_put_shows_after_a_major_compaction() {
    let rig = rig("versions");
    rig.hbase("create_namespace $");
    rig.hbase(&format!("create $:kept cf VERSIONS=3 {KEEPS_DELETES}"));
    rig.sql("CREATE TABLE kept (id INT PRIMARY KEY, a INT, b INT); CREATE TABLE made LIKE kept");
    let _daemon = rig.spawn("run");
    let changes = [
        "INSERT INTO $ VALUES (1, 1, 1), (2, 2, 2)",
        "UPDATE $ SET a = 7",
        "UPDATE $ SET a = NULL",
        "DELETE FROM $ WHERE id = 2",
    ];
    for change in changes {
        ["kept", "made"].iter().for_each(|table| rig.sql(&change.replace('$', table)));
        rig.wait();
    }
    for table in ["kept", "made"] {
        rig.hbase(&format!("compact $:{table}"));
        // As a write that was abandoned long ago would land.
        rig.hbase(&format!("put $:{table} 1 cf a late 1000"));
        rig.hbase(&format!("put $:{table} 2 cf b late 1000"));
        assert_eq!(rig.printed(table, "cf"), ["1 b=1"]);
    }
}

#[test]
fn other_families_are_left_alone_and_may_have_other_pipelines() {
    let rig = rig("families");
    numbered_table(&rig, "t", 3);
    rig.hbase("create_namespace $");
    rig.hbase(&format!("create $:t {KEEPS_DELETES} cf second theirs TTL=99999"));
    ["1", "9"].iter().for_each(|row| drop(rig.hbase(&format!("put $:t {row} theirs n mine"))));
    let second = format!(
        "name = 'second'\n[source]\nurl = '{}'\n[target]\nurl = '{}'\nfamily = 'second'",
        rig.source_url(),
        rig.target_url()
    );
    std::fs::write(rig.path("second.toml"), second).unwrap();
    let run_second = || {
        rig.spawn_bare(&["run", "--until-caught-up", "-c", "second.toml"]).finish().expect(0, &[])
    };
    let _daemon = rig.spawn("run");
    rig.wait();
    run_second();
    rig.sql("DELETE FROM t WHERE id = 1; UPDATE t SET n = NULL");
    assert_eq!(rig.assert_converges(), 2);
    assert_eq!(rig.printed("t", "second").len(), 3);
    run_second();
    assert_eq!(rig.printed("t", "second"), rig.printed("t", "cf"));
    assert_eq!(rig.printed("t", "theirs"), ["1 n=mine", "9 n=mine"]);
}

#[test]
fn the_reader_notices_an_extra_row_an_extra_cell_and_a_different_value() {
    let rig = rig("harness_reader");
    numbered_table(&rig, "t", 3);
    for fault in ["7 cf n 1", "1 cf other 1", "1 cf n 2", "0 cf n 0"] {
        assert_eq!(crate::copy_afresh(&rig), 3);
        rig.hbase(&format!("put $:t {fault}"));
        assert!(
            catch_unwind(AssertUnwindSafe(|| rig.reader().assert_all_equal())).is_err(),
            "{fault}"
        );
    }
}
