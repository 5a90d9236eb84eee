//! The files of `deploy/`, on the programs that read them.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::*;
use rowferry_tests::http::get;
use rowferry_tests::process::{free_port, read_text};
use rowferry_tests::prometheus::{Prometheus, program};
use rowferry_tests::until;
use serde_json::Value;

use crate::{numbered_table, rig, rig_from};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");

fn deployed(file: &str) -> String {
    read_text(&Path::new(DEPLOY).join(file))
}

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let done = command.current_dir(DEPLOY).output().unwrap();
    assert!(
        done.status.success(),
        "{}",
        String::from_utf8_lossy(&[done.stdout, done.stderr].concat())
    );
    String::from_utf8(done.stdout).unwrap()
}

#[test]
fn the_unit_scores_1_6_or_better() {
    let arguments = ["security", "--offline=true", "--threshold=16", "systemd/rowferry@.service"];
    assert!(succeeds(Command::new("systemd-analyze").args(arguments)).contains("Overall exposure"));
}

#[test]
fn each_alert_passes_its_tests_and_has_an_entry_in_the_manual() {
    succeeds(Command::new(program("promtool")).args([
        "test",
        "rules",
        "prometheus/alerts.test.yml",
    ]));
    let (rules, tests) =
        (deployed("prometheus/alerts.yml"), deployed("prometheus/alerts.test.yml"));
    let alerts =
        Vec::from_iter(rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")));
    let entries = include_str!("../../docs/operations.md")
        .lines()
        .filter_map(|line| line.strip_prefix("### "));
    assert_eq!(alerts, Vec::from_iter(entries.filter(|entry| entry.starts_with("Rowferry"))));
    for alert in alerts {
        let runbook = format!("runbook: docs/operations.md#{}\n", alert.to_lowercase());
        assert!(rules.contains(&runbook) && tests.contains(&runbook), "{alert}");
    }
}

/// Each as `name{label,label} type`.
fn families(scrape: &str) -> impl Iterator<Item = String> {
    scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')).map(
        |(name, kind)| {
            assert!(scrape.contains(&format!("# HELP {name} ")), "{name} has no help");
            let series = scrape
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix('{')?.split_once('}'));
            let labels = series.map(|(pairs, _)| {
                Vec::from_iter(pairs.split(',').filter_map(|pair| pair.split('=').next()))
            });
            format!(
                "{name}{} {kind}",
                labels.map_or(String::new(), |labels| format!("{{{}}}", labels.join(",")))
            )
        },
    )
}

#[test]
fn every_query_finds_its_series_in_a_real_prometheus_and_the_manual_lists_them_all() {
    let capped = Database::start(Postgres, &["--max_slot_wal_keep_size=1GB"]);
    let pipelines = [(rig("scraped"), free_port()), (rig_from("scraped", &capped), free_port())];
    let mut daemons = Vec::from_iter(pipelines.iter().map(|(rig, port)| {
        numbered_table(rig, "t", 10);
        rig.configure(&format!("[metrics]\nlisten = '127.0.0.1:{port}'"));
        rig.set_first("on_bad_row = 'park'");
        rig.spawn("run")
    }));
    let [(mysql, mysql_port), (postgres, postgres_port)] = &pipelines;
    let config = deployed("prometheus/prometheus.yml")
        .replace("alerts.yml", &format!("{DEPLOY}/prometheus/alerts.yml"))
        .replace("15s", "250ms")
        .replace("9464\"", &format!("{mysql_port}\", \"127.0.0.1:{postgres_port}\""));
    let prometheus = Prometheus::start(&format!("global:\n  evaluation_interval: 500ms\n{config}"));
    postgres.wait();
    mysql.wait();
    mysql.cql("DELETE FROM $.t WHERE id = 3");
    mysql.rowferry("verify").expect(1, &["1 missing"]);
    mysql.sql("SET sql_mode = ''; CREATE TABLE dates (day DATE PRIMARY KEY); INSERT INTO dates VALUES ('2019-00-07')");
    mysql.wait();

    let scrapes = pipelines.each_ref().map(|(_, port)| get(*port, "/metrics").unwrap());
    let listed = include_str!("../../docs/metrics.md").lines().filter_map(|line| {
        let (series, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        (!series.contains('/')).then(|| format!("{series} {}", rest.split(' ').next().unwrap()))
    });
    assert_eq!(
        BTreeSet::from_iter(scrapes.iter().flat_map(|scrape| families(scrape))),
        BTreeSet::from_iter(listed)
    );
    std::fs::write(mysql.path("scrape"), scrapes[0].split_once("\r\n\r\n").unwrap().1).unwrap();
    let scrape = std::fs::File::open(mysql.path("scrape")).unwrap();
    succeeds(Command::new(program("promtool")).args(["check", "metrics"]).stdin(scrape));

    let dashboard: Value = serde_json::from_str(&deployed("grafana/rowferry.json")).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = Vec::from_iter(targets.map(|target| target["expr"].as_str().unwrap()));
    assert!(queries.len() > 15);
    for query in queries {
        let query = query.replace("$instance", ".*").replace("$__rate_interval", "1m");
        until(&query, || {
            postgres.sql("UPDATE t SET n = 1 WHERE id = 1");
            prometheus.query(&query).iter().any(|series| series["value"][1] != "NaN")
        });
    }

    let rules = || prometheus.api("rules")["groups"][0]["rules"].as_array().unwrap().clone();
    for rule in rules() {
        let query = rule["query"].as_str().unwrap();
        prometheus.query(query);
        // A healthy daemon matches no rule, but must have every series that one reads.
        let words = query.split(|c: char| !c.is_ascii_lowercase() && c != '_');
        for metric in words.filter(|word| word.starts_with("rowferry_")) {
            until(metric, || !prometheus.query(metric).is_empty());
        }
    }
    let expect_raised = |expected: &[&str]| {
        until(&format!("just {expected:?}"), || {
            let rules = rules();
            let raised =
                rules.iter().filter(|rule| rule["state"] != "inactive" || rule["health"] != "ok");
            Vec::from_iter(raised.map(|rule| &rule["name"])) == expected
        });
    };
    expect_raised(&["RowferryParkedRows", "RowferryVerifyDifferences"]);
    daemons.remove(0).terminate();
    expect_raised(&["RowferryHalted"]);
    let _restarted = mysql.spawn("run");
    postgres.rowferry("pause").expect(0, &[]);
    expect_raised(&["RowferryLeftPaused", "RowferryParkedRows", "RowferryVerifyDifferences"]);
    mysql.rowferry("verify --repair").expect(1, &["1 repaired"]);
    expect_raised(&["RowferryLeftPaused", "RowferryParkedRows"]);
}
