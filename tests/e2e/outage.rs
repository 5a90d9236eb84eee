//! An outage of either end is waited out, visibly.

use rowferry_tests::cassandra::{Cassandra, Options};
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::proxy::Proxy;
use rowferry_tests::rig::Rig;
use rowferry_tests::until;
use rustix::process::Signal;

use crate::{numbered_table, rig_between, rig_from, rig_on, slow_copy, waits_for};

fn until_copying(rig: &Rig) {
    until("the copy to begin", || rig.status()["tables"][0]["phase"] == "copying");
}

fn until_lag_shows(rig: &Rig) {
    until("the lag to grow", || rig.status()["lag_seconds"].as_f64() > Some(4.0));
}

fn of_the_source(dialect: Dialect) {
    let mut source = Database::start(dialect, &[]);
    let rig = rig_from("source_outage", &source);
    numbered_table(&rig, "t", 20_000);
    rig.configure(&slow_copy(3000));
    source.shut_down();
    let _daemon = rig.spawn("run");
    until("the outage to show", || waits_for(&rig, "cannot reach the source"));
    rig.rowferry("wait --timeout 200ms").expect(1, &["cannot reach the source"]);
    source.server.resume();

    until_copying(&rig);
    source.crash();
    until("the outage to show", || rig.status()["state"] == "retrying");
    source.server.resume();
    source.await_ready();
    rig.sql("DELETE FROM t WHERE id % 100 = 0");
    rig.assert_converges();

    if dialect == Mysql {
        rig.sql("SET GLOBAL offline_mode = ON");
        until("offline mode to count as an outage", || waits_for(&rig, "offline mode"));
        rig.sql("SET GLOBAL offline_mode = OFF");
        rig.wait();
    }
    if dialect == Postgres {
        // This returns only once we have confirmed all of its WAL.
        source.restart();
    } else {
        source.server.signal(Signal::STOP);
        until_lag_shows(&rig);
        until("the silence to count as an outage", || waits_for(&rig, "silent"));
        source.server.signal(Signal::CONT);
    }
    rig.sql("DELETE FROM t WHERE id % 100 = 1");
    assert_eq!(rig.assert_converges(), 19_600);
    assert_eq!(rig.status()["state"], "running");
}

#[test]
fn of_the_target() {
    let mut target = Cassandra::start(Options { sync_each_write: true, ..Options::default() });
    let mut rig = rig_between("target_outage", &Database::shared(Mysql), &target);
    numbered_table(&rig, "t", 20_000);
    rig.configure(&slow_copy(3000));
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
    assert_eq!(rig.assert_converges(), 19_800);
}

fn of_the_log_connection_alone(dialect: Dialect) {
    let rig = rig_on("silent_log", dialect);
    let proxy = Proxy::to(rig.source_port);
    let url = rig.source_url().replace(&rig.source_port.to_string(), &proxy.port.to_string());
    rig.configure_with_url(&format!("{url}?sslmode=disable"), "");
    numbered_table(&rig, "t", 10);
    let daemon = rig.spawn("run");
    rig.wait();
    proxy.silence_log();
    rig.sql("DELETE FROM t WHERE id = 1");
    until_lag_shows(&rig);
    assert_eq!(rig.assert_converges(), 9);
    assert!(daemon.log().contains("silent"));
}

#[test]
fn of_the_target_for_longer_than_the_sources_would_wait_for_a_reader() {
    let target = Cassandra::start(Options::default());
    let sources = Dialect::ALL.map(|dialect| {
        Database::start(
            dialect,
            &[dialect.pick("--net-write-timeout=1", "--wal_sender_timeout=1s")],
        )
    });
    let rigs = sources.each_ref().map(|source| rig_between("stalled_target", source, &target));
    let daemons = rigs.each_ref().map(|rig| {
        numbered_table(rig, "t", 1);
        let daemon = rig.spawn("run");
        rig.wait();
        daemon
    });
    target.server.signal(Signal::STOP);
    // More than our queues and the sockets hold, so that each sender blocks.
    rigs.iter().for_each(|rig| rig.source().fill("t", 1..150_000, "n, n, REPEAT('x', 200)"));
    // Past the limits that we set ourselves, too.
    rigs.iter().for_each(|rig| {
        until("the lag to grow", || rig.status()["lag_seconds"].as_f64() > Some(35.0))
    });
    target.server.signal(Signal::CONT);
    for (rig, daemon) in rigs.iter().zip(daemons) {
        assert_eq!(rig.assert_converges(), 150_000);
        assert_eq!(
            daemon.log().matches("following the log from").count(),
            1,
            "nothing was read twice"
        );
    }
}

on_sources!(all: [of_the_source of_the_log_connection_alone]);
