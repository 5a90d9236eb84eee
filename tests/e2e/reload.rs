//! New settings for a running daemon, and the limits that protect the source.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect;
use rowferry_tests::http::{get, metric};
use rowferry_tests::process::free_port;
use rowferry_tests::target::Target;
use rowferry_tests::until;
use rustix::process::Signal;

use crate::{numbered_table, rig, rig_on, rig_to};

fn the_rate_holds_and_it_and_the_workers_change_during_a_copy(dialect: Dialect) {
    const RATE: u64 = 100;
    let rig = rig_on("throttled", dialect);
    numbered_table(&rig, "t", 10_000);
    rig.configure(&format!("[snapshot]\nworkers = 1\nmax_rows_per_second = {RATE}"));
    let (started, daemon) = (Instant::now(), rig.spawn("run"));
    let copied = || rig.status()["tables"][0]["rows_copied"].as_u64().unwrap_or(0);
    until("some splits", || copied() > RATE);
    let sessions = format!(
        "SELECT COUNT(*) FROM {} = '{}'",
        dialect.pick("information_schema.processlist WHERE user", "pg_stat_activity WHERE usename"),
        rig.name
    );
    let connections = || Database::shared(dialect).root().value::<u64>(&sessions);
    assert!(connections() < 9);

    rig.configure(&format!("[snapshot]\nworkers = 9\nmax_rows_per_second = {RATE}"));
    daemon.signal(Signal::HUP);
    until("more workers", || connections() > 9);
    rig.sql("DELETE FROM t WHERE id % 10 = 0");
    let rows = copied();
    assert!(
        rows <= RATE * (started.elapsed().as_secs() + 2),
        "{rows} rows in {:?}",
        started.elapsed()
    );

    rig.configure("");
    rig.rowferry("reload").expect(0, &["reloaded"]);
    assert_eq!(rig.assert_converges(), 9000);
    assert_eq!(
        daemon.log().matches("following the log from").count(),
        1,
        "the log was not disturbed"
    );
}

fn more_workers_than_the_source_allows_do_not_stop_the_copy(dialect: Dialect) {
    let rig = rig_on("crowded", dialect);
    numbered_table(&rig, "t", 5000);
    let limit = dialect.pick("USER $ WITH MAX_USER_CONNECTIONS 10", "ROLE $ CONNECTION LIMIT 10");
    rig.admin(&format!("ALTER {}", limit.replace('$', &rig.name)));
    rig.configure("[snapshot]\nworkers = 12");
    rig.catch_up().expect(0, &["of 12 workers"]);
    assert_eq!(rig.reader().assert_all_equal(), 5000);
}

fn tables_come_and_go_under_load<T: Target>(dialect: Dialect) {
    let rig = rig_to::<T>("relisted", &Database::shared(dialect));
    ["a", "b"].iter().for_each(|table| numbered_table(&rig, table, 50));
    rig.configure("[[table]]\nfrom = 'a'");
    let daemon = rig.spawn("run");
    rig.wait();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut source = rig.source();
            for round in (0..2000).take_while(|_| !is_done.load(Relaxed)) {
                source.run(&format!("UPDATE a SET n = {round} WHERE id = {0}; UPDATE b SET n = {round} WHERE id = {0}", round % 50));
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        for (settings, tables) in [("", 2), ("skip = ['a']", 1), ("", 2)] {
            rig.configure(settings);
            daemon.signal(Signal::HUP);
            rig.wait();
            assert_eq!(rig.status()["tables"].as_array().unwrap().len(), tables, "{settings}");
            rig.rowferry("check").expect(0, &[]);
            rig.sql("DELETE FROM a WHERE id = 7");
        }
        is_done.store(true, Relaxed);
    });
    assert_eq!(rig.assert_converges(), 99);
}

#[test]
fn a_bad_file_leaves_the_old_settings_running() {
    let (rig, port) = (rig("bad_reload"), free_port());
    ["t", "u"].iter().for_each(|table| numbered_table(&rig, table, 9));
    rig.sql("CREATE TABLE keyless (n INT)");
    let configure = |source: &str, rest: &str| {
        rig.configure(&format!("{source}\n[metrics]\nlisten = '127.0.0.1:{port}'\n{rest}"));
    };
    let at_daemon = |command| rig.spawn_bare(&[command, "--state-dir", "state"]).finish();
    let good = "skip = ['keyless']";
    configure(good, "");
    at_daemon("reload").expect(1, &["no daemon is running"]);
    let daemon = rig.spawn("run");
    rig.wait();
    for (id, (source, rest, message)) in [
        (good, "[snapshot", "line 10"),
        (good, "[snapshot]\nworkers = 0", "`workers` must be"),
        (good, "[snapshot]\nmax_rows_per_second = 0", "must be 1 or more"),
        (good, "[snapshot]\nmax_rows_per_second = 5\n[[table]]\nfrom = 'tt'", "shows no table tt"),
        ("", "", "no primary key"),
        (good, "[target.replication]\ndc = 1", "a change to [target] needs a restart"),
    ]
    .into_iter()
    .enumerate()
    {
        configure(source, rest);
        daemon.signal(Signal::HUP);
        until(message, || daemon.log().contains(message));
        at_daemon("reload").expect(78, &["the old settings stay", message]);
        rig.sql(&format!("DELETE FROM t WHERE id = {id}"));
        at_daemon("wait").expect(0, &[]);
        assert_eq!(rig.reader().assert_equal("t", "t"), 8 - id as u64);
        assert!(
            !at_daemon("status")
                .expect(0, &["running", "refused"])
                .stdout
                .contains("rows a second")
        );
    }
    std::fs::remove_file(rig.path("pipeline.toml")).unwrap();
    at_daemon("reload").expect(78, &["No such file"]);
    assert_eq!(metric(port, "rowferry_reload_failed"), Some(1.0));

    configure("skip = ['keyless', 'u']", "");
    let clean = std::fs::read_to_string(rig.path("pipeline.toml")).unwrap();
    std::fs::write(rig.path("pipeline.toml"), format!("\u{feff}{}", clean.replace('\n', "\r\n")))
        .unwrap();
    rig.rowferry("reload").expect(0, &[]);
    rig.wait();
    assert_eq!(metric(port, "rowferry_reload_failed"), Some(0.0));
    assert!(!get(port, "/metrics").unwrap().contains("rowferry_table_phase{table=\"u\""));
}

on_sources!(all: [the_rate_holds_and_it_and_the_workers_change_during_a_copy more_workers_than_the_source_allows_do_not_stop_the_copy]);
on_pairs!(tables_come_and_go_under_load);
