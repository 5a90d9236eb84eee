//! Tables that rowferry makes or finds, and what goes wrong with them.

use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::hbase::{Hbase, from_hex};
use rowferry_tests::target::Cluster;

use super::{KEEPS_DELETES, Rig, rig};
use crate::any_target::assert_one_rival_is_refused;
use crate::{numbered_table, rig_to};

fn a_new_table_is_split_evenly_by_its_encoded_keys(dialect: Dialect) {
    let rig: Rig = rig_to("presplit", &Database::shared(dialect));
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE small (id INT PRIMARY KEY)");
    // As text, a third of these begin with 1.
    rig.source().fill("t", 0..300_000, "n");
    rig.source().fill("small", 0..100, "n");
    rig.catch_up();
    let starts: Vec<_> = rig.hbase("regions $:t").iter().map(|hex| from_hex(hex)).collect();
    let mut counts = vec![0; starts.len()];
    (0..300_000).for_each(|id| {
        counts[starts.partition_point(|start| *start <= id.to_string().into_bytes()) - 1] += 1
    });
    assert!(
        counts.len() == 4 && counts.iter().all(|rows| (45_000..105_000).contains(rows)),
        "{counts:?}"
    );
    assert_eq!(rig.hbase("regions $:small").len(), 1);
}

#[test]
fn the_shell_commands_that_check_prints_mend_and_make_the_tables() {
    let rig = rig("mended");
    rig.hbase("create_namespace $");
    let targets = [
        (
            "plain",
            "cf VERSIONS=3".to_owned(),
            "plain: its family cf keeps delete markers for less than a day",
        ),
        (
            "brief",
            "cf hbase.hstore.time.to.purge.deletes=1000".into(),
            "brief: its family cf keeps delete markers",
        ),
        ("lacking", "other".into(), "lacking: it has no column family cf"),
        (
            "ordered",
            format!("cf {KEEPS_DELETES} NEW_VERSION_BEHAVIOR=true"),
            "NEW_VERSION_BEHAVIOR",
        ),
        ("fading", format!("cf {KEEPS_DELETES} TTL=86400"), "fading: its family cf has a TTL"),
        ("frozen", format!("READONLY=true cf {KEEPS_DELETES}"), "frozen: it is read-only"),
        ("off", format!("cf {KEEPS_DELETES}"), "off: it is disabled"),
    ];
    for (table, settings, _) in &targets {
        numbered_table(&rig, table, 2);
        rig.hbase(&format!("create $:{table} {settings}"));
    }
    numbered_table(&rig, "missing", 2);
    super::configure(
        &rig,
        "",
        "[[table]]\nfrom = '*'\n[[table]]\nfrom = 'missing'\nsalt_buckets = 3",
    );
    rig.hbase("disable $:off");
    let problems: Vec<_> = targets.iter().map(|target| target.2).chain(["7 problems"]).collect();
    rig.rowferry("run").expect(78, &problems);
    let report = rig.rowferry("check").expect(78, &problems).stdout;
    let fixes = report.lines().filter_map(|line| line.strip_prefix("  fix: in the HBase shell, "));
    let script: Vec<_> =
        fixes.chain(report.lines().filter(|line| line.starts_with("create"))).collect();
    assert_eq!(script.len(), 8);
    Hbase::shared().shell(&script.join("\n"));
    assert!(!rig.rowferry("check").expect(0, &[]).stdout.contains("To be created"));
    rig.catch_up();
    targets.iter().for_each(|(table, ..)| assert_eq!(rig.reader().assert_equal(table, table), 2));
    assert_eq!(rig.hbase("regions $:missing"), ["", "01", "02"]);
    let described = &rig.hbase("describe $:plain")[0];
    assert!(
        described.contains("VERSIONS => '3'")
            && described.contains("'rowferry.owner' => 'mended_h/"),
        "{described}"
    );
}

#[test]
fn a_family_with_rows_or_an_owner_is_refused() {
    let rig = rig("not_ours");
    rig.hbase("create_namespace $");
    ["filled", "owned"].iter().for_each(|table| numbered_table(&rig, table, 1));
    rig.hbase(&format!("create $:filled cf {KEEPS_DELETES}"));
    rig.hbase(&format!("create $:owned cf {KEEPS_DELETES} rowferry.owner=theirs/1"));
    rig.hbase("split $:filled m");
    rig.hbase("put $:filled z cf n 1");
    let problems = [
        "filled holds rows that rowferry did not write",
        "owned has another owner, pipeline theirs/1",
    ];
    rig.rowferry("run").expect(78, &problems);
    assert_eq!(rig.printed("filled", "cf"), ["z n=1"]);
}

#[test]
fn of_two_pipelines_started_together_on_one_table_one_is_refused() {
    assert_one_rival_is_refused(&rig("rivals_new"));
    let rig = rig("rivals_empty");
    rig.hbase("create_namespace $");
    rig.hbase(&format!("create $:t cf {KEEPS_DELETES}"));
    assert_one_rival_is_refused(&rig);
}

#[test]
fn a_table_that_is_disabled_dropped_or_loses_its_family_halts_the_daemon() {
    let rig = rig("pulled_away");
    numbered_table(&rig, "t", 2);
    rig.hbase("create_namespace $");
    rig.hbase(&format!("create $:t other cf {KEEPS_DELETES}"));
    let halts_after = |command: &str, phrases: &[&str]| {
        let daemon = rig.spawn("run");
        rig.sql("UPDATE t SET note = RAND()");
        rig.assert_converges();
        rig.hbase(command);
        rig.sql("UPDATE t SET note = RAND()");
        daemon.finish().expect(65, phrases);
    };
    halts_after("disable $:t", &["target table t: it is disabled", "enable 'pulled_away_h:t'"]);
    rig.hbase("enable $:t");
    halts_after("delete_family $:t cf", &["target table t: its column family is missing"]);
    rig.rowferry("run").expect(78, &["it has no column family cf"]);
    rig.hbase("drop $:t");
    let daemon = rig.spawn("run");
    rig.wait();
    rig.hbase("set $:t cf TTL 60");
    daemon.finish().expect(78, &["its family cf has a TTL"]);
    rig.hbase("drop $:t");
    halts_after("drop $:t", &["target table t", "was dropped"]);
}

#[test]
fn a_cell_that_only_the_server_finds_too_large_is_a_bad_row() {
    let rig = rig("server_limit");
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT); INSERT INTO t VALUES (7, REPEAT('x', 11000000))");
    rig.configure_target(
        &format!("url = '{}?hbase.client.keyvalue.maxsize=0'", rig.target_url()),
        "",
    );
    rig.rowferry("run")
        .expect(65, &["target table t", "Cell[7/cf:v/", "hbase.server.keyvalue.maxsize"]);
}

#[test]
fn the_largest_key_and_cell_fit_and_one_byte_more_is_a_bad_row() {
    let rig = rig("at_the_limits");
    // A cell has 24 bytes of its own, beside its key, family and qualifier.
    let largest = (10 << 20) - 24 - 32_767 - "cfv".len();
    rig.sql(&format!(
        "CREATE TABLE t (k TEXT, v LONGTEXT, PRIMARY KEY (k(9))); INSERT INTO t VALUES (REPEAT('k', 32767), REPEAT('v', {largest}))"
    ));
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 1);
    rig.sql("UPDATE t SET v = CONCAT(v, 'v')");
    rig.rowferry("run").expect(65, &["column v: HBase cannot hold a cell of 10485761 bytes"]);
}

on_sources!(all: [a_new_table_is_split_evenly_by_its_encoded_keys]);
