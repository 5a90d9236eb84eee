//! The benchmarks of `docs/performance.md`. Each checks its result with the tests' reader.

mod idle;
mod measure;
mod orders;
mod scan;
mod shapes;
mod throughput;
mod upkeep;
mod write_loop;

use clap::{Parser, ValueEnum};
use rowferry_tests::cassandra::{Cassandra, Options};
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::rig::{Rig, binary_beside_us};

// The same as the daemon's, since the scan runs in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// Copy a table, beside a loop that only writes
    Copy,
    /// Apply a backlog of inserts, beside the same loop
    Backlog,
    /// Copy with the writes discarded, beside the source's own client
    Scan,
    /// Peak memory for a backlog that is one transaction
    Transaction,
    /// Peak memory of a copy and of a backlog, at ten times the rows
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
    /// mysql, mariadb or postgres [default: each in turn]
    #[arg(long, value_parser = dialect)]
    source: Vec<Dialect>,
    /// Timed rounds, after one that warms the servers up
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    #[arg(long, default_value_t = 1_000_000)]
    copy_rows: u64,
    #[arg(long, default_value_t = 600_000)]
    backlog_rows: u64,
}

fn dialect(name: &str) -> Result<Dialect, &'static str> {
    Dialect::ALL.into_iter().find(|dialect| dialect.name() == name).ok_or("no such source")
}

struct Servers<'a> {
    source: Database,
    target: &'a Cassandra,
}

impl Servers<'_> {
    fn rig(&self, name: &str) -> Rig {
        let name = format!("{name}_{}", self.source.dialect.name());
        Rig::new(&binary_beside_us(), &name, &self.source, self.target)
    }
}

fn main() {
    let arguments = Arguments::parse();
    let target =
        Cassandra::start(Options { jvm_flags: "-Xms4g -Xmx4g -XX:+UseG1GC", ..Options::default() });
    for dialect in Dialect::ALL.into_iter().filter(|dialect| is_chosen(dialect, &arguments.source))
    {
        println!("\n== {}", dialect.name());
        let flags = match dialect {
            Mysql => ["--innodb-buffer-pool-size=3G", "--innodb-redo-log-capacity=2G"],
            Mariadb => ["--innodb-buffer-pool-size=3G", "--innodb-log-file-size=2G"],
            Postgres => ["--shared_buffers=3GB", "--max_wal_size=8GB"],
        };
        let servers = Servers { source: Database::start(dialect, &flags), target: &target };
        for &benchmark in Benchmark::value_variants() {
            if is_chosen(&benchmark, &arguments.benchmarks) {
                run(benchmark, &servers, &arguments);
            }
        }
    }
    println!("\nBatch warnings in Cassandra's log: {}", target.batch_warnings().len());
}

fn is_chosen<T: PartialEq>(one: &T, chosen: &[T]) -> bool {
    chosen.is_empty() || chosen.contains(one)
}

fn run(benchmark: Benchmark, servers: &Servers, arguments: &Arguments) {
    use throughput::Work;
    let &Arguments { rounds, copy_rows, backlog_rows, .. } = arguments;
    match benchmark {
        Benchmark::Copy => throughput::compare(servers, Work::Copy, copy_rows, rounds),
        Benchmark::Backlog => throughput::compare(servers, Work::Backlog, backlog_rows, rounds),
        Benchmark::Scan => scan::compare(servers, copy_rows, rounds),
        Benchmark::Transaction => throughput::once(servers, Work::Transaction, 3 * copy_rows),
        Benchmark::Memory => {
            throughput::once(servers, Work::Copy, 10 * copy_rows);
            throughput::once(servers, Work::Backlog, 10 * backlog_rows);
        }
        Benchmark::Mixed => shapes::copy_beside_backlog(servers),
        Benchmark::Idle => idle::run(servers),
        Benchmark::Shapes => shapes::run(servers),
    }
}
