//! An outage of either end is waited out, visibly.

use rowferry_tests::cassandra::{Cassandra, Options};
use rowferry_tests::mysql::Mysql;
use rowferry_tests::rig::Rig;
use rowferry_tests::until;
use rustix::process::Signal;

use crate::{numbered_table, rig_between, rig_from, waits_for};

fn until_copying(rig: &Rig) {
    until("the copy to begin", || rig.status()["tables"][0]["phase"] == "copying");
}

fn until_lag_shows(rig: &Rig) {
    until("the lag to grow", || rig.status()["lag_seconds"].as_f64() > Some(4.0));
}

#[test]
fn of_the_source() {
    let mut source = Mysql::start(&[]);
    let rig = rig_from("source_outage", &source);
    numbered_table(&rig, "t", 120_000);
    source.server.stop("TERM");
    let _daemon = rig.spawn("run");
    until("the outage to show", || waits_for(&rig, "cannot reach the source"));
    rig.rowferry("wait --timeout 200ms").expect(1, &["cannot reach the source"]);
    source.server.resume();

    until_copying(&rig);
    source.server.stop("KILL");
    until("the outage to show", || rig.status()["state"] == "retrying");
    source.server.resume();
    source.await_ready();
    rig.sql("DELETE FROM t WHERE id % 100 = 0");
    rig.assert_converges();

    rig.sql("SET GLOBAL offline_mode = ON");
    until("offline mode to count as an outage", || waits_for(&rig, "offline mode"));
    rig.sql("SET GLOBAL offline_mode = OFF");
    rig.wait();

    source.server.signal(Signal::STOP);
    until_lag_shows(&rig);
    until("the silence to count as an outage", || waits_for(&rig, "silent"));
    source.server.signal(Signal::CONT);
    rig.sql("DELETE FROM t WHERE id % 100 = 1");
    assert_eq!(rig.assert_converges(), 117_600);
    assert_eq!(rig.status()["state"], "running");
}

#[test]
fn of_the_target() {
    let mut target = Cassandra::start(Options { sync_each_write: true, ..Options::default() });
    let mut rig = rig_between("target_outage", &Mysql::shared(), &target);
    numbered_table(&rig, "t", 60_000);
    let daemon = rig.spawn("run");
    until_copying(&rig);
    target.server.stop("KILL");
    rig.sql("DELETE FROM t WHERE id % 100 = 0");
    until("the outage to show", || waits_for(&rig, "cannot reach the target"));
    until("the concurrency to fall", || rig.status()["write_concurrency"] == 2);
    until_lag_shows(&rig);
    target.resume();
    rig.target = target.client.clone();
    rig.assert_converges();

    target.server.signal(Signal::STOP);
    rig.sql("UPDATE t SET n = 7 WHERE id < 5000");
    until_lag_shows(&rig);
    // A drain that cannot finish gives up, and keeps the checkpoint short of those writes.
    daemon.terminate().expect(0, &["giving up on unacknowledged writes"]);
    rig.sql("UPDATE t SET n = NULL WHERE id < 2500");
    let _daemon = rig.spawn("run");
    target.server.signal(Signal::CONT);
    assert_eq!(rig.assert_converges(), 59_400);
}
