//! A pipeline with nothing to do, and then with one change at a time.

use std::time::{Duration, Instant};

use rowferry_tests::process::{cpu_seconds, free_port, peak_megabytes};

use crate::Servers;
use crate::measure::percentile;

const IDLE_FOR: Duration = Duration::from_secs(60);
const LONE_CHANGES: i32 = 200;

pub(crate) fn run(servers: &Servers) {
    let rig = servers.rig("idle");
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY)");
    rig.configure(&format!("[metrics]\nlisten = '127.0.0.1:{}'", free_port()));
    let daemon = rig.spawn("run");
    rig.wait();
    let cpu_before = cpu_seconds(daemon.pid());
    std::thread::sleep(IDLE_FOR);
    let share = 100.0 * (cpu_seconds(daemon.pid()) - cpu_before) / IDLE_FOR.as_secs_f64();
    let peak = peak_megabytes(daemon.pid()).expect("the daemon is running");
    println!("\nIdle for {} s: {share:.2}% of a core; peak {peak:.0} MB", IDLE_FOR.as_secs());

    let mut source = rig.source();
    let delay_millis = |id: i32| {
        // Uneven pauses, so that a timer in rowferry could not hide.
        std::thread::sleep(Duration::from_millis(30 + id as u64 * 37 % 200));
        source.run(&format!("INSERT INTO t VALUES ({id})"));
        let committed = Instant::now();
        let read = format!("SELECT id FROM {}.t WHERE id = {id}", rig.name);
        while rig.target.rows::<(i32,)>(&read).is_empty() {
            assert!(committed.elapsed() < rowferry_tests::PATIENCE, "change {id} never arrived");
        }
        committed.elapsed().as_secs_f64() * 1000.0
    };
    let delays: Vec<f64> = (0..LONE_CHANGES).map(delay_millis).collect();
    let [median, slow] = [50, 99].map(|percent| percentile(delays.iter().copied(), percent));
    println!(
        "A lone change, from commit to read: median {median:.1} ms, 99th percentile {slow:.1} ms"
    );
}
