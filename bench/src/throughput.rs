//! `run --until-caught-up` on a table to copy or a backlog to apply.

use rowferry_tests::rig::Rig;

use crate::measure::{self, Measurement, summary};
use crate::{Servers, orders, write_loop};

const ROWS_IN_TRANSACTION: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Work {
    Copy,
    Backlog,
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
}

pub(crate) fn once(servers: &Servers, work: Work, rows: u64) {
    let rig = prepare(servers, work, rows);
    println!("\n{work:?} of {rows} rows: {}", ferry(servers, &rig, work, rows));
}

/// Loads the source once, and keeps the state that each round starts from.
fn prepare(servers: &Servers, work: Work, rows: u64) -> Rig {
    let rig = servers.rig(&format!("{work:?}_{rows}").to_lowercase());
    let mut source = rig.source();
    source.run(orders::CREATE);
    if work == Work::Copy {
        source.fill("orders", 0..rows, orders::SQL_ROW);
    } else {
        rig.catch_up();
        rig.copy_state("state", "before_backlog");
        for first in (0..rows).step_by(ROWS_IN_TRANSACTION as usize) {
            source.fill("orders", first..rows.min(first + ROWS_IN_TRANSACTION), orders::SQL_ROW);
        }
    }
    // Otherwise MySQL would flush the load in the background, during the timed runs.
    source.run("FLUSH TABLES orders FOR EXPORT; UNLOCK TABLES");
    rig
}

fn ferry(servers: &Servers, rig: &Rig, work: Work, rows: u64) -> Measurement {
    let measurement = measure::command(servers, rig, "run --until-caught-up");
    assert_eq!(rig.reader().assert_equal("orders", "orders"), rows);
    std::fs::remove_dir_all(rig.path("state")).expect("the state is ours");
    if work == Work::Copy {
        rig.cql("DROP TABLE $.orders");
    } else {
        rig.cql("TRUNCATE $.orders");
        rig.copy_state("before_backlog", "state");
    }
    measurement
}
