//! Metrics, probes, the page, status and progress.

use std::net::TcpListener;
use std::process::Command;

use rowferry_tests::http::{find_sample, get, request};
use rowferry_tests::process::free_port;
use rowferry_tests::{eventually, until};

use crate::{BINARY, numbered_table, rig, slow_copy};

fn sample(metrics: &str, series: &str) -> f64 {
    find_sample(metrics, series).unwrap_or_else(|| panic!("no {series} in:\n{metrics}"))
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
fn the_page_keeps_markup_as_text_loads_nothing_and_changes_nothing() {
    const NAME: &str = "<img src=x onerror=alert(1)>&'\"";
    let (rig, port) = (rig("page"), free_port());
    numbered_table(&rig, &format!("`{NAME}`"), 3);
    let settings =
        format!("[metrics]\nlisten = '127.0.0.1:{port}'\n[[table]]\nfrom = {NAME:?}\nto = 't'");
    rig.configure(&settings);
    let _daemon = rig.spawn("run");
    rig.wait();
    rig.configure(&format!("{settings}\n[[table]]\nfrom = '<script>'"));
    rig.rowferry("reload").expect(78, &[]);
    for (method, path) in [("POST", "/"), ("PUT", "/metrics"), ("POST", "/pause"), ("DELETE", "/")]
    {
        assert!(request(port, method, path).unwrap().starts_with("HTTP/1.0 405"));
    }
    assert!(get(port, "/pause").unwrap().starts_with("HTTP/1.0 404"));
    assert_eq!(rig.status()["state"], "running");

    rig.rowferry("pause").expect(0, &[]);
    let page = get(port, "/").unwrap();
    for shown in [
        "content-security-policy: default-src 'none'",
        "page.&lt;img src=x onerror=alert(1)&gt;&amp;'&quot;",
        "shows no table &lt;script&gt;",
        ">following<",
        "3 rows copied",
        "<polyline points=\"",
        "`rowferry resume`",
    ] {
        assert!(page.contains(shown), "{shown} is not in {page}");
    }
    for absent in ["<img", "<script", "<form", "://", rowferry_tests::rig::PASSWORD] {
        assert!(!page.contains(absent), "{absent} is in {page}");
    }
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
    numbered_table(&rig, "t", 10_000);
    rig.configure(&slow_copy(4000));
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
    let plain = rig.catch_up().expect(0, &["copied 10000 rows into t"]);
    assert!(!plain.stderr.contains(['\x1b', '\r', '█']), "{}", plain.stderr);
}
