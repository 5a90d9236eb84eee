//! Starts MySQL and Cassandra, copies a table of phone exchanges, changes it, and compares.

use std::time::Instant;

use rowferry_tests::cassandra::{Cassandra, Options};
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::Mysql;
use rowferry_tests::rig::{Rig, binary_beside_us};

const EXCHANGES: u64 = 105_291;

const CREATE: &str = "CREATE TABLE npa_nxx (
    npa_nxx_key VARCHAR(16) PRIMARY KEY, npa VARCHAR(3), nxx VARCHAR(3), lat VARCHAR(8),
    lon VARCHAR(8), linetype CHAR(1), state VARCHAR(2), city VARCHAR(36)) CHARSET latin1";

/// Made-up exchanges: 800 in each area code, from 201-200 on.
const EXCHANGE: &str = "CONCAT(201 + n DIV 800, 200 + n % 800), 201 + n DIV 800, 200 + n % 800,
    ROUND(25 + n % 2300 / 100, 2), ROUND(67 + n % 5700 / 100, 2), IF(n % 3, 'L', 'W'),
    ELT(1 + n % 5, 'NJ', 'CA', 'NM', 'PR', 'CO'),
    ELT(1 + n % 5, 'Hackensack', 'San José', 'Española', 'Mayagüez', 'Cañon City')";

const CHANGES: [&str; 4] = [
    "INSERT INTO npa_nxx VALUES ('999555', '999', '555', '47.68', '116.78', 'W', 'ID', 'Cœur d''Alène')",
    "UPDATE npa_nxx SET city = 'Jersey City', linetype = NULL WHERE npa_nxx_key = '201200'",
    "UPDATE npa_nxx SET npa_nxx_key = '551201', npa = '551' WHERE npa_nxx_key = '201201'",
    "DELETE FROM npa_nxx WHERE npa_nxx_key = '201202'",
];

fn main() {
    println!("== Starting MySQL and Cassandra on loopback");
    let (source, target) = (Database::start(Mysql, &[]), Cassandra::start(Options::default()));
    let rig = Rig::new(&binary_beside_us(), "phones", &source, &target);

    println!("\n== Loading {EXCHANGES} phone exchanges into MySQL");
    rig.sql(CREATE);
    rig.source().fill("npa_nxx", 0..EXCHANGES, EXCHANGE);

    println!("\n== rowferry check");
    print!("{}", rig.rowferry("check").expect(0, &[]).stdout);

    println!("\n== rowferry run, and rowferry wait");
    let (started, daemon) = (Instant::now(), rig.spawn("run"));
    rig.wait();
    print!("{}", daemon.log());
    println!("Copied in {:.1} s.", started.elapsed().as_secs_f64());
    show_cassandra(&rig);

    println!("\n== Changing rows in MySQL");
    for change in CHANGES {
        println!("{change}");
        rig.sql(change);
    }
    rig.wait();
    show_cassandra(&rig);

    println!("\n== rowferry status");
    print!("{}", rig.rowferry("status").expect(0, &[]).stdout);

    println!("\n== Comparing every value");
    println!("MySQL and Cassandra are equal: {} rows.", rig.reader().assert_all_equal());
    daemon.terminate();
}

fn show_cassandra(rig: &Rig) {
    println!("\nCassandra has:");
    for key in ["201200", "201201", "201202", "551201", "999555"] {
        let cql = format!(
            "SELECT JSON npa, nxx, linetype, city FROM phones.npa_nxx WHERE npa_nxx_key = '{key}'"
        );
        let row = rig.target.rows::<(String,)>(&cql).pop();
        println!("  {key}  {}", row.map_or("no row".into(), |(json,)| json));
    }
}
