//! Publications, our own and an administrator's, and the replica identities that they rest on.

use rowferry_tests::rig::Rig;

use super::rig;
use crate::{apply_fixes, catch_up_since, numbered_table};

const PARTITIONED: &str = "CREATE TABLE p (id int PRIMARY KEY, region text NOT NULL, v int) PARTITION BY RANGE (id);
    CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (10); INSERT INTO p VALUES (1, 'a', 1), (2, 'b', 2)";

/// Leaves our role able only to read and replicate.
fn without_ownership(rig: &Rig) {
    let name = &rig.name;
    rig.admin(&format!("REVOKE {name}_app FROM {name}; GRANT pg_read_all_data TO {name}"));
}

fn published(rig: &Rig) -> Vec<[String; 1]> {
    rig.source().rows("SELECT tablename FROM pg_publication_tables ORDER BY 1")
}

#[test]
fn our_own_holds_just_the_selected_tables() {
    let rig = rig("own_publication");
    rig.rowferry("check")
        .expect(0, &["nothing caps the WAL that our slot may hold", "max_slot_wal_keep_size"]);
    assert_eq!(
        rig.source().value::<u8>("SELECT count(*) FROM pg_publication"),
        0,
        "check makes nothing"
    );
    rig.catch_up();
    ["a", "b", "c"].into_iter().for_each(|table| numbered_table(&rig, table, 2));
    rig.configure("skip = ['c']");
    rig.catch_up();
    assert_eq!(published(&rig), [["a"], ["b"]]);
    rig.configure("skip = ['a']");
    rig.catch_up();
    assert_eq!(published(&rig), [["b"], ["c"]]);

    rig.admin(&format!("DROP PUBLICATION {}; DELETE FROM b WHERE id = 0", rig.name));
    rig.configure("");
    assert_eq!(catch_up_since(&rig, "b afresh, since its publication was dropped"), 5);
}

#[test]
fn an_administrator_s_is_checked_and_never_altered() {
    let rig = rig("their_publication");
    ["a", "b", "unselected"].into_iter().for_each(|table| numbered_table(&rig, table, 2));
    without_ownership(&rig);
    let selecting =
        |tables: &str| rig.configure(&format!("publication = \"Team's feed\"\nskip = [{tables}]"));
    selecting("'b', 'unselected'");
    let found = rig
        .rowferry("check")
        .expect(78, &["CREATE PUBLICATION \"Team's feed\" FOR TABLE ONLY \"public\".\"a\""]);
    assert_eq!(apply_fixes(&rig, &found), 1);

    rig.admin("ALTER PUBLICATION \"Team's feed\" SET (publish = 'insert'); ALTER PUBLICATION \"Team's feed\" ADD TABLE unselected");
    selecting("'unselected'");
    let found = rig
        .rowferry("check")
        .expect(78, &["lacks table public.b", "leaves out some kinds of change"]);
    assert_eq!(apply_fixes(&rig, &found), 2);
    if rig.source().version() >= [15, 0] {
        rig.admin(
            "ALTER PUBLICATION \"Team's feed\" SET TABLE a WHERE (id > 0), b (id, n), unselected",
        );
        let found = rig.rowferry("check").expect(
            78,
            &["rows or columns of table public.a", "rows or columns of table public.b"],
        );
        assert_eq!(apply_fixes(&rig, &found), 2);
    }
    rig.catch_up();
    rig.sql("DELETE FROM a WHERE id = 0; UPDATE b SET id = id + 5; TRUNCATE unselected");
    rig.catch_up();
    assert_eq!(rig.reader().assert_equal("a", "a") + rig.reader().assert_equal("b", "b"), 3);
    assert_eq!(published(&rig), [["a"], ["b"], ["unselected"]]);
}

#[test]
fn an_administrator_s_of_everything_brings_new_tables_and_partitions() {
    let by_schema = if rig("publication_version").source().version() >= [15, 0] {
        "TABLES IN SCHEMA public"
    } else {
        "ALL TABLES"
    };
    for (name, scope, via_root) in
        [("via_root", "ALL TABLES", true), ("via_leaf", by_schema, false)]
    {
        let rig = rig(name);
        rig.sql(PARTITIONED);
        without_ownership(&rig);
        rig.admin(&format!(
            "CREATE PUBLICATION {} FOR {scope} WITH (publish_via_partition_root = {via_root})",
            rig.name
        ));
        if via_root {
            // The root claims old values that its partitions do not log.
            rig.sql("ALTER TABLE p REPLICA IDENTITY FULL");
        }
        let daemon = rig.spawn("run");
        rig.wait();
        numbered_table(&rig, "later", 3);
        rig.sql(
            "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (10) TO (20); INSERT INTO p VALUES (11, 'c', 3);
             UPDATE p SET id = 12 WHERE id = 1; UPDATE p SET v = NULL WHERE id = 2; DELETE FROM later WHERE id = 0",
        );
        assert_eq!(rig.assert_converges(), 5);
        rig.sql("TRUNCATE p1");
        assert_eq!(rig.assert_converges(), 3);
        daemon.terminate();

        // No look at the catalogue ever sees this one.
        rig.sql("CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (20) TO (30); INSERT INTO p VALUES (21, 'd', 4)");
        rig.sql("DROP TABLE p2");
        if via_root {
            catch_up_since(&rig, "a partition was made, filled, and dropped");
            rig.sql("CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (20) TO (30); INSERT INTO p VALUES (21, 'd', 4)");
            rig.sql("TRUNCATE p2");
            catch_up_since(&rig, "a partition was truncated");
        } else {
            rig.catch_up();
            assert_eq!(rig.reader().assert_all_equal(), 3);
        }
    }
}

#[test]
fn the_replica_identity_must_cover_the_target_s_key_in_every_partition() {
    let rig = rig("wider_key");
    rig.sql(PARTITIONED);
    rig.create_keyspace();
    rig.cql("CREATE TABLE $.p (region text, id int, v int, PRIMARY KEY (region, id))");
    let refusal = [
        "does not cover the target's key (id, region)",
        "ALTER TABLE public.p0 REPLICA IDENTITY FULL;",
    ];
    assert_eq!(apply_fixes(&rig, &rig.rowferry("check").expect(78, &refusal)), 1);
    let daemon = rig.spawn("run");
    rig.wait();
    rig.sql("UPDATE p SET region = 'z' WHERE id = 1; DELETE FROM p WHERE id = 2");
    assert_eq!(rig.assert_converges(), 1);

    rig.sql("CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (10) TO (20); INSERT INTO p VALUES (11, 'c', 3)");
    daemon.finish().expect(78, &["ALTER TABLE public.p1 REPLICA IDENTITY FULL;"]);
    rig.sql("ALTER TABLE p1 REPLICA IDENTITY FULL");
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 2);

    // Narrowed and widened again between two looks.
    rig.sql("ALTER TABLE p1 REPLICA IDENTITY DEFAULT; UPDATE p SET region = 'y'; ALTER TABLE p1 REPLICA IDENTITY FULL");
    rig.rowferry("run").expect(65, &["the log does not give the key column region"]);
}

#[test]
fn a_table_that_we_accept_can_still_be_updated_by_its_application() {
    let rig = rig("generated_identity");
    let version = rig.source().version();
    let kind = if version >= [18, 0] { "VIRTUAL" } else { "STORED" };
    rig.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, a int, twice int GENERATED ALWAYS AS (a * 2) {kind});
         ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1)"
    ));
    if version >= [18, 0] {
        rig.rowferry("run")
            .expect(78, &["unpublished generated column twice", "application's own UPDATEs"]);
        rig.sql("UPDATE t SET a = 2; ALTER TABLE t REPLICA IDENTITY DEFAULT");
    }
    rig.catch_up();
    rig.sql("UPDATE t SET a = NULL; INSERT INTO t VALUES (2, 5)");
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 2);
}

#[test]
fn an_enum_label_that_no_look_at_the_catalogue_saw_is_noticed() {
    let rig = rig("passing_label");
    rig.sql("CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (id int PRIMARY KEY, v mood[])");
    rig.catch_up();
    for step in [
        "ALTER TYPE mood ADD VALUE 'gald'",
        "INSERT INTO t VALUES (1, '{sad,gald}')",
        "ALTER TYPE mood RENAME VALUE 'gald' TO 'glad'",
    ] {
        rig.sql(step);
    }
    assert_eq!(catch_up_since(&rig, "an enum's label was added, used and renamed"), 1);
}
