//! A copy from MySQL into HBase, beside the real Sqoop. Each creates its own table.

use rowferry_tests::hbase::Hbase;
use rowferry_tests::sqoop::import;
use rowferry_tests::target::Target;

use crate::measure::{self, side_by_side};
use crate::upkeep::settle;
use crate::{Servers, orders};

const FLAGS: [&str; 7] =
    ["--hbase-create-table", "--hbase-row-key", "id", "--split-by", "id", "-m", "8"];

pub(crate) fn compare(servers: &Servers<Hbase>, rounds: usize) {
    let dialect = servers.source.dialect;
    let narrow = "CREATE TABLE sqooptest (id INT PRIMARY KEY, val INT)".to_owned();
    for (table, rows, create, row) in [
        ("orders", 500_000, orders::create(dialect), orders::sql_row(dialect)),
        ("sqooptest", 3_999_900, narrow, "n + 1, n * 7919 % 1000003".into()),
    ] {
        println!("\nCopy of {rows} rows of {table}");
        let rig = servers.rig(&format!("peer_{table}"));
        rig.sql(&create);
        rig.source().fill(table, 0..rows, &row);
        settle(&rig, table);
        let check_and_drop = |copy: &str| {
            assert_eq!(rig.reader().assert_equal(table, copy), rows);
            rig.target.drop_table(&rig.name, copy);
        };
        let ferry = || {
            let measurement = measure::command(servers, &rig, "run --until-caught-up");
            check_and_drop(table);
            std::fs::remove_dir_all(rig.path("state")).expect("the state is ours");
            measurement
        };
        let sqoop = || {
            let start = || import(&rig, servers.target, table, "sqooped", &FLAGS);
            let measurement = measure::process(servers, start);
            check_and_drop("sqooped");
            measurement
        };
        let ratio = side_by_side(rounds, ferry, "Sqoop", sqoop);
        println!("  rowferry is {ratio:.2} times as fast");
    }
}
