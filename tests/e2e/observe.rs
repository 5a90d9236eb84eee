//! Metrics, probes, status and progress.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use rowferry_tests::process::free_port;
use rowferry_tests::{eventually, until};

use crate::{BINARY, numbered_table, rig};

fn get(port: u16, path: &str) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok().map(|_| response)
}

fn sample(metrics: &str, series: &str) -> f64 {
    let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in:\n{metrics}")).parse().unwrap()
}

pub(crate) fn metric(port: u16, series: &str) -> Option<f64> {
    get(port, "/metrics").map(|metrics| sample(&metrics, series))
}

#[test]
fn metrics_and_probes_tell_the_truth() {
    let (rig, port) = (rig("metrics"), free_port());
    numbered_table(&rig, "t", 10);
    rig.configure(&format!("[metrics]\nlisten = '127.0.0.1:{port}'"));
    let squatter = TcpListener::bind(("127.0.0.1", port)).unwrap();
    rig.rowferry("run").expect(78, &["cannot serve metrics on"]);
    drop(squatter);

    let mut blocker = rig.source();
    blocker.run("LOCK TABLES t WRITE");
    let _daemon = rig.spawn("run");
    assert!(eventually("the port", || get(port, "/healthz")).starts_with("HTTP/1.0 200"));
    assert!(get(port, "/readyz").unwrap().starts_with("HTTP/1.0 503"));
    drop(blocker);
    rig.wait();
    assert!(get(port, "/readyz").unwrap().starts_with("HTTP/1.0 200"));
    assert!(get(port, "/other").unwrap().starts_with("HTTP/1.0 404"));

    rig.sql("INSERT INTO t (id) VALUES (20); UPDATE t SET n = 9 WHERE id < 3; DELETE FROM t WHERE id < 2");
    rig.wait();
    let metrics = get(port, "/metrics").unwrap();
    for (series, expected) in [
        (r#"rowferry_snapshot_rows_total{table="t"}"#, 10.0),
        (r#"rowferry_changes_applied_total{table="t",op="insert"}"#, 1.0),
        (r#"rowferry_changes_applied_total{table="t",op="update"}"#, 3.0),
        (r#"rowferry_changes_applied_total{table="t",op="delete"}"#, 2.0),
        (r#"rowferry_table_phase{table="t",phase="following"}"#, 1.0),
        (r#"rowferry_table_phase{table="t",phase="copying"}"#, 0.0),
        (r#"rowferry_errors_total{stage="session",kind="retry"}"#, 0.0),
    ] {
        assert_eq!(sample(&metrics, series), expected, "{series}");
    }
    assert!(sample(&metrics, "rowferry_write_duration_seconds_count") >= 2.0);
    assert!(sample(&metrics, "rowferry_source_retained_log_bytes") > 0.0);
    until("an idle lag of zero", || {
        sample(&get(port, "/metrics").unwrap(), "rowferry_lag_seconds") < 0.5
    });
}

#[test]
fn status_works_before_during_and_after_a_run_in_a_deep_directory() {
    let rig = rig("status_life");
    numbered_table(&rig, "t", 4);
    let state_dir = format!("{}/state", "d".repeat(150));
    let deep = format!("--state-dir {state_dir}");
    let status = || rig.spawn_bare(&["status", "--state-dir", &state_dir]).finish();
    status().expect(0, &["stopped", "none yet"]);
    rig.rowferry(&format!("wait --timeout 100ms {deep}")).expect(1, &["no daemon is running"]);
    let daemon = rig.spawn(&format!("run {deep}"));
    rig.rowferry(&format!("wait {deep}")).expect(0, &[]);
    status().expect(0, &["running", "lag", "gtids=", "t  following    4 rows copied"]);
    daemon.kill();
    status().expect(0, &["stopped", "gtids="]);
}

#[test]
fn a_terminal_gets_bars_and_a_pipe_gets_none() {
    let rig = rig("progress");
    numbered_table(&rig, "t", 150_000);
    let file = rig.path("pipeline.toml");
    let command =
        format!("stty cols 120 rows 30; {BINARY} run --until-caught-up -c {}", file.display());
    let terminal =
        Command::new("script").args(["-qec", &command, "/dev/null"]).env("TERM", "xterm").output();
    let drawn = String::from_utf8(terminal.unwrap().stdout).unwrap();
    for phrase in ["█", "of about", "ETA", "caught up"] {
        assert!(drawn.contains(phrase), "{phrase} is not in {drawn}");
    }
    rig.cql("DROP TABLE $.t");
    let plain = rig.catch_up().expect(0, &["copied 150000 rows into t"]);
    assert!(!plain.stderr.contains(['\x1b', '\r', '█']), "{}", plain.stderr);
}
