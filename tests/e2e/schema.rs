//! Changes that send no row events, and how little work they take.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::planted::SetOnDrop;
use rowferry_tests::rig::Rig;
use rowferry_tests::target::Target;
use rowferry_tests::until;

use crate::{numbered_table, rig, rig_on, rig_to, seed};

fn harmless_changes_start_no_copy_and_drop_no_data<T: Target>(dialect: Dialect) {
    let mut rig = rig_to::<T>("least_work", &Database::shared(dialect));
    rig.has_other_columns = true;
    rig.sql(dialect.pick(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT) PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (10))",
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT) PARTITION BY RANGE (id); CREATE TABLE p0 PARTITION OF t FOR VALUES FROM (0) TO (10)",
    ));
    rig.sql("INSERT INTO t VALUES (1, 1, 1), (2, 2, 2); CREATE TABLE gone (id INT PRIMARY KEY); INSERT INTO gone VALUES (1)");
    rig.catch_up();
    let run = |steps: &[&str]| steps.iter().for_each(|step| rig.sql(step));
    run(&[
        "INSERT INTO t VALUES (3, NULL, NULL)",
        "ALTER TABLE t ADD c INT",
        "UPDATE t SET c = 7 WHERE id = 1",
    ]);
    let daemon = rig.spawn("run");
    rig.assert_converges();
    run(&[
        "ALTER TABLE t ADD d TEXT",
        "UPDATE t SET d = 'x' WHERE id = 2",
        "CREATE INDEX by_a ON t (a)",
        "ALTER TABLE t ALTER a SET DEFAULT 9",
        dialect.pick(
            "ALTER TABLE t ADD PARTITION (PARTITION p1 VALUES LESS THAN (20))",
            "CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (10) TO (20)",
        ),
        "INSERT INTO t (id) VALUES (11)",
        "ALTER TABLE t DROP b",
        "UPDATE t SET a = 5 WHERE id = 1",
        "DROP TABLE gone",
    ]);
    rig.wait();
    assert_eq!(rig.reader().assert_equal("t", "t"), 4);
    assert!(
        !daemon.log().contains("afresh") && !daemon.log().contains("comparing"),
        "{}",
        daemon.log()
    );
    rig.rowferry("status").expect(0, &["dropped"]);

    // What the source dropped is still there, also after a sweep.
    rig.rowferry("recopy t").expect(0, &[]);
    rig.sql("CREATE VIEW old_b AS SELECT id, CASE WHEN id < 3 THEN id END AS b FROM t; CREATE VIEW old_gone AS SELECT 1 AS id");
    assert_eq!(
        [("old_b", "t"), ("old_gone", "gone")]
            .map(|(view, table)| rig.reader().assert_equal(view, table)),
        [4, 1]
    );
    run(&[
        "DROP VIEW old_b, old_gone",
        "ALTER TABLE t ADD b INT",
        "CREATE TABLE gone (id INT PRIMARY KEY)",
    ]);
    assert_eq!(rig.assert_converges(), 4);
}

fn what_the_target_cannot_follow_halts_with_the_steps(dialect: Dialect) {
    let rig = rig_on("unfollowable", dialect);
    numbered_table(&rig, "t", 2);
    let daemon = rig.spawn("run");
    rig.wait();
    rig.sql("ALTER TABLE t RENAME COLUMN id TO code");
    daemon.finish().expect(65, &["its key changed from (id) to (code)", "`rename`"]);
    rig.configure("[[table]]\nfrom = 't'\nrename = { code = 'id' }");
    rig.catch_up();
    rig.sql(dialect.pick("ALTER TABLE t MODIFY n BIGINT", "ALTER TABLE t ALTER n TYPE bigint"));
    rig.rowferry("run").expect(65, &["its column n is int", "drop the table"]);
    rig.configure("[[table]]\nfrom = 't'\nrename = { code = 'id', n = 'wide' }");
    rig.catch_up();
    let rows = rig
        .target
        .rows::<(i32, Option<i64>)>(&format!("SELECT id, wide FROM {}.t WHERE id = 1", rig.name));
    assert_eq!(rows, [(1, Some(1))]);
}

fn under_halt_each_change_waits_for_a_recopy(dialect: Dialect) {
    let rig = rig_on("schema_halt", dialect);
    numbered_table(&rig, "t", 2);
    rig.set_first("schema_changes = 'halt'");
    for change in ["ALTER TABLE t ADD c INT", "TRUNCATE t"] {
        let daemon = rig.spawn("run");
        rig.wait();
        rig.sql(change);
        daemon.finish().expect(65, &["schema_changes is \"halt\"", "rowferry recopy"]);
        rig.rowferry("run").expect(65, &["schema_changes"]);
        rig.rowferry("recopy t").expect(0, &[]);
        rig.reader().assert_all_equal();
    }
    rig.rowferry("recopy u").expect(78, &["has no table u"]);
    rig.sql("DROP TABLE t");
    rig.rowferry("run").expect(65, &["was dropped"]);
}

#[test]
fn a_table_stays_readable_while_status_says_why_it_is_redone() {
    let rig = rig("readable");
    numbered_table(&rig, "t", 60_000);
    let _daemon = rig.spawn("run");
    rig.wait();
    rig.sql("ALTER TABLE t ADD c INT DEFAULT 5");
    let redoing = || rig.status()["tables"][0]["redoing"].as_str().map(str::to_owned);
    assert!(
        rowferry_tests::eventually("the reason", redoing).starts_with("copying it afresh, since ")
    );
    until("the redo to end", || {
        assert_eq!(
            rig.target
                .rows::<(i32,)>("SELECT id FROM readable.t WHERE id IN (0, 30000, 59999)")
                .len(),
            3
        );
        redoing().is_none()
    });
    assert_eq!(rig.assert_converges(), 60_000);
}

#[test]
fn a_column_whose_add_is_not_in_the_log_is_copied() {
    let rig = rig("unlogged_column");
    numbered_table(&rig, "t", 2);
    rig.catch_up();
    rig.sql("SET sql_log_bin = 0; ALTER TABLE t ADD c INT DEFAULT 5");
    assert_eq!(crate::catch_up_since(&rig, "column c appeared"), 2);
}

/// Each is one transaction, and may fail against what the others have left.
fn random_step(dialect: Dialect, random: &mut fastrand::Rng) -> Vec<String> {
    let (t, [id, other]) = (["a", "b"][random.usize(..2)], [(); 2].map(|()| random.u32(..400)));
    let ([c, d], value) = (
        [(); 2].map(|()| format!("c{}", random.u8(..4))),
        random.choice(["NULL", "1", "2", "77"]).unwrap(),
    );
    let change = format!(
        "UPDATE {t} SET n = {value}, id = id + 400 * (id % 7 = 0 AND {value} IS NULL) WHERE id BETWEEN {id} AND {id} + 3"
    );
    let change = dialect.pick(change.clone(), change.replace("IS NULL)", "IS NULL)::int"));
    let one = |sql: String| vec![sql];
    match (random.u16(..260), dialect == Postgres) {
        (0, _) => vec![
            format!("TRUNCATE {t}"),
            format!("INSERT INTO {t} (id, n) SELECT id, n FROM seed WHERE id % 3 <> {}", id % 3),
        ],
        (1..4, _) => one(format!("ALTER TABLE {t} ADD {c} INT")),
        (4, _) => one(format!("ALTER TABLE {t} ADD {c} INT DEFAULT {value}")),
        (5 | 6, _) => one(format!("ALTER TABLE {t} DROP {c}")),
        (7, _) => one(format!("ALTER TABLE {t} RENAME COLUMN {c} TO {d}")),
        (8, false) => one(format!("ALTER TABLE {t} MODIFY {c} SMALLINT")),
        (8, true) => one(format!("ALTER TABLE {t} ALTER {c} TYPE smallint USING {c} % 9 + 1")),
        (9, _) => vec![
            dialect.pick(
                format!("CREATE TABLE _{t}_new LIKE {t}"),
                format!("CREATE TABLE _{t}_new (LIKE {t} INCLUDING ALL)"),
            ),
            format!("INSERT INTO _{t}_new SELECT * FROM {t} WHERE id % 5 <> {}", id % 5),
            dialect.pick(
                format!("RENAME TABLE {t} TO _{t}_old, _{t}_new TO {t}"),
                format!("ALTER TABLE {t} RENAME TO _{t}_old; ALTER TABLE _{t}_new RENAME TO {t}"),
            ),
            format!("DROP TABLE _{t}_old"),
        ],
        (10, _) => one(format!("CREATE INDEX i{id}_{other} ON {t} (n)")),
        (11, false) => {
            vec!["SET binlog_format = STATEMENT".into(), change, "SET binlog_format = ROW".into()]
        }
        (12..30, false) => vec![
            "SET binlog_row_image = MINIMAL".into(),
            change,
            "SET binlog_row_image = FULL".into(),
        ],
        (30..40, _) => one(format!("DELETE FROM parent WHERE id = {}", id % 40)),
        (40..45, _) => one(format!("UPDATE parent SET id = {} WHERE id = {}", other % 40, id % 40)),
        (45..65, _) => one(format!("INSERT INTO parent VALUES ({})", id % 40)),
        (65..90, _) => one(format!("INSERT INTO child VALUES ({}, {other}, {value})", id % 40)),
        (90..130, _) => one(format!("INSERT INTO {t} (id, n) VALUES ({id}, {value})")),
        (130..150, _) => one(format!("DELETE FROM {t} WHERE id = {id}")),
        (150..220, _) => {
            one(format!("UPDATE {t} SET {c} = {value} WHERE id BETWEEN {id} AND {id} + 9"))
        }
        _ => one(change),
    }
}

fn random_dml_and_ddl_with_kills_leave_the_sides_equal<T: Target>(dialect: Dialect) {
    // Its statements would cast doubt on every pipeline of a shared MariaDB.
    let (source, seed) = (Database::start(dialect, &[]), seed());
    let mut rig: Rig<T> = rig_to("random_ddl", &source);
    rig.has_other_columns = true;
    ["a", "b", "seed"].iter().for_each(|table| numbered_table(&rig, table, 400));
    rig.sql(
        "CREATE TABLE parent (id INT PRIMARY KEY);
         CREATE TABLE child (p INT, id INT, q INT, PRIMARY KEY (p, id),
           FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE)",
    );
    rig.catch_up();
    let (mut random, stop) = (fastrand::Rng::with_seed(seed), AtomicBool::new(false));
    let mut steps = random.fork();
    let daemon = std::thread::scope(|scope| {
        let stop_workload = SetOnDrop(&stop);
        let workload = scope.spawn(|| {
            let (mut source, mut done) = (rig.source(), 0);
            while !stop.load(Relaxed) {
                done += random_step(dialect, &mut steps)
                    .iter()
                    .filter(|sql| source.try_run(sql).is_ok())
                    .count();
                std::thread::sleep(Duration::from_millis(8));
            }
            done
        });
        for _ in 0..6 {
            let daemon = rig.spawn("run");
            std::thread::sleep(Duration::from_millis(random.u64(200..3000)));
            daemon.kill();
        }
        let daemon = rig.spawn("run");
        std::thread::sleep(Duration::from_secs(3));
        drop(stop_workload);
        assert!(workload.join().unwrap() > 100, "the workload ran");
        daemon
    });
    assert!(rig.assert_converges() > 500, "seed {seed}");
    rig.rowferry("verify").expect(0, &[]);
    daemon.terminate();
}

on_pairs! {
    harmless_changes_start_no_copy_and_drop_no_data
    random_dml_and_ddl_with_kills_leave_the_sides_equal
}

on_sources!(all: [what_the_target_cannot_follow_halts_with_the_steps under_halt_each_change_waits_for_a_recopy]);
