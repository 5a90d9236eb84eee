//! Time, CPU and memory of one command.

use std::fmt;
use std::time::{Duration, Instant};

use rowferry_tests::process::{cpu_seconds, peak_megabytes};
use rowferry_tests::rig::{Process, Rig};
use rowferry_tests::target::{Cluster, Target};

use crate::Servers;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
pub(crate) struct Measurement {
    pub(crate) seconds: f64,
    pub(crate) own_cpu: f64,
    pub(crate) source_cpu: f64,
    pub(crate) target_cpu: f64,
    pub(crate) peak_megabytes: f64,
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seconds, own_cpu, source_cpu, target_cpu, peak_megabytes } = self;
        write!(
            f,
            "{seconds:6.2} s; CPU-s: own {own_cpu:.2}, source {source_cpu:.2}, target {target_cpu:.1}"
        )?;
        if *peak_megabytes > 0.0 { write!(f, "; peak {peak_megabytes:.0} MB") } else { Ok(()) }
    }
}

/// `work` fills in its own CPU time and memory.
pub(crate) fn timed(
    servers: &Servers<impl Cluster>,
    work: impl FnOnce(&mut Measurement),
) -> Measurement {
    let server_cpu =
        || [&servers.source.server, servers.target.server()].map(|s| cpu_seconds(s.pid()));
    let (mut measurement, before, started) = (Measurement::default(), server_cpu(), Instant::now());
    work(&mut measurement);
    let (seconds, after) = (started.elapsed().as_secs_f64(), server_cpu());
    Measurement {
        seconds,
        source_cpu: after[0] - before[0],
        target_cpu: after[1] - before[1],
        ..measurement
    }
}

pub(crate) fn command(
    servers: &Servers<impl Cluster>,
    rig: &Rig<impl Target>,
    command: &str,
) -> Measurement {
    process(servers, || rig.spawn(command))
}

/// The whole process, from start to exit.
pub(crate) fn process(
    servers: &Servers<impl Cluster>,
    start: impl FnOnce() -> Process,
) -> Measurement {
    timed(servers, |measurement| {
        let mut process = start();
        while process.exit_status().is_none() {
            std::thread::sleep(SAMPLE_INTERVAL);
            measurement.own_cpu = cpu_seconds(process.pid());
            measurement.peak_megabytes =
                peak_megabytes(process.pid()).unwrap_or(measurement.peak_megabytes);
        }
        process.finish().expect(0, &[]);
    })
}

/// The two take turns to go first, after a round that warms the servers up. Gives how many times as
/// fast rowferry is, by the medians.
pub(crate) fn side_by_side(
    rounds: usize,
    ferry: impl Fn() -> Measurement,
    peer_name: &str,
    peer: impl Fn() -> Measurement,
) -> f64 {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for round in 0..=rounds {
        let peer_first = (round % 2 == 1).then(&peer);
        let (ferried, other) = (ferry(), peer_first.unwrap_or_else(&peer));
        if round > 0 {
            println!("  round {round}  rowferry {ferried}\n           {peer_name:8} {other}");
            ours.push(ferried);
            theirs.push(other);
        }
    }
    let ((ours, our_range), (theirs, their_range)) = (summary(&ours), summary(&theirs));
    println!(
        "  median   rowferry {ours} ({our_range})\n           {peer_name:8} {theirs} ({their_range})"
    );
    theirs.seconds / ours.seconds
}

pub(crate) fn percentile(samples: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut sorted: Vec<f64> = samples.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent / 100).min(sorted.len() - 1)]
}

/// The median of each figure, and the range of times.
pub(crate) fn summary(runs: &[Measurement]) -> (Measurement, String) {
    let of =
        |figure: fn(&Measurement) -> f64, percent| percentile(runs.iter().map(figure), percent);
    let median = Measurement {
        seconds: of(|run| run.seconds, 50),
        own_cpu: of(|run| run.own_cpu, 50),
        source_cpu: of(|run| run.source_cpu, 50),
        target_cpu: of(|run| run.target_cpu, 50),
        peak_megabytes: of(|run| run.peak_megabytes, 50),
    };
    (median, format!("{:.2} to {:.2} s", of(|run| run.seconds, 0), of(|run| run.seconds, 100)))
}
