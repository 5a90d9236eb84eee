//! What `check` finds at the source and in the settings.

use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::process::free_port;
use rowferry_tests::rig::PASSWORD;
use rowferry_tests::target::Target;

use crate::{apply_fixes, numbered_table, rig, rig_from};

#[test]
fn prints_the_plan_and_changes_nothing() {
    let rig = rig("check_plan");
    numbered_table(&rig, "t", 100);
    let plan = [
        "check_plan.t -> t: about 100 rows",
        "CREATE KEYSPACE",
        "\"note\" text",
        "PRIMARY KEY ((\"id\"))",
    ];
    rig.rowferry("check").expect(0, &plan);
    assert!(!rig.path("state").exists() && rig.target.tables(&rig.name).is_empty());

    let _daemon = rig.spawn("run");
    rig.wait();
    let beside_daemon = rig.rowferry("check").expect(0, &["resumes"]);
    assert!(!beside_daemon.stdout.contains("CREATE"));
}

fn lists_every_problem_at_once_and_its_fixes_work(dialect: Dialect) {
    let flags = [
        "--binlog-format=MIXED",
        "--binlog-row-image=MINIMAL",
        "--binlog-row-metadata=MINIMAL",
        "--loose-gtid-mode=OFF",
    ];
    let source = Database::start(dialect, &flags);
    let rig = rig_from("check_all", &source);
    numbered_table(&rig, "t", 3);
    let name = &rig.name;
    rig.sql(&format!(
        "CREATE TABLE keyless (v INT);
         REVOKE ALL PRIVILEGES, GRANT OPTION FROM {name};
         GRANT INSERT ON {name}.* TO {name}"
    ));
    let (problems, statements) =
        if dialect == Mysql { ("10 problems", 8) } else { ("9 problems", 7) };
    rig.configure("skpi = ['keyless']");
    let found = rig.rowferry("check").expect(
        78,
        &["line 7: unknown setting `skpi`", "`skip`", "keyless: it has no primary key", problems],
    );

    assert_eq!(apply_fixes(&rig, &found), statements);
    rig.configure("skip = ['keyless']");
    rig.catch_up();
    assert_eq!(rig.reader().assert_equal("t", "t"), 3);
}

#[test]
fn a_binlog_that_is_off_filtered_or_without_a_barrier_is_refused() {
    let blind = Database::start(
        Mysql,
        &["--gtid-mode=OFF", "--performance-schema=OFF", "--binlog-do-db=other"],
    );
    let problems = ["leaves check_blind out of its binlog", "gtid_mode=ON"];
    rig_from("check_blind", &blind).rowferry("check").expect(78, &problems);
    let unlogged = Database::start(Mysql, &["--skip-log-bin", "--gtid-mode=OFF"]);
    rig_from("check_unlogged", &unlogged).rowferry("run").expect(78, &["keeps no binlog"]);
}

#[test]
fn bad_logins_and_addresses_are_named_for_both_ends() {
    let rig = rig("check_login");
    let wrong_password = rig.source_url().replace(PASSWORD, &format!("{PASSWORD}x"));
    let nobody_there = format!("cassandra://127.0.0.1:{}/k", free_port());
    let with = |command, source: &str, target: &str| {
        rig.spawn_bare(&[command, "--source", source, "--target", target]).finish()
    };
    with("check", &wrong_password, &nobody_there)
        .expect(78, &["Access denied", "cannot reach the target"]);
    with("run", &wrong_password, &rig.target_url()).expect(78, &["Access denied"]);
    with("run", &format!("{}x", rig.source_url()), &rig.target_url())
        .expect(78, &["no database `check_loginx`"]);
    with("run", "oracle://db/x", "cassandra://host").expect(78, &["source URL", "target URL"]);
    rig.spawn_bare(&["run", "--state-dir", "x"]).finish().expect(2, &["--source"]);
    rig.spawn_bare(&["run"]).finish().expect(2, &["Usage"]);
    rig.spawn_bare(&["run", &rig.source_url()]).finish().expect(2, &["mysql://..."]);
    rig.spawn_bare(&["check", "-c", &rig.source_url()]).finish().expect(78, &["mysql://..."]);
    rig.spawn_bare(&["run", "-c", "absent.toml"]).finish().expect(78, &["absent.toml"]);
}

#[test]
fn two_urls_are_enough_to_run() {
    let rig = rig("quick_start");
    numbered_table(&rig, "wanted", 5);
    numbered_table(&rig, "other", 5);
    let (source, target) = (rig.source_url(), rig.target_url());
    let flags = ["--source", &source, "--target", &target, "--table", "want*"];
    let command = |name: &str| rig.spawn_bare(&[&[name][..], &flags].concat());
    let waiter = command("wait");
    let daemon = command("run");
    waiter.finish().expect(0, &[]);
    let stranger =
        rig.spawn_bare(&["wait", "--source", &source, "--target", &format!("{target}2")]);
    stranger.finish().expect(78, &["replicates \"quick_start\" into \"quick_start\""]);
    assert_eq!(rig.target.tables(&rig.name), ["wanted"]);
    assert_eq!(rig.reader().assert_equal("wanted", "wanted"), 5);
    daemon.terminate();
    command("status").finish().expect(0, &["rowferry: stopped", "wanted", "5 rows copied"]);
}

#[test]
fn a_table_that_our_account_cannot_see_is_not_passed_over() {
    let rig = rig("unseen");
    numbered_table(&rig, "seen", 1);
    numbered_table(&rig, "secret", 1);
    rig.sql("REVOKE SELECT ON unseen.* FROM unseen; GRANT SELECT ON unseen.seen TO unseen");
    let daemon = rig.spawn("run");
    rig.wait();
    rig.sql("DELETE FROM secret");
    daemon.finish().expect(65, &["table unseen.secret is selected, but we cannot see it"]);
}

on_sources!(all: [] binlog: [lists_every_problem_at_once_and_its_fixes_work]);
