//! The benchmarks of `docs/performance.md`. Each checks its result with the tests' reader.

mod idle;
mod measure;
mod orders;
mod shapes;
mod throughput;
mod write_loop;

use clap::{Parser, ValueEnum};
use rowferry_tests::cassandra::{Cassandra, Options};
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::Mysql;
use rowferry_tests::rig::{Rig, binary_beside_us};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// Copy a table, beside a loop that only writes
    Copy,
    /// Apply a backlog of inserts, beside the same loop
    Backlog,
    /// Peak memory of both, at ten times the rows
    Memory,
    /// Peak memory while a copy and a backlog of very small rows run together
    Mixed,
    /// CPU use when idle, and the delay of a lone change
    Idle,
    /// Each command on other shapes of data
    Shapes,
}

#[derive(Parser)]
struct Arguments {
    /// [default: all]
    benchmarks: Vec<Benchmark>,
    /// Timed rounds, after one that warms the servers up
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    #[arg(long, default_value_t = 1_000_000)]
    copy_rows: u64,
    #[arg(long, default_value_t = 600_000)]
    backlog_rows: u64,
}

struct Servers {
    source: Database,
    target: Cassandra,
}

impl Servers {
    fn rig(&self, name: &str) -> Rig {
        Rig::new(&binary_beside_us(), name, &self.source, &self.target)
    }
}

fn main() {
    let Arguments { benchmarks, rounds, copy_rows, backlog_rows } = Arguments::parse();
    let servers = Servers {
        source: Database::start(
            Mysql,
            &["--innodb-buffer-pool-size=3G", "--innodb-redo-log-capacity=2G"],
        ),
        target: Cassandra::start(Options {
            jvm_flags: "-Xms4g -Xmx4g -XX:+UseG1GC",
            ..Options::default()
        }),
    };
    let chosen = |benchmark: &&Benchmark| benchmarks.is_empty() || benchmarks.contains(benchmark);
    for benchmark in Benchmark::value_variants().iter().filter(chosen) {
        match benchmark {
            Benchmark::Copy => {
                throughput::compare(&servers, throughput::Work::Copy, copy_rows, rounds)
            }
            Benchmark::Backlog => {
                throughput::compare(&servers, throughput::Work::Backlog, backlog_rows, rounds);
            }
            Benchmark::Memory => {
                throughput::once(&servers, throughput::Work::Copy, 10 * copy_rows);
                throughput::once(&servers, throughput::Work::Backlog, 10 * backlog_rows);
            }
            Benchmark::Mixed => shapes::copy_beside_backlog(&servers),
            Benchmark::Idle => idle::run(&servers),
            Benchmark::Shapes => shapes::run(&servers),
        }
    }
    println!("\nBatch warnings in Cassandra's log: {}", servers.target.batch_warnings().len());
}
