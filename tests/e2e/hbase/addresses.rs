//! The ways to name a cluster.

use rowferry_tests::hbase::{Hbase, write_site};
use rowferry_tests::process::free_port;
use rowferry_tests::target::{Cluster, Target};

use super::rig;
use crate::numbered_table;

#[test]
fn a_quorum_a_site_file_and_the_rpc_registry_all_lead_to_one_cluster() {
    let (mut rig, hbase) = (rig("addresses"), Hbase::shared());
    numbered_table(&rig, "t", 1);
    let (zookeeper, master, dead) = (hbase.zookeeper_port, hbase.master_port, free_port());
    let rpc_site = format!(
        "hbase.client.registry.impl=RpcConnectionRegistry hbase.masters=localhost:{master}"
    );
    write_site(&rig.path("rpc"), &rpc_site);
    let ways = [
        (format!("hbase://127.0.0.1:{dead},localhost:{zookeeper}"), None),
        (format!("hbase+rpc://127.0.0.1:{dead},127.0.0.1:{master}"), None),
        ("hbase://".into(), Some(hbase.conf_dir.clone())),
        ("hbase://".into(), Some(rig.path("rpc"))),
    ];
    for (id, (url, conf_dir)) in (1..).zip(ways) {
        rig.variables =
            conf_dir.iter().map(|dir| ("HBASE_CONF_DIR", dir.display().to_string())).collect();
        rig.configure_target(&format!("url = '{url}/{}'", rig.name), "");
        rig.sql(&format!("INSERT INTO t (id) VALUES ({id})"));
        rig.catch_up();
        assert_eq!(rig.reader().assert_all_equal(), id + 1);
    }
}

#[test]
fn with_no_namespace_tables_go_into_the_default_one() {
    let rig = rig("no_namespace");
    numbered_table(&rig, "homeless", 2);
    rig.configure_target(&format!("url = 'hbase://{}'", rig.target_address), "");
    rig.catch_up();
    assert!(rig.target.tables("default").contains(&"homeless".into()));
    assert_eq!(rig.target.rows("homeless", "cf").len(), 2);
}

#[test]
fn an_address_that_leads_elsewhere_is_named() {
    let rig = rig("wrong_address");
    numbered_table(&rig, "t", 1);
    let (right, mysql) = (rig.target_url(), rig.source_port);
    for (url, phrase) in [
        (format!("hbase://127.0.0.1:{}/x", free_port()), "ZooKeeper at 127.0.0.1"),
        (format!("hbase://127.0.0.1:{mysql}/x"), "ZooKeeper at 127.0.0.1"),
        (format!("hbase+rpc://127.0.0.1:{mysql}/x"), "malformed reply"),
        (format!("{right}?zookeeper.znode.parent=/other"), "no HBase has registered under /other"),
        ("hbase:///x".into(), "set HBASE_CONF_DIR"),
    ] {
        rig.configure_target(&format!("url = '{url}'"), "");
        assert!(!rig.rowferry("check").expect(78, &[phrase]).stderr.contains("panicked"));
    }
}
