//! Large values that an update leaves alone, and so out of the log.

use rowferry_tests::database::Dialect::Postgres;
use rowferry_tests::rig::Rig;
use rowferry_tests::until;

use super::{rig, rig_with};
use crate::barrier::{with_commit_held, with_synchronous_replicas};

fn toasted_table(rig: &Rig, rows: u64, kilobytes: u32) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL");
    rig.source().fill("t", 0..rows, &format!("n, 0, repeat(md5(n::text), 32 * {kilobytes})"));
}

#[test]
fn values_survive_updates_and_key_changes_during_the_copy() {
    let rig = rig("toast_copy");
    toasted_table(&rig, 12_000, 9);
    rig.sql("DELETE FROM t WHERE id < 500");
    rig.sql("VACUUM t");
    rig.configure("[snapshot]\nworkers = 1");
    let _daemon = rig.spawn("run");
    until("the first split", || rig.status()["tables"][0]["rows_copied"].as_u64() > Some(0));
    // From pages that are not yet copied into the free room of those that are, and on again.
    rig.sql("UPDATE t SET n = 1 WHERE id BETWEEN 10000 AND 10400; UPDATE t SET id = -id WHERE id > 11000; UPDATE t SET n = 2 WHERE id < 0");
    rig.sql("UPDATE t SET id = id - 20000 WHERE id < -11500; DELETE FROM t WHERE id < -31900");
    assert_eq!(rig.status()["tables"][0]["phase"], "copying");
    assert_eq!(rig.assert_converges(), 11_401);
}

#[test]
fn once_caught_up_only_a_key_change_reads_the_table() {
    let rig = rig("toast_unread");
    toasted_table(&rig, 50, 300);
    rig.catch_up();
    rig.sql("UPDATE t SET n = 1");
    rig.catch_up();
    let versions = format!("SELECT WRITETIME(n), WRITETIME(body) FROM {}.t", rig.name);
    assert!(rig.target.rows::<(i64, i64)>(&versions).iter().all(|(n, body)| n > body));
    // Far more than one look-up keeps.
    rig.sql("UPDATE t SET id = id + 100");
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 50);
}

#[test]
fn a_look_up_waits_until_its_transaction_is_visible() {
    let (_source, rig) = rig_with("toast_held", with_synchronous_replicas(Postgres));
    toasted_table(&rig, 3, 9);
    let _daemon = rig.spawn("run");
    rig.wait();
    with_commit_held(&rig, "UPDATE t SET id = 10 WHERE id = 1", || {
        until("the wait to show as lag", || rig.status()["lag_seconds"].as_f64() > Some(3.0));
        assert!(crate::waits_for(&rig, "to become visible"));
    });
    assert_eq!(rig.assert_converges(), 3);
}
