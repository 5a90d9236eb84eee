//! `verify` beside a copy of the same table, and then on planted faults under a write load.

use rowferry_tests::planted::{FAULTS, assert_found};
use rowferry_tests::target::{Cluster, Target};

use crate::measure::{self, side_by_side};
use crate::upkeep::{drop_slots, settle};
use crate::{Servers, orders};

pub(crate) fn compare(servers: &Servers<impl Cluster>, rows: u64, rounds: usize) {
    println!("\nVerify {rows} rows");
    let rig = servers.rig("verify");
    rig.sql(&orders::create(rig.dialect));
    rig.source().fill("orders", 0..rows, &orders::sql_row(rig.dialect));
    settle(&rig, "orders");
    rig.catch_up();
    let copy = || {
        rig.target.drop_table(&rig.name, "orders");
        measure::command(servers, &rig, "run --until-caught-up")
    };
    let ratio = side_by_side(rounds, || measure::command(servers, &rig, "verify"), "copy", copy);
    println!("  verify takes {:.0}% of the copy's time", 100.0 / ratio);

    let daemon = rig.spawn("run");
    rig.wait();
    let commits = assert_found(&rig, "orders", rows, 1);
    let peak = rowferry_tests::process::peak_megabytes(daemon.pid()).unwrap_or_default();
    println!(
        "  found and repaired just the {FAULTS} planted faults, beside {commits} transactions; peak {peak:.0} MB"
    );
    daemon.terminate();
    rig.target.drop_table(&rig.name, "orders");
    drop_slots(&rig);
}
