//! Data unlike `orders`, to find what is slow or large beyond what was tuned.

use rowferry_tests::rig::Rig;
use rowferry_tests::target::{Cluster, Target};

use crate::{Servers, measure};

struct Shape {
    name: &'static str,
    tables: usize,
    rows: u64,
    columns: &'static str,
    /// For MySQL and MariaDB, and for PostgreSQL.
    row: [&'static str; 2],
}

const SHAPES: [Shape; 6] = [
    Shape {
        name: "tiny",
        tables: 1,
        rows: 10,
        columns: "id INT PRIMARY KEY, v INT",
        row: ["n, n"; 2],
    },
    Shape {
        name: "narrow",
        tables: 1,
        rows: 1_000_000,
        columns: "id INT PRIMARY KEY, v INT",
        row: ["n, n"; 2],
    },
    Shape {
        name: "text_key",
        tables: 1,
        rows: 500_000,
        columns: "id VARCHAR(64) PRIMARY KEY, v INT, doc JSON",
        row: [
            "SHA2(n, 256), n, JSON_OBJECT('n', n, 'half', n / 2e0, 'tags', JSON_ARRAY('a', 'b'))",
            "encode(sha256(int8send(n)), 'hex'), n, json_build_object('n', n, 'half', n / 2.0, 'tags', ARRAY['a', 'b'])",
        ],
    },
    Shape {
        name: "one_big_tenant",
        tables: 1,
        rows: 1_000_000,
        columns: "tenant INT, id BIGINT, v INT, PRIMARY KEY (tenant, id)",
        row: ["CASE n % 100 WHEN 0 THEN n ELSE 7 END, n * n, n"; 2],
    },
    Shape {
        name: "megabyte_rows",
        tables: 1,
        rows: 1000,
        columns: "id INT PRIMARY KEY, v INT, body MEDIUMBLOB",
        row: [
            "n, n, REPEAT(UNHEX(SHA2(n, 256)), 32768)",
            "n, n, decode(repeat(md5(n::text), 65536), 'hex')",
        ],
    },
    Shape {
        name: "many_tables",
        tables: 200,
        rows: 1000,
        columns: "id INT PRIMARY KEY, v INT",
        row: ["n, n"; 2],
    },
];

pub(crate) fn run(servers: &Servers<impl Cluster>) {
    for shape in &SHAPES {
        println!("\n{}: {} table(s) of {} rows", shape.name, shape.tables, shape.rows);
        let (rig, tables) = (servers.rig(shape.name), (0..shape.tables).map(|n| format!("t{n}")));
        let mut source = rig.source();
        let columns = shape.columns.replace("MEDIUMBLOB", rig.dialect.pick("MEDIUMBLOB", "bytea"));
        for table in tables.clone() {
            source.run(&format!("CREATE TABLE {table} ({columns})"));
            source.fill(&table, 0..shape.rows, rig.dialect.pick(shape.row[0], shape.row[1]));
        }
        report(servers, &rig, "check", "check");
        report(servers, &rig, "copy", "run --until-caught-up");
        tables.for_each(|table| source.run(&format!("UPDATE {table} SET v = v + 1")));
        report(servers, &rig, "update all", "run --until-caught-up");
        report(servers, &rig, "restart", "run --until-caught-up");
        report(servers, &rig, "status", "status");
        rig.reader().assert_all_equal();
        rig.target
            .tables(&rig.name)
            .iter()
            .for_each(|table| rig.target.drop_table(&rig.name, table));
    }
    single_row_transactions(servers);
}

fn single_row_transactions(servers: &Servers<impl Cluster>) {
    println!("\nhot_rows: 200,000 transactions, each an update of one of 1,000 rows");
    let rig = servers.rig("hot_rows");
    let mut source = rig.source();
    source.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)");
    source.fill("t", 0..1000, "n, 0");
    rig.catch_up();
    let round: String = (0..1000)
        .map(|id| format!("BEGIN; UPDATE t SET v = v + 1 WHERE id = {id}; COMMIT;"))
        .collect();
    source.run(rig.dialect.pick(
        "SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 0",
        "SET synchronous_commit = off",
    ));
    (0..200).for_each(|_| source.run(&round));
    source.run(rig.dialect.pick(
        "SET GLOBAL sync_binlog = DEFAULT, GLOBAL innodb_flush_log_at_trx_commit = DEFAULT",
        "RESET synchronous_commit",
    ));
    report(servers, &rig, "backlog", "run --until-caught-up");
    rig.reader().assert_all_equal();
}

/// Small rows cost the most memory for each byte of them.
pub(crate) fn copy_beside_backlog(servers: &Servers<impl Cluster>) {
    println!("\nA copy beside a backlog, each of 1,000,000 rows of two integers");
    let rig = servers.rig("mixed");
    let mut source = rig.source();
    for table in ["logged", "copied"] {
        source.run(&format!("CREATE TABLE {table} (part INT, id INT, PRIMARY KEY (part, id))"));
    }
    rig.configure("skip = ['copied']");
    rig.catch_up();
    rig.configure("");
    for table in ["logged", "copied"] {
        source.fill(table, 0..1_000_000, "FLOOR(n / 10), n");
    }
    report(servers, &rig, "both", "run --until-caught-up");
    rig.reader().assert_all_equal();
}

fn report(servers: &Servers<impl Cluster>, rig: &Rig<impl Target>, label: &str, command: &str) {
    println!("  {label:10} {}", measure::command(servers, rig, command));
}
