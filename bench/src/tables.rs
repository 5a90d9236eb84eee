//! A thousand tables: how long `check` takes, and how soon a daemon under full load answers.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rowferry_tests::http::get;
use rowferry_tests::process::{free_port, peak_megabytes};
use rowferry_tests::rig::Rig;
use rowferry_tests::target::{Cluster, Target};

use crate::measure::{self, percentile};
use crate::upkeep::drop_slots;
use crate::{Servers, orders};

const TABLES: usize = 1000;
const ROWS_EACH: u64 = 1000;
const LOAD_LASTS: Duration = Duration::from_secs(20);
const ASK_EVERY: Duration = Duration::from_millis(250);

pub(crate) fn run(servers: &Servers<impl Cluster>) {
    println!("\n{TABLES} tables of {ROWS_EACH} rows");
    let (rig, port) = (servers.rig("tables"), free_port());
    let mut source = rig.source();
    for table in (0..TABLES).map(|number| format!("t{number}")) {
        source.run(&orders::create(rig.dialect).replace("orders", &table));
        source.fill(&table, 0..ROWS_EACH, &orders::sql_row(rig.dialect));
    }
    rig.configure(&format!("[metrics]\nlisten = '127.0.0.1:{port}'"));
    println!("  check before the first run {}", measure::command(servers, &rig, "check"));

    let (daemon, started) = (rig.spawn("run"), Instant::now());
    while rig.status()["state"] != "running" {
        std::thread::sleep(ASK_EVERY);
    }
    println!("  the target's tables took {:.1} s to create", started.elapsed().as_secs_f64());
    let (is_done, started) = (AtomicBool::new(false), Instant::now());
    std::thread::scope(|scope| {
        let asker = scope.spawn(|| time_answers(&rig, port, &is_done));
        let mut changes = 0;
        for table in (0..TABLES).cycle().take_while(|_| started.elapsed() < LOAD_LASTS) {
            source.run(&format!("UPDATE t{table} SET note = '{changes}'"));
            changes += ROWS_EACH;
        }
        let mut waiter = rig.spawn("wait --timeout 30m");
        while waiter.exit_status().is_none() {
            std::thread::sleep(ASK_EVERY);
        }
        is_done.store(true, Relaxed);
        waiter.finish().expect(0, &[]);
        println!("  the copy and {changes} updates took {:.1} s", started.elapsed().as_secs_f64());
        for (name, millis) in asker.join().expect("every request is answered") {
            let [median, worst] =
                [50, 100].map(|percent| percentile(millis.iter().copied(), percent));
            println!(
                "  meanwhile {name:8} median {median:.0} ms, worst {worst:.0} ms of {}",
                millis.len()
            );
        }
    });
    println!("  check beside the daemon    {}", measure::command(servers, &rig, "check"));
    println!("  reload of a new table list {}", {
        rig.configure(&format!("skip = ['none']\n[metrics]\nlisten = '127.0.0.1:{port}'"));
        measure::command(servers, &rig, "reload")
    });
    println!("  and going on after it      {}", measure::command(servers, &rig, "wait"));
    println!("  the daemon's peak: {:.0} MB", peak_megabytes(daemon.pid()).expect("it is running"));
    daemon.terminate();
    println!(
        "  restart                    {}",
        measure::command(servers, &rig, "run --until-caught-up")
    );
    assert_eq!(rig.reader().assert_all_equal(), TABLES as u64 * ROWS_EACH);
    drop_slots(&rig);
}

/// In milliseconds. `status` is the whole command.
fn time_answers(
    rig: &Rig<impl Target>,
    port: u16,
    is_done: &AtomicBool,
) -> [(&'static str, Vec<f64>); 3] {
    let mut times = ["status", "/metrics", "/"].map(|name| (name, Vec::new()));
    while !is_done.load(Relaxed) {
        for (name, millis) in &mut times {
            let asked = Instant::now();
            let answer = if *name == "status" {
                Some(rig.rowferry("status").stdout)
            } else {
                get(port, name)
            };
            millis.push(asked.elapsed().as_secs_f64() * 1000.0);
            assert!(
                answer.is_some_and(|answer| answer.contains("t999")),
                "{name} lists every table"
            );
            std::thread::sleep(ASK_EVERY);
        }
    }
    times
}
