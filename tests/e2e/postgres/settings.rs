//! The server's settings and our role's rights.

use super::{rig, rig_with};
use crate::{apply_fixes, numbered_table};

#[test]
fn check_lists_every_problem_at_once_and_its_fixes_work() {
    let (mut source, rig) = rig_with("check_all", &[]);
    let name = &rig.name;
    rig.sql(
        "CREATE SCHEMA locked; CREATE TABLE locked.t (id int PRIMARY KEY);
         CREATE TABLE guarded (id int PRIMARY KEY); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
         CREATE TABLE coded (code int NOT NULL UNIQUE); INSERT INTO guarded VALUES (1); INSERT INTO coded VALUES (1)",
    );
    rig.admin(&format!("REVOKE {name}_app FROM {name}; ALTER ROLE {name} NOREPLICATION; GRANT SELECT ON guarded, coded TO {name}"));
    source.root().run("ALTER SYSTEM SET wal_level = replica");
    source.restart();
    let found = rig.rowferry("check").expect(
        78,
        &[
            "wal_level = replica",
            "REPLICATION;",
            "table locked.t: we may not use its schema",
            "table locked.t: we may not read it",
            "table public.guarded: row-level security may hide",
            "table public.coded: it has no replica identity",
            "we lack CREATE on the database",
            "7 problems",
        ],
    );
    assert_eq!(apply_fixes(&rig, &found), 7);
    source.restart();
    rig.catch_up();
    rig.sql("UPDATE coded SET code = 2");
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 2);
}

#[test]
fn the_database_s_defaults_have_no_effect() {
    let rig = rig("odd_defaults");
    rig.sql(
        "CREATE TYPE pair AS (at timestamptz, b bytea, f float8);
         CREATE TABLE t (id date PRIMARY KEY, at timestamptz, b bytea, f float8, i interval, p pair, r regclass, big text);
         INSERT INTO t SELECT '2020-03-04'::date + n, now(), '\\x5c00ff', 0.1::float8 + 0.2, '1 year 2 days 3 s',
           (now(), '\\x00', 1 / 3::float8)::pair, 't', (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 300) AS i)
         FROM generate_series(1, 3000) AS n",
    );
    let mut settings = vec![
        "DateStyle = 'German, DMY'",
        "IntervalStyle = iso_8601",
        "TimeZone = 'Asia/Kolkata'",
        "bytea_output = escape",
        "extra_float_digits = -10",
        "client_encoding = LATIN1",
        "standard_conforming_strings = off",
        "quote_all_identifiers = on",
        "statement_timeout = 1",
        "lock_timeout = 1",
        "idle_session_timeout = 900",
        "wal_sender_timeout = 100",
        "default_transaction_read_only = on",
        "default_transaction_isolation = serializable",
    ];
    settings.extend((rig.source().version() >= [17, 0]).then_some("transaction_timeout = 100"));
    let name = &rig.name;
    rig.admin(
        &settings
            .iter()
            .map(|setting| format!("ALTER ROLE {name} IN DATABASE {name} SET {setting};"))
            .collect::<String>(),
    );
    let daemon = rig.spawn("run");
    assert_eq!(rig.assert_converges(), 3000);
    rig.sql("SELECT pg_sleep(1); UPDATE t SET id = id + 5000");
    assert_eq!(rig.assert_converges(), 3000);
    assert!(!daemon.log().contains("retrying"), "{}", daemon.log());
}

#[test]
fn we_never_stay_on_as_a_synchronous_standby() {
    let (source, rig) = rig_with("synchronous", &["--synchronous_commit=local"]);
    numbered_table(&rig, "t", 3);
    let set_standbys = |names: &str| {
        source.root().run(&format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'"));
        source.root().run("SELECT pg_reload_conf()");
        rowferry_tests::until("the setting", || {
            source.root().value::<String>("SHOW synchronous_standby_names") == names
        });
    };
    for names in ["*", "ANY 1 (other, \"RowFerry\")"] {
        set_standbys(names);
        rig.rowferry("check").expect(78, &["commits would wait on rowferry"]);
    }
    set_standbys("other");
    let daemon = rig.spawn("run");
    rig.wait();
    set_standbys("FIRST 1 (other, *)");
    daemon.finish().expect(65, &["synchronous_standby_names holds *"]);
}
