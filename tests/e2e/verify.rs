//! `verify`, by hand and on a schedule.

use rowferry_tests::cassandra::{Cassandra, Options};
use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::http::metric;
use rowferry_tests::planted::{assert_found, differences};
use rowferry_tests::process::free_port;
use rowferry_tests::target::Target;
use rowferry_tests::until;

use crate::{numbered_table, rig, rig_between, rig_to, seed, waits_for};

fn planted_faults_are_found_under_load_and_nothing_else<T: Target>(dialect: Dialect) {
    let rig = rig_to::<T>("planted", &Database::shared(dialect));
    numbered_table(&rig, "t", 20_000);
    let _daemon = rig.spawn("run");
    rig.wait();
    assert!(assert_found(&rig, "t", 20_000, seed()) > 20, "the load ran");
}

#[test]
fn with_no_daemon_it_catches_up_first_and_names_keys_and_columns() {
    let rig = rig("verify_alone");
    numbered_table(&rig, "t", 3);
    rig.rowferry("verify").expect(78, &["no pipeline has run"]);
    rig.catch_up();
    rig.sql("DELETE FROM t WHERE id = 0");
    rig.rowferry("verify").expect(0, &["t: 2 rows, equal"]);
    rig.cql("UPDATE $.t SET n = NULL, note = 'x' WHERE id = 1");
    rig.rowferry("verify")
        .expect(1, &["t: 2 rows, 1 different", "different  id = 1; columns n, note"]);

    rig.cql("UPDATE $.t USING TIMESTAMP 9000000000000000 SET n = 0 WHERE id = 2");
    rig.rowferry("verify --repair").expect(1, &["2 different, 1 repaired"]);
    rig.rowferry("recopy t").expect(65, &["key (id = 2)", "a timestamp in the future"]);
}

#[test]
fn a_schedule_repairs_and_reports_as_metrics() {
    let (rig, port) = (rig("verify_scheduled"), free_port());
    numbered_table(&rig, "t", 300);
    rig.catch_up();
    rig.cql("DELETE FROM $.t WHERE id IN (1, 2)");
    rig.configure(&format!("[metrics]\nlisten = '127.0.0.1:{port}'\n[verify]\nevery = '1h'\nmax_rows_per_second = 100\nrepair = true"));
    let (daemon, started) = (rig.spawn("run"), std::time::Instant::now());
    until("the comparison", || daemon.log().contains("t differed from its source"));
    assert!(started.elapsed().as_secs_f64() > 1.4, "it is throttled");
    assert_eq!(
        metric(port, "rowferry_verify_differences{table=\"t\",kind=\"missing\"}"),
        Some(2.0)
    );
    assert_eq!(metric(port, "rowferry_verify_repaired_rows_total{table=\"t\"}"), Some(2.0));
    assert_eq!(rig.assert_converges(), 300);
    daemon.terminate();
    assert!(rig.status()["tables"][0]["verified_at"].is_f64());
}

#[test]
fn each_data_centre_is_compared_and_one_that_is_down_is_no_success() {
    // This snitch names a data centre after the address's second number.
    let first = Options {
        extra_yaml: "endpoint_snitch: RackInferringSnitch\nauto_bootstrap: false\ntombstone_failure_threshold: 20\ntombstone_warn_threshold: 10".into(),
        ..Options::default()
    };
    let near = Cassandra::start(first.clone());
    let mut far = Cassandra::start(Options { address: "127.1.0.1", ..first });
    let rig = rig_between("two_centres", &Database::shared(Dialect::Mysql), &near);
    until("the ring to form", || {
        // A peer is listed before it has joined.
        let peers = rig.target.rows::<(Option<Vec<String>>,)>("SELECT tokens FROM system.peers");
        matches!(peers[..], [(Some(_),)])
    });
    let replicate = |verb: &str, replicas: &str| {
        rig.cql(&format!("{verb} KEYSPACE $ WITH replication = {{'class': 'NetworkTopologyStrategy', {replicas}}}"));
    };
    replicate("CREATE", "'0': 1, '1': 1");
    numbered_table(&rig, "t", 50);
    rig.rowferry("run --until-caught-up").expect(0, &[]);
    rig.rowferry("verify").expect(0, &["equal"]);
    replicate("ALTER", "'0': 0, '1': 1");
    far.client.set_note(&rig.name, "t", 7, None);
    replicate("ALTER", "'0': 1, '1': 1");
    let found = rig.rowferry("verify --repair --json").expect(0, &[r#""data_centres":["1"]"#]);
    assert_eq!(Vec::from_iter(differences(&found)), ["missing 7 []"]);
    rig.rowferry("verify").expect(0, &["equal"]);

    // Each range of tokens has more of these tombstones than a read may cross.
    rig.sql("CREATE TABLE emptied (p INT, id INT, PRIMARY KEY (p, id))");
    rig.source().fill("emptied", 0..2000, "n, n");
    rig.catch_up();
    rig.sql("TRUNCATE emptied");
    rig.rowferry("verify").expect(0, &["emptied: 0 rows, equal"]);
    far.server.stop("KILL");
    rig.configure("skip = ['emptied']");
    rig.rowferry("verify").expect(1, &["t: not compared"]);

    // With the far centre down, a write lands only at a level that does not need it.
    let target = |settings: &str| {
        rig.configure_target(
            &format!("url = '{}'\n{settings}", rig.target_url()),
            "skip = ['emptied']",
        );
    };
    for (id, settings, refusal) in
        [(1, "consistency = 'each_quorum'", "EACH_QUORUM"), (2, "consistency = 'ALL'", "level ALL")]
    {
        target(settings);
        rig.sql(&format!("DELETE FROM t WHERE id = {id}"));
        let daemon = rig.spawn("run");
        until(refusal, || waits_for(&rig, refusal));
        daemon.kill();
    }
    rig.configure_target(
        &format!("url = '{}'", rig.target_url().replace("//", "//127.1.0.1,")),
        "",
    );
    rig.rowferry("check").expect(78, &["does not name nodes of just one"]);
    target("local_dc = '1'");
    rig.rowferry("check").expect(78, &["cannot reach the target"]);
    target("local_dc = 'dc1'");
    rig.rowferry("check").expect(78, &["no data centre \"dc1\"", r#"one of {"0", "1"}"#]);
    target("local_dc = '0'");
    rig.catch_up();
    assert_eq!(
        rig.target.rows::<(i32,)>("SELECT id FROM two_centres.t WHERE id IN (1, 2, 3)"),
        [(3,)]
    );
}

on_pairs!(planted_faults_are_found_under_load_and_nothing_else);
