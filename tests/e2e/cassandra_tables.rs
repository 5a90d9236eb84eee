//! What rowferry makes of, and leaves in, Cassandra.

use rowferry_tests::cassandra::Cassandra;
use rowferry_tests::target::Cluster;

use crate::any_target::assert_one_rival_is_refused;
use crate::{numbered_table, rig};

#[test]
fn new_tables_have_the_documented_types() {
    let mapping = [
        ("TINYINT(1)", "tinyint"),
        ("TINYINT UNSIGNED", "smallint"),
        ("SMALLINT", "smallint"),
        ("SMALLINT UNSIGNED", "int"),
        ("MEDIUMINT UNSIGNED", "int"),
        ("INT UNSIGNED", "bigint"),
        ("BIGINT UNSIGNED", "varint"),
        ("YEAR", "smallint"),
        ("BIT(1)", "boolean"),
        ("BIT(2)", "bigint"),
        ("BIT(63)", "bigint"),
        ("BIT(64)", "varint"),
        ("DECIMAL(5, 2)", "decimal"),
        ("FLOAT", "float"),
        ("DOUBLE", "double"),
        ("ENUM('a')", "text"),
        ("JSON", "text"),
        ("BINARY(2)", "blob"),
        ("GEOMETRY", "blob"),
        ("DATE", "date"),
        ("DATETIME(3)", "timestamp"),
        ("TIME", "duration"),
    ];
    let rig = rig("type_names");
    let columns = mapping.iter().enumerate().map(|(at, (sql, _))| format!("c{at:02} {sql}, "));
    let columns: String = columns.collect();
    rig.sql(&format!("CREATE TABLE t ({columns} k DATETIME(4), t TIME, PRIMARY KEY (k, t))"));
    let key = r#"PRIMARY KEY (("k"), "k_us", "t")"#;
    rig.rowferry("check").expect(0, &[key]);
    rig.catch_up();
    let found: Vec<_> = rig.target.columns(&rig.name, "t").into_iter().map(|c| c.1).collect();
    let expected = mapping.iter().map(|m| m.1).chain(["timestamp", "smallint", "bigint"]);
    assert_eq!(found, expected.collect::<Vec<_>>());
}

#[test]
fn an_existing_table_is_used_as_it_is_if_it_fits() {
    let rig = rig("fitting");
    rig.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, owner SMALLINT NOT NULL, n INT UNSIGNED, f FLOAT);
         INSERT INTO t VALUES (1, 7, 4294967295, 0.1), (2, 7, 0, NULL)",
    );
    rig.create_keyspace();
    rig.cql(
        "CREATE TABLE $.t (id bigint, owner int, n decimal, f double, PRIMARY KEY (owner, id))
         WITH CLUSTERING ORDER BY (id DESC) AND comment = 'it''s mine'",
    );
    let _daemon = rig.spawn("run");
    rig.assert_converges();
    rig.sql("UPDATE t SET owner = 8 WHERE id = 1");
    assert_eq!(rig.assert_converges(), 2);
    let cql = "SELECT comment FROM system_schema.tables WHERE keyspace_name = 'fitting'";
    assert!(
        rig.target.rows::<(String,)>(cql)[0].0.starts_with("it's mine [rowferry owner: fitting/")
    );
}

#[test]
fn existing_tables_that_do_not_suit_are_all_listed() {
    let rig = rig("unfitting");
    rig.create_keyspace();
    let targets = [
        ("narrow", "id smallint PRIMARY KEY, n int, note ascii)"),
        ("lacking", "id int PRIMARY KEY, \"N\" int)"),
        ("merging", "id int, n int PRIMARY KEY, note text)"),
        ("foreign_key", "id int, extra int, n int, note text STATIC, PRIMARY KEY (id, extra))"),
        (
            "fading",
            "id int PRIMARY KEY, n int, note text) WITH default_time_to_live = 9 AND gc_grace_seconds = 0",
        ),
        ("filled", "id int PRIMARY KEY, n int, note text)"),
        (
            "owned",
            "id int PRIMARY KEY, n int, note text) WITH comment = '[rowferry owner: theirs/1]'",
        ),
    ];
    for (table, definition) in targets {
        numbered_table(&rig, table, 1);
        rig.cql(&format!("CREATE TABLE $.{table} ({definition}"));
    }
    rig.cql("INSERT INTO $.filled (id) VALUES (99)");
    let problems = [
        "narrow: its column id is smallint",
        "narrow: its column note is ascii",
        r#"rename = { "n" = "N" }"#,
        r#"ALTER TABLE "unfitting"."lacking" ADD "note" text"#,
        "merging: its column id is not in its primary key",
        "merging: its column n is in its primary key, but may be NULL",
        "no source column fills its key column extra",
        "its column note is static",
        "WITH default_time_to_live = 0",
        "WITH gc_grace_seconds = 864000",
        "filled holds rows that rowferry did not write",
        "owned has another owner, pipeline theirs/1",
        "12 problems",
    ];
    rig.rowferry("check").expect(78, &problems);
    rig.rowferry("run").expect(78, &problems);
    assert_eq!(rig.target.rows::<(i32,)>("SELECT id FROM unfitting.filled"), [(99,)]);
}

#[test]
fn a_table_that_left_the_selection_cannot_come_back_stale() {
    let rig = rig("came_back");
    numbered_table(&rig, "a", 2);
    numbered_table(&rig, "b", 2);
    rig.catch_up();
    rig.configure("skip = ['b']");
    rig.sql("DELETE FROM b WHERE id = 0");
    rig.catch_up();
    rig.configure("");
    assert_eq!(crate::catch_up_since(&rig, "b afresh, since its rows were not kept current"), 3);
}

#[test]
fn of_two_pipelines_started_together_on_one_table_one_is_refused() {
    assert_one_rival_is_refused(&rig("rivals_new"));
    let rig = rig("rivals_empty");
    rig.create_keyspace();
    rig.cql("CREATE TABLE $.t (id int PRIMARY KEY, n int, note text)");
    assert_one_rival_is_refused(&rig);
}

#[test]
fn a_target_table_that_is_taken_or_dropped_halts_the_daemon() {
    let rig = rig("taken_over");
    numbered_table(&rig, "t", 2);
    let daemon = rig.spawn("run");
    rig.wait();
    rig.cql("ALTER TABLE $.t WITH comment = '[rowferry owner: theirs/1]'");
    daemon.finish().expect(65, &["t has another owner"]);

    rig.cql("DROP TABLE $.t");
    let daemon = rig.spawn("run");
    rig.wait();
    rig.cql("DROP TABLE $.t");
    rig.sql("DELETE FROM t");
    daemon.finish().expect(65, &["target table t"]);
}

#[test]
fn a_bad_row_in_the_copy_can_be_mended_at_the_source() {
    let rig = rig("mended");
    rig.sql("CREATE TABLE t (code VARCHAR(5) PRIMARY KEY); INSERT INTO t VALUES (''), ('a')");
    rig.rowferry("run").expect(65, &["table mended.t, key (code = \"\"): column code"]);
    rig.sql("UPDATE t SET code = 'b' WHERE code = ''");
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 2);
}

#[test]
fn only_a_value_set_to_null_leaves_a_tombstone() {
    let rig = rig("tombstones");
    rig.sql("CREATE TABLE t (p INT, id INT, a INT, b INT, PRIMARY KEY (p, id))");
    rig.source().fill("t", 0..50_000, "0, n, NULL, NULL");
    let _daemon = rig.spawn("run");
    rig.wait();
    rig.source().fill("t", 50_000..100_000, "0, n, NULL, NULL");
    rig.sql("UPDATE t SET a = 1");
    rig.wait();
    rig.sql("UPDATE t SET a = NULL WHERE id = 5");
    rig.assert_converges();

    let session = &rig.target.0;
    let mut query = scylla::statement::Statement::new("SELECT * FROM tombstones.t WHERE p = 0");
    query.set_tracing(true);
    let trace =
        rowferry_tests::block_on(session.query_unpaged(query, ())).unwrap().tracing_id().unwrap();
    let cql = format!("SELECT activity FROM system_traces.events WHERE session_id = {trace}");
    let summary = rowferry_tests::eventually("the trace", || {
        rig.target.rows::<(String,)>(&cql).into_iter().find(|(line,)| line.contains("live rows"))
    });
    assert_eq!(summary.0, "Read 100000 live rows and 1 tombstone cells");
}

#[test]
fn batches_of_any_shape_draw_no_warning() {
    let rig = rig("batch_sizes");
    let many: String = (0..60).map(|n| format!("c{n} TINYINT DEFAULT 1, ")).collect();
    rig.sql(&format!(
        "CREATE TABLE sized (id INT PRIMARY KEY, v TEXT);
         CREATE TABLE wide ({many} id INT, part VARCHAR(50), PRIMARY KEY (id, part))"
    ));
    let mut source = rig.source();
    source.fill("sized", 0..6000, "n, REPEAT('x', 380 + n % 400)");
    source.fill("wide (id, part)", 0..1200, "n DIV 2, CONCAT(n, REPEAT('y', n % 40))");
    let _daemon = rig.spawn("run");
    rig.wait();
    let nulls: Vec<_> = (0..60).map(|n| format!("c{n} = NULL")).collect();
    rig.sql(&format!(
        "UPDATE wide SET {}; UPDATE sized SET v = LEFT(v, 400 + id % 60)",
        nulls.join(", ")
    ));
    rig.assert_converges();
    assert_eq!(Cassandra::shared().batch_warnings(), [""; 0]);
}

#[test]
fn a_keyspace_that_can_reach_no_quorum_is_refused() {
    let rig = rig("no_quorum");
    numbered_table(&rig, "t", 1);
    rig.cql(
        "CREATE KEYSPACE $ WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3}",
    );
    rig.rowferry("run").expect(78, &["can reach no quorum", "3 replicas there, on 1 nodes"]);
}
