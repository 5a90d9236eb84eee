//! More than one node, with a login and thresholds unlike the defaults.

use rowferry_tests::cassandra::{Cassandra, Options};
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::Mysql;
use rowferry_tests::rig::PASSWORD;
use rowferry_tests::target::Cluster;
use rowferry_tests::{block_on, until};

use crate::rig_between;

const SETTINGS: &str = "authenticator: PasswordAuthenticator
auto_bootstrap: false
batch_size_warn_threshold: 2KiB
unlogged_batch_across_partitions_warn_threshold: 4";

#[test]
fn writes_go_straight_to_their_replicas_under_the_clusters_own_thresholds() {
    let first = Options {
        extra_yaml: SETTINGS,
        login: Some(("cassandra", "cassandra")),
        ..Options::default()
    };
    let nodes = [
        Cassandra::start(first.clone()),
        Cassandra::start(Options { address: "127.0.0.2", ..first }),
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

    rig.rowferry("run").expect(78, &["cannot log in to the target"]);
    rig.target_address = format!("ferry:{PASSWORD}x@{}", nodes[0].address());
    rig.configure("");
    rig.rowferry("run").expect(78, &["cannot log in to the target"]);
    rig.target_address = format!("ferry:{PASSWORD}@{}", nodes[0].address());
    rig.configure("[target.replication]\ndatacenter1 = 3");
    rig.rowferry("check")
        .expect(78, &["asks for 3 replicas in \"datacenter1\", which has 2 nodes"]);
    rig.configure("");
    rig.rowferry("check").expect(0, &["'datacenter1': 2"]);

    rig.configure("[target.replication]\ndatacenter1 = 1");
    rig.create_keyspace();
    rig.cql("CREATE TABLE $.t (a int, b text, note text, PRIMARY KEY ((a, b)))");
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
}
