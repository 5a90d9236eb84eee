//! `run --until-caught-up` on a table to copy or a backlog to apply.

use rowferry_tests::rig::Rig;

use crate::measure::{self, Measurement, summary};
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

/// Rowferry and the write loop take turns to go first. Each writes an empty table, which is then
/// compared with the source.
pub(crate) fn compare(servers: &Servers, work: Work, rows: u64, rounds: usize) {
    println!("\n{work:?} of {rows} rows");
    let rig = prepare(servers, work, rows);
    let (mut ours, mut limit) = (Vec::new(), Vec::new());
    for round in 0..=rounds {
        let is_warm_up = round == 0;
        let run_loop = || write_loop::run(servers, &rig, rows);
        let looped_first = (round % 2 == 1).then(run_loop);
        let ferried = ferry(servers, &rig, work, rows);
        let looped = looped_first.unwrap_or_else(run_loop);
        if !is_warm_up {
            println!("  round {round}  rowferry {ferried}\n           loop     {looped}");
            ours.push(ferried);
            limit.push(looped);
        }
    }
    let ((ours, our_range), (limit, limit_range)) = (summary(&ours), summary(&limit));
    println!(
        "  median   rowferry {ours} ({our_range})\n           loop     {limit} ({limit_range})"
    );
    println!("  rowferry reaches {:.0}% of the loop", 100.0 * limit.seconds / ours.seconds);
    drop_slots(&rig);
}

pub(crate) fn once(servers: &Servers, work: Work, rows: u64) {
    let rig = prepare(servers, work, rows);
    println!("\n{work:?} of {rows} rows: {}", ferry(servers, &rig, work, rows));
    drop_slots(&rig);
}

/// Loads the source once, and keeps the state that each round starts from.
fn prepare(servers: &Servers, work: Work, rows: u64) -> Rig {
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

fn ferry(servers: &Servers, rig: &Rig, work: Work, rows: u64) -> Measurement {
    let measurement = measure::command(servers, rig, "run --until-caught-up");
    assert_eq!(rig.reader().assert_equal("orders", "orders"), rows);
    std::fs::remove_dir_all(rig.path("state")).expect("the state is ours");
    drop_slot(rig, &rig.name);
    if work == Work::Copy {
        rig.cql("DROP TABLE $.orders");
    } else {
        rig.cql("TRUNCATE $.orders");
        rig.copy_state("before_backlog", "state");
        copy_slot(rig, "before_backlog", &rig.name);
    }
    measurement
}
