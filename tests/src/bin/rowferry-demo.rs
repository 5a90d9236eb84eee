//! Starts a source and a target, copies a table of phone exchanges, changes it, and compares.

use std::time::Instant;

use clap::{Parser, ValueEnum};
use rowferry_tests::cassandra::Cassandra;
use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::hbase::{self, Hbase};
use rowferry_tests::rig::{Rig, binary_beside_us};
use rowferry_tests::target::{Cluster, Target};

const EXCHANGES: u64 = 105_291;

const CREATE: &str = "CREATE TABLE npa_nxx (
    npa_nxx_key VARCHAR(16) PRIMARY KEY, npa VARCHAR(3), nxx VARCHAR(3), lat VARCHAR(8),
    lon VARCHAR(8), linetype CHAR(1), state VARCHAR(2), city VARCHAR(36))";

/// Made-up exchanges: 800 in each area code, from 201-200 on.
const EXCHANGE: &str = "CONCAT(201 + FLOOR(n / 800), 200 + n % 800), 201 + FLOOR(n / 800), 200 + n % 800,
    ROUND(25 + n % 2300 / 100.0, 2), ROUND(67 + n % 5700 / 100.0, 2), CASE n % 3 WHEN 0 THEN 'W' ELSE 'L' END,
    CASE n % 4 WHEN 0 THEN 'NJ' WHEN 1 THEN 'CA' WHEN 2 THEN 'NM' ELSE 'PR' END,
    CASE n % 4 WHEN 0 THEN 'Hackensack' WHEN 1 THEN 'San José' WHEN 2 THEN 'Española' ELSE 'Mayagüez' END";

const SHOWN_KEYS: [&str; 5] = ["201200", "201201", "201202", "551201", "999555"];

const CHANGES: [&str; 4] = [
    "INSERT INTO npa_nxx VALUES ('999555', '999', '555', '47.68', '116.78', 'W', 'ID', 'Cœur d''Alène')",
    "UPDATE npa_nxx SET city = 'Jersey City', linetype = NULL WHERE npa_nxx_key = '201200'",
    "UPDATE npa_nxx SET npa_nxx_key = '551201', npa = '551' WHERE npa_nxx_key = '201201'",
    "DELETE FROM npa_nxx WHERE npa_nxx_key = '201202'",
];

#[derive(Clone, Copy, ValueEnum)]
enum TargetKind {
    Cassandra,
    Hbase,
}

#[derive(Parser)]
#[command(bin_name = "scripts/demo")]
struct Arguments {
    /// mysql, mariadb or postgres
    #[arg(default_value = "mysql")]
    source: Dialect,
    #[arg(default_value = "cassandra", ignore_case = true)]
    target: TargetKind,
}

fn main() {
    let Arguments { source, target } = Arguments::parse();
    println!("== Starting the servers on loopback");
    let source = Database::start(source, &[]);
    match target {
        TargetKind::Cassandra => {
            run(&source, &Cassandra::start(Default::default()), cassandra_rows)
        }
        TargetKind::Hbase => run(&source, &Hbase::start(Default::default()), hbase_rows),
    }
}

fn run<C: Cluster>(
    source: &Database,
    target: &C,
    rows: fn(&Rig<C::Client>) -> [Option<String>; 5],
) {
    let rig = Rig::new(&binary_beside_us(), "phones", source, target);
    let (source, target) =
        (["MySQL", "MariaDB", "PostgreSQL"][rig.dialect as usize], C::Client::TITLE);
    let show = || {
        println!("\n{target} has:");
        for (key, row) in SHOWN_KEYS.iter().zip(rows(&rig)) {
            println!("  {key}  {}", row.as_deref().unwrap_or("no row"));
        }
    };

    println!("\n== Loading {EXCHANGES} phone exchanges into {source}");
    rig.sql(CREATE);
    rig.source().fill("npa_nxx", 0..EXCHANGES, EXCHANGE);

    println!("\n== rowferry check");
    print!("{}", rig.rowferry("check").expect(0, &[]).stdout);

    println!("\n== rowferry run, and rowferry wait");
    let (started, daemon) = (Instant::now(), rig.spawn("run"));
    rig.wait();
    print!("{}", daemon.log());
    println!("Copied in {:.1} s.", started.elapsed().as_secs_f64());
    show();

    println!("\n== Changing rows in {source}");
    for change in CHANGES {
        println!("{change}");
        rig.sql(change);
    }
    rig.wait();
    show();

    println!("\n== rowferry status");
    print!("{}", rig.rowferry("status").expect(0, &[]).stdout);

    println!("\n== Comparing every value");
    println!("{source} and {target} are equal: {} rows.", rig.reader().assert_all_equal());
    daemon.terminate();
}

fn cassandra_rows(rig: &Rig) -> [Option<String>; 5] {
    SHOWN_KEYS.map(|key| {
        let cql = format!(
            "SELECT JSON npa, nxx, linetype, city FROM phones.npa_nxx WHERE npa_nxx_key = '{key}'"
        );
        rig.target.rows::<(String,)>(&cql).pop().map(|(json,)| json)
    })
}

fn hbase_rows(rig: &Rig<hbase::Client>) -> [Option<String>; 5] {
    let rows = rig.printed("npa_nxx", "cf");
    SHOWN_KEYS.map(|key| rows.iter().find_map(|row| Some(row.strip_prefix(key)?.trim().to_owned())))
}
