//! `run --adopt`, and a table of ours that someone emptied.

use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::hbase::{self, Hbase};
use rowferry_tests::sqoop;
use rowferry_tests::target::Cluster;

use crate::{numbered_table, rig, rig_to};

#[test]
fn a_cassandra_table_loses_its_other_rows_and_keeps_its_other_columns() {
    let mut rig = rig("adopted");
    rig.has_other_columns = true;
    numbered_table(&rig, "t", 3);
    rig.sql("UPDATE t SET n = NULL, note = NULL WHERE id = 2");
    rig.create_keyspace();
    rig.cql("CREATE TABLE $.t (id int PRIMARY KEY, n int, note text, theirs int)");
    for id in [0, 2, 9] {
        rig.cql(&format!("INSERT INTO $.t (id, n, theirs) VALUES ({id}, 5, 1)"));
    }
    rig.cql("INSERT INTO $.t (id) VALUES (8)");
    rig.rowferry("run").expect(78, &["rowferry run --adopt t"]);
    rig.rowferry("run --adopt u").expect(78, &["--adopt names u"]);
    rig.rowferry("run --adopt t --until-caught-up").expect(0, &["it was adopted"]);
    assert_eq!(rig.reader().assert_all_equal(), 3);
    assert_eq!(rig.target.rows::<(i64,)>("SELECT COUNT(theirs) FROM adopted.t"), [(2,)]);
    assert!(
        !rig.rowferry("run --adopt t --until-caught-up").expect(0, &[]).stderr.contains("afresh")
    );

    rig.cql("TRUNCATE $.t");
    rig.catch_up().expect(0, &["the target table is empty"]);
    assert_eq!(rig.reader().assert_all_equal(), 3);
}

#[test]
fn a_table_that_sqoop_loaded_keeps_its_keys_and_a_collision_halts() {
    let rig = rig_to::<hbase::Client>("sqoop_loaded", &Database::shared(Dialect::Mysql));
    rig.sql("CREATE TABLE t (a VARCHAR(9), b VARCHAR(9), v INT, w INT, PRIMARY KEY (a, b)); INSERT INTO t VALUES ('x_y', 'z', 1, 1), ('p', 'q', 2, 2)");
    rig.hbase("create_namespace $");
    let flags = ["--hbase-create-table", "--hbase-row-key", "a,b", "-m", "1"];
    sqoop::import(&rig, &Hbase::shared(), "t", "t", &flags).finish().expect(0, &[]);
    rig.sql("DELETE FROM t WHERE a = 'p'; UPDATE t SET v = NULL");
    rig.rowferry("run --adopt t --until-caught-up").expect(0, &[]);
    assert_eq!(rig.printed("t", "cf"), ["x_y_z w=1"]);
    rig.sql("INSERT INTO t VALUES ('x', 'y_z', 3, 3)");
    rig.rowferry("run").expect(65, &["another row has the same key in the target", "x_y_z"]);
    rig.sql("UPDATE t SET b = 'other' WHERE a = 'x'");
    rig.catch_up();
    assert_eq!(rig.printed("t", "cf"), ["x_other v=3 w=3", "x_y_z w=1"]);
}
