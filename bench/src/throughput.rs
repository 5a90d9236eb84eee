//! `run --until-caught-up` on a table to copy or a backlog to apply.

use rowferry_tests::rig::Rig;
use rowferry_tests::target::{Cluster, Target};

use crate::measure::{self, Measurement, side_by_side};
use crate::upkeep::{copy_slot, drop_slot, drop_slots, settle};
use crate::{Servers, orders, write_loop};

const ROWS_IN_TRANSACTION: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Work {
    Copy,
    Backlog,
    /// A backlog that is all one transaction.
    Transaction,
}

/// Rowferry and the write loop each write an empty table, which is then compared with the source.
pub(crate) fn compare(servers: &Servers, work: Work, rows: u64, rounds: usize) {
    println!("\n{work:?} of {rows} rows");
    let rig = prepare(servers, work, rows);
    let ferry_and_reset = || {
        let measurement = ferry(servers, &rig, rows);
        reset(&rig, work);
        measurement
    };
    let ratio =
        side_by_side(rounds, ferry_and_reset, "loop", || write_loop::run(servers, &rig, rows));
    println!("  rowferry reaches {:.0}% of the loop", 100.0 * ratio);
    drop_slots(&rig);
}

pub(crate) fn once(servers: &Servers<impl Cluster>, work: Work, rows: u64) {
    let rig = prepare(servers, work, rows);
    println!("\n{work:?} of {rows} rows: {}", ferry(servers, &rig, rows));
    rig.target.drop_table(&rig.name, "orders");
    drop_slots(&rig);
}

/// Loads the source once, and keeps the state that each round starts from.
fn prepare<C: Cluster>(servers: &Servers<C>, work: Work, rows: u64) -> Rig<C::Client> {
    let rig = servers.rig(&format!("{work:?}_{rows}").to_lowercase());
    let (mut source, row) = (rig.source(), orders::sql_row(rig.dialect));
    source.run(&orders::create(rig.dialect));
    if work != Work::Copy {
        rig.catch_up();
        rig.copy_state("state", "before_backlog");
        copy_slot(&rig, &rig.name, "before_backlog");
    }
    match work {
        Work::Copy => source.fill("orders", 0..rows, &row),
        Work::Backlog => (0..rows).step_by(ROWS_IN_TRANSACTION as usize).for_each(|first| {
            source.fill("orders", first..rows.min(first + ROWS_IN_TRANSACTION), &row);
        }),
        Work::Transaction => {
            source.run("BEGIN");
            source.fill("orders", 0..rows, &row);
            source.run("COMMIT");
        }
    }
    settle(&rig, "orders");
    rig
}

fn ferry(servers: &Servers<impl Cluster>, rig: &Rig<impl Target>, rows: u64) -> Measurement {
    let measurement = measure::command(servers, rig, "run --until-caught-up");
    assert_eq!(rig.reader().assert_equal("orders", "orders"), rows);
    measurement
}

fn reset(rig: &Rig, work: Work) {
    std::fs::remove_dir_all(rig.path("state")).expect("the state is ours");
    drop_slot(rig, &rig.name);
    if work == Work::Copy {
        rig.cql("DROP TABLE $.orders");
    } else {
        rig.cql("TRUNCATE $.orders");
        rig.copy_state("before_backlog", "state");
        copy_slot(rig, "before_backlog", &rig.name);
    }
}
