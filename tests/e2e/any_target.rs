//! What must hold on either target, from any source.

use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::rig::Rig;
use rowferry_tests::target::Target;
use rowferry_tests::{eventually, until};

use crate::{numbered_table, rig_to};

fn rig<T: Target>(name: &str, dialect: Dialect) -> Rig<T> {
    rig_to(name, &Database::shared(dialect))
}

fn one_key_changed_over_and_over_in_a_transaction_ends_with_its_last_value<T: Target>(
    dialect: Dialect,
) {
    let rig = rig::<T>("churned", dialect);
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (2, 2, 2)");
    let _daemon = rig.spawn("run");
    rig.wait();
    rig.sql(
        "BEGIN; INSERT INTO t VALUES (1, 1, 1); DELETE FROM t; INSERT INTO t VALUES (1, 2, NULL), (2, NULL, NULL);
         UPDATE t SET a = 3 WHERE id = 1; COMMIT",
    );
    assert_eq!(rig.assert_converges(), 2);
}

fn rows_of_null_and_of_keys_alone_exist_and_keys_stay_apart<T: Target>(dialect: Dialect) {
    let rig = rig::<T>("bare_rows", dialect);
    rig.sql(
        "CREATE TABLE pairs (a VARCHAR(9), b VARCHAR(9), PRIMARY KEY (a, b));
         INSERT INTO pairs VALUES ('x_y', 'z'), ('x', 'y_z');
         CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, NULL, NULL), (2, 2, NULL)",
    );
    let _daemon = rig.spawn("run");
    assert_eq!(rig.assert_converges(), 4);
    for (change, rows) in [
        ("INSERT INTO pairs VALUES ('x_', 'y'), ('x', '_y'); UPDATE t SET a = NULLIF(id, 2)", 6),
        ("DELETE FROM pairs WHERE a = 'x'; UPDATE t SET a = NULL, b = NULLIF(id, 1)", 4),
    ] {
        rig.sql(change);
        assert_eq!(rig.assert_converges(), rows);
    }
}

fn a_name_that_the_target_cannot_hold_is_refused_until_to_gives_another<T: Target>(
    dialect: Dialect,
) {
    let rig = rig::<T>("odd_table", dialect);
    numbered_table(&rig, dialect.pick("`order lines`", "\"order lines\""), 2);
    rig.rowferry("run").expect(78, &["give order lines a [[table]] whose `to`"]);
    rig.configure("[[table]]\nfrom = 'order lines'\nto = 'lines'");
    rig.catch_up();
    assert_eq!(rig.reader().assert_equal("order lines", "lines"), 2);
}

/// Starts two pipelines together, on a table `t` of two rows.
pub(crate) fn assert_one_rival_is_refused(rig: &Rig<impl Target>) {
    numbered_table(rig, "t", 2);
    let (source, target) = (rig.source_url(), rig.target_url());
    let start =
        |name| rig.spawn_bare(&["run", "--name", name, "--source", &source, "--target", &target]);
    let mut rivals = vec![start("one"), start("two")];
    let loser = eventually("a refusal", || {
        rivals.iter_mut().position(|rival| rival.exit_status().is_some())
    });
    let refusal = rivals.remove(loser).finish();
    assert!(refusal.stderr.contains("has another owner"), "{refusal:?}");
    until("the winner's copy", || rivals[0].log().contains("copied 2 rows"));
}

on_pairs! {
    one_key_changed_over_and_over_in_a_transaction_ends_with_its_last_value
    rows_of_null_and_of_keys_alone_exist_and_keys_stay_apart
    a_name_that_the_target_cannot_hold_is_refused_until_to_gives_another
}
