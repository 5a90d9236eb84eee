//! The benchmarks of `docs/performance.md`. Each checks its result with the tests' reader.

mod idle;
mod measure;
mod orders;
mod scan;
mod shapes;
mod sqoop;
mod tables;
mod throughput;
mod upkeep;
mod verify;
mod write_loop;

use clap::{Parser, ValueEnum};
use rowferry_tests::cassandra::{self, Cassandra};
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::hbase::{self, Hbase};
use rowferry_tests::rig::{Rig, binary_beside_us};
use rowferry_tests::target::{Cluster, Target};

use crate::throughput::Work;

const SERVER_JVM: &str = "-Xms4g -Xmx4g -XX:+UseG1GC";

// The same as the daemon's, since the scan runs in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// Copy a table; on Cassandra, beside a loop that only writes
    Copy,
    /// Apply a backlog of inserts; on Cassandra, beside the same loop
    Backlog,
    /// Copy with the writes discarded, beside the source's own client (runs with Cassandra)
    Scan,
    /// Peak memory for a backlog that is one transaction
    Transaction,
    /// Peak memory of a copy and of a backlog, at ten times the rows
    Memory,
    /// Peak memory while a copy and a backlog of very small rows run together
    Mixed,
    /// CPU use when idle, and the delay of a lone change (Cassandra)
    Idle,
    /// Each command on other shapes of data
    Shapes,
    /// Copy from MySQL into HBase, beside Sqoop
    Sqoop,
    /// Verify a table, beside its copy, and find planted faults under load
    Verify,
    /// `check`, memory and the time to answer, with 1,000 tables under full load
    Tables,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum TargetKind {
    Cassandra,
    Hbase,
}

#[derive(Parser)]
struct Arguments {
    /// [default: all]
    benchmarks: Vec<Benchmark>,
    /// mysql, mariadb or postgres [default: each in turn]
    #[arg(long)]
    source: Vec<Dialect>,
    /// [default: each in turn]
    #[arg(long)]
    target: Vec<TargetKind>,
    /// Timed rounds, after one that warms the servers up
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    #[arg(long, default_value_t = 1_000_000)]
    copy_rows: u64,
    #[arg(long, default_value_t = 600_000)]
    backlog_rows: u64,
}

struct Servers<'a, C = Cassandra> {
    source: Database,
    target: &'a C,
}

impl<C: Cluster> Servers<'_, C> {
    fn rig(&self, name: &str) -> Rig<C::Client> {
        let name = format!("{name}_{}", self.source.dialect.name());
        Rig::new(&binary_beside_us(), &name, &self.source, self.target)
    }
}

fn main() {
    let arguments = Arguments::parse();
    if is_chosen(&TargetKind::Cassandra, &arguments.target) {
        let target =
            Cassandra::start(cassandra::Options { jvm_flags: SERVER_JVM, ..Default::default() });
        on_each_source(&target, &arguments, on_cassandra);
        println!("\nBatch warnings in Cassandra's log: {}", target.batch_warnings().len());
    }
    if is_chosen(&TargetKind::Hbase, &arguments.target) {
        let options =
            hbase::Options { jvm_flags: SERVER_JVM, region_servers: 1, ..Default::default() };
        on_each_source(&Hbase::start_untuned(options), &arguments, on_hbase);
    }
}

fn on_each_source<C: Cluster>(
    target: &C,
    arguments: &Arguments,
    run: fn(Benchmark, &Servers<C>, &Arguments),
) {
    for dialect in Dialect::ALL.into_iter().filter(|dialect| is_chosen(dialect, &arguments.source))
    {
        println!("\n== {} to {}", dialect.name(), C::Client::SCHEME);
        let flags = match dialect {
            Mysql => ["--innodb-buffer-pool-size=3G", "--innodb-redo-log-capacity=2G"],
            Mariadb => ["--innodb-buffer-pool-size=3G", "--innodb-log-file-size=2G"],
            Postgres => ["--shared_buffers=3GB", "--max_wal_size=8GB"],
        };
        let servers = Servers { source: Database::start(dialect, &flags), target };
        for &benchmark in Benchmark::value_variants() {
            if is_chosen(&benchmark, &arguments.benchmarks) {
                run(benchmark, &servers, arguments);
            }
        }
    }
}

fn is_chosen<T: PartialEq>(one: &T, chosen: &[T]) -> bool {
    chosen.is_empty() || chosen.contains(one)
}

fn on_cassandra(benchmark: Benchmark, servers: &Servers, arguments: &Arguments) {
    let &Arguments { rounds, copy_rows, backlog_rows, .. } = arguments;
    match benchmark {
        Benchmark::Copy => throughput::compare(servers, Work::Copy, copy_rows, rounds),
        Benchmark::Backlog => throughput::compare(servers, Work::Backlog, backlog_rows, rounds),
        Benchmark::Scan => scan::compare(servers, copy_rows, rounds),
        Benchmark::Idle => idle::run(servers),
        _ => on_either(benchmark, servers, arguments),
    }
}

fn on_hbase(benchmark: Benchmark, servers: &Servers<Hbase>, arguments: &Arguments) {
    match benchmark {
        Benchmark::Sqoop if servers.source.dialect == Mysql => {
            sqoop::compare(servers, arguments.rounds)
        }
        Benchmark::Tables => {
            // HBase sets megabytes aside for each region, and a thousand do not fit the usual heap.
            let options = hbase::Options {
                jvm_flags: "-Xmx12g -XX:+UseG1GC",
                region_servers: 1,
                ..Default::default()
            };
            let source = Database::start(servers.source.dialect, &[]);
            tables::run(&Servers { source, target: &Hbase::start_untuned(options) });
        }
        Benchmark::Copy => throughput::once(servers, Work::Copy, arguments.copy_rows),
        Benchmark::Backlog => throughput::once(servers, Work::Backlog, arguments.backlog_rows),
        _ => on_either(benchmark, servers, arguments),
    }
}

fn on_either(benchmark: Benchmark, servers: &Servers<impl Cluster>, arguments: &Arguments) {
    let &Arguments { copy_rows, backlog_rows, rounds, .. } = arguments;
    match benchmark {
        Benchmark::Verify => verify::compare(servers, copy_rows, rounds),
        Benchmark::Transaction => throughput::once(servers, Work::Transaction, 3 * copy_rows),
        Benchmark::Memory => {
            throughput::once(servers, Work::Copy, 10 * copy_rows);
            throughput::once(servers, Work::Backlog, 10 * backlog_rows);
        }
        Benchmark::Mixed => shapes::copy_beside_backlog(servers),
        Benchmark::Tables => tables::run(servers),
        Benchmark::Shapes => shapes::run(servers),
        _ => {}
    }
}
