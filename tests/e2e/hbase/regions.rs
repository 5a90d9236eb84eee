//! Regions that split, move and fill up, and servers that stop.

use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::hbase::{Hbase, Options};
use rowferry_tests::rig::Process;
use rowferry_tests::until;

use super::{KEEPS_DELETES, Rig, rig};
use crate::kill::survives_kills;
use crate::{numbered_table, rig_between, rig_to, seed, slow_copy, waits_for};

const SMALL_CALLS_ONLY: &str =
    "hbase.rpc.rows.warning.threshold=600 hbase.rpc.rows.size.threshold.reject=true";

fn kills_while_regions_split_and_move_lose_nothing(dialect: Dialect) {
    let source = Database::start(dialect, &[]);
    let rig: Rig = rig_to("kill", &source);
    let (mut random, mut done) = (fastrand::Rng::with_seed(seed()), [0; 2]);
    survives_kills(&rig, |table| {
        let kind = usize::from(random.u8(..3) > 0);
        let (table, key) = (format!("{}:{table}", rig.name), random.u32(..60_000).to_string());
        // The table may be yet to come, and a region that has just split refuses to again.
        let outcome = rig.target.try_for_each_line(&[["split", "move"][kind], &table, &key], drop);
        done[kind] += usize::from(outcome.is_ok());
    });
    assert!(done[0] > 0 && done[1] > 5, "splits and moves: {done:?}");
    for table in rig.hbase("tables $") {
        rig.hbase(&format!("compact $:{table}"));
    }
    assert!(rig.reader().assert_all_equal() > 0);
}

#[test]
fn a_crash_and_a_restart_of_hbase_are_waited_out() {
    let mut hbase = Hbase::start(Options {
        region_servers: 1,
        settings: SMALL_CALLS_ONLY,
        ..Options::default()
    });
    let rigs =
        Dialect::ALL.map(|dialect| rig_between("restart", &Database::shared(dialect), &hbase));
    // A table may ask to skip the log, and must still keep what it acknowledged.
    rigs[0].hbase("create_namespace $");
    rigs[0].hbase(&format!("create $:t DURABILITY=SKIP_WAL cf {KEEPS_DELETES}"));
    rigs.iter().for_each(|rig| numbered_table(rig, "t", 20_000));
    rigs.iter().for_each(|rig| rig.configure(&slow_copy(3000)));
    let mut daemons = rigs.each_ref().map(|rig| rig.spawn("run"));
    until("a copy to be under way", || {
        rigs[0].status()["tables"][0]["rows_copied"].as_u64() > Some(0)
    });
    for (signal, change) in [
        ("KILL", "DELETE FROM t WHERE id % 100 = 0"),
        ("TERM", "UPDATE t SET n = NULL WHERE id < 5000"),
    ] {
        hbase.server.stop(signal);
        for rig in &rigs {
            rig.sql(change);
            until("the outage to show", || waits_for(rig, "cannot reach the target"));
        }
        if signal == "TERM" {
            // These are killed with writes outstanding, and their successors start in the outage.
            daemons.into_iter().for_each(Process::kill);
            daemons = rigs.each_ref().map(|rig| rig.spawn("run"));
        }
        hbase.resume();
        rigs.iter().for_each(|rig| assert_eq!(rig.assert_converges(), 19_800));
    }
    assert!(daemons.iter_mut().all(|daemon| daemon.exit_status().is_none()));
}

#[test]
fn a_busy_region_slows_the_writes_down() {
    let rig = rig("busy");
    numbered_table(&rig, "t", 30_000);
    rig.hbase("create_namespace $");
    rig.hbase(&format!("create $:t MEMSTORE_FLUSHSIZE=1048576 hbase.hregion.memstore.block.multiplier=1 cf {KEEPS_DELETES}"));
    rig.catch_up().expect(0, &["RegionTooBusyException"]);
    assert_eq!(rig.reader().assert_all_equal(), 30_000);
}

on_sources!(all: [kills_while_regions_split_and_move_lose_nothing]);
