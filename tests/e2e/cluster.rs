//! More than one node, as in production: with logins, grants, TLS, client certificates and other thresholds.

use std::time::Duration;

use rowferry_tests::cassandra::{Cassandra, Options};
use rowferry_tests::certificates::Certificates;
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::Mysql;
use rowferry_tests::rig::{PASSWORD, Rig};
use rowferry_tests::{block_on, until};

use crate::{rig, rig_between};

const PERMISSIONS_VALIDITY: Duration = Duration::from_millis(500);

const SETTINGS: &str = "authenticator: PasswordAuthenticator
authorizer: CassandraAuthorizer
permissions_validity: 500ms
auto_bootstrap: false
batch_size_warn_threshold: 2KiB
unlogged_batch_across_partitions_warn_threshold: 4";

/// Returns the `[target]` section that works.
fn assert_each_mistake_has_one_message(rig: &Rig, ours: &Certificates) -> String {
    let strangers = Certificates::new("ferry");
    let trust = |of: &Certificates| format!("sslmode=verify-full&ssl-ca={}", of.path("ca.pem"));
    let identity = |certificate: &Certificates, key: &Certificates| {
        format!("&ssl-cert={}&ssl-key={}", certificate.path("client.pem"), key.path("client.key"))
    };
    let port = rig.target_address.rsplit(':').next().unwrap();
    let section =
        |place: &str, tls: &str| format!("url = 'cassandra://{place}:{port}/{}?{tls}'", rig.name);
    let (good, good_tls) =
        (format!("ferry:{PASSWORD}@localhost"), trust(ours) + &identity(ours, ours));
    for (place, tls, message) in [
        (&*good, "", "the target requires TLS"),
        (&good, &trust(ours), "check the client certificate"),
        (&good, &(trust(ours) + &identity(&strangers, &strangers)), "check the client certificate"),
        (&good, &(trust(ours) + &identity(ours, &strangers)), "its own key"),
        (&good, &(trust(&strangers) + &identity(ours, ours)), "the certificate's authority"),
        (&good.replace("localhost", "127.0.0.1"), &good_tls, "not valid for name"),
        (&good, "sslmode=prefer", "must be on or off"),
        ("localhost", &good_tls, "cannot log in to the target"),
        (&good.replace('@', "x@"), &good_tls, "cannot log in to the target"),
    ] {
        rig.configure_target(&section(place, tls), "");
        let refused = rig.rowferry("run").expect(78, &[message]);
        assert_eq!(refused.stderr.matches("\n  fix: ").count(), 1, "{refused:?}");
    }
    section(&good, &good_tls)
}

#[test]
fn tls_is_refused_by_a_node_that_has_none() {
    let rig = rig("no_cql_tls");
    rig.configure_target(&format!("url = '{}?sslmode=require'", rig.target_url()), "");
    rig.rowferry("run").expect(78, &["the target does not offer it"]);
}

#[test]
fn writes_go_straight_to_their_replicas_under_the_clusters_own_thresholds() {
    let certificates = Certificates::new("ferry");
    let yaml = |presented| format!("{SETTINGS}\n{}", certificates.cassandra_yaml(presented));
    let first = Options {
        extra_yaml: yaml("server"),
        login: Some(("cassandra", "cassandra")),
        tls: Some(certificates.client_config()),
        ..Options::default()
    };
    let nodes = [
        Cassandra::start(first.clone()),
        Cassandra::start(Options { address: "127.0.0.2", extra_yaml: yaml("node"), ..first }),
    ];
    let mut rig = rig_between("two_nodes", &Database::shared(Mysql), &nodes[0]);
    rig.target = nodes[1].client.clone();
    until("the ring to form", || {
        let ring = rig.target.0.get_cluster_state();
        block_on(rig.target.0.refresh_metadata()).is_ok()
            && ring.get_nodes_info().iter().filter(|node| node.is_connected()).count() == 2
    });
    rig.cql(&format!("CREATE ROLE ferry WITH LOGIN = true AND PASSWORD = '{PASSWORD}'"));
    rig.sql("CREATE TABLE t (a INT, b VARCHAR(9), note TEXT, PRIMARY KEY (a, b))");
    rig.source().fill("t", 0..20_000, "n, n, REPEAT('x', n % 700)");

    let target = assert_each_mistake_has_one_message(&rig, &certificates);
    rig.configure_target(&target, "[target.replication]\ndatacenter1 = 3");
    rig.rowferry("check")
        .expect(78, &["asks for 3 replicas in \"datacenter1\", which has 2 nodes"]);
    rig.configure_target(&target, "");
    rig.rowferry("check").expect(0, &["'datacenter1': 2"]);

    rig.create_keyspace();
    rig.cql("CREATE TABLE $.t (a int, b text, note text, PRIMARY KEY ((a, b)))");
    rig.rowferry("run").expect(78, &["GRANT CREATE, ALTER, SELECT and MODIFY"]);
    // Just what the manual lists, with CREATE still to come.
    for grant in ["ALTER", "SELECT", "MODIFY"] {
        rig.cql(&format!("GRANT {grant} ON KEYSPACE $ TO ferry"));
    }
    rig.cql("GRANT SELECT ON system_views.settings TO ferry");
    std::thread::sleep(PERMISSIONS_VALIDITY);
    let forwarded = || -> i64 {
        let cql = "SELECT sent_count FROM system_views.internode_outbound";
        (0..8).flat_map(|_| rig.target.rows::<(i64,)>(cql)).map(|(count,)| count).max().unwrap()
    };
    let before = forwarded();
    rig.catch_up();
    let messages = forwarded() - before;
    assert!(messages < 2000, "{messages} messages between the nodes for 20,000 rows");
    assert_eq!(rig.reader().assert_all_equal(), 20_000);
    assert_eq!(nodes.iter().flat_map(Cassandra::batch_warnings).collect::<Vec<_>>(), [""; 0]);

    let target = format!("{target}\nlocal_dc = 'datacenter1'\nconsistency = 'LOCAL_ONE'");
    rig.configure_target(&target, "skip = ['u']");
    rig.sql("CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u VALUES (1)");
    let daemon = rig.spawn("run");
    rig.wait();
    rig.configure_target(&target, "");
    rig.rowferry("reload").expect(0, &[]);
    rig.sql("DELETE FROM t WHERE a > 99");
    rig.rowferry("verify").expect(0, &["t: 100 rows, equal"]);
    assert!(daemon.log().contains("the old settings are back"), "{}", daemon.log());
    rig.cql("GRANT CREATE ON KEYSPACE $ TO ferry");
    std::thread::sleep(PERMISSIONS_VALIDITY);
    rig.rowferry("reload").expect(0, &[]);
    rig.rowferry("verify").expect(0, &["t: 100 rows, equal", "u: 1 rows, equal"]);
    assert_eq!(rig.reader().assert_all_equal(), 101);
}
