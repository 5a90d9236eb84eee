//! The copy with its writes discarded, beside the server's own client dumping the same table.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use async_trait::async_trait;
use rowferry::runtime::Tokio;
use rowferry_config::Endpoint;
use rowferry_model::scan::{Isolation, Scan};
use rowferry_model::state::CopyProgress;
use rowferry_model::{Result, Rows};
use rowferry_snapshot::{Job, Output};
use rowferry_tests::block_on;
use rowferry_tests::database::Dialect::*;
use rowferry_tests::rig::{PASSWORD, Rig};

use crate::measure::percentile;
use crate::upkeep::settle;
use crate::{Servers, orders};

const WORKERS: usize = 4;

#[derive(Default)]
struct Discard(AtomicU64);

#[async_trait]
impl Output for Discard {
    async fn write(&self, _: usize, rows: Rows) -> Result<()> {
        self.0.fetch_add(rows.len() as u64, Relaxed);
        Ok(())
    }

    fn record(&self, _: usize, _: &CopyProgress) {}

    fn is_stopping(&self) -> bool {
        false
    }
}

pub(crate) fn compare(servers: &Servers, rows: u64, rounds: usize) {
    let dialect = servers.source.dialect;
    let random_key = dialect.pick("LEFT(SHA2(n, 256), 32)", "md5(n::text)");
    let tables = [
        ("orders", orders::create(dialect), orders::sql_row(dialect)),
        ("narrow", "CREATE TABLE narrow (id INT PRIMARY KEY, v INT)".into(), "n, n".into()),
        (
            "random_key",
            "CREATE TABLE random_key (id VARCHAR(32) PRIMARY KEY, v INT, note VARCHAR(200))".into(),
            format!("{random_key}, n, REPEAT({random_key}, 5)"),
        ),
    ];
    for (table, create, row) in tables {
        let rig = servers.rig(&format!("scan_{table}"));
        rig.sql(&create);
        rig.source().fill(table, 0..rows, &row);
        settle(&rig, table);
        let round = |_| [seconds(|| assert_eq!(scan(&rig), rows)), seconds(|| dump(&rig, table))];
        let times: Vec<_> = (0..=rounds).map(round).skip(1).collect();
        let [ours, theirs] = [0, 1].map(|side| percentile(times.iter().map(|pair| pair[side]), 50));
        let share = 100.0 * theirs / ours;
        println!(
            "\nScan of {rows} rows of {table}: {ours:.2} s, the client {theirs:.2} s: {share:.0}% of its speed"
        );
    }
}

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// From connecting to the last decoded row.
fn scan(rig: &Rig) -> u64 {
    let output = Arc::new(Discard::default());
    let copy = async {
        let (source, _) =
            rowferry_source::connect(&Endpoint::source(&rig.source_url())?, &rig.name, None)
                .await?;
        let job = |table| Job { scan: Scan::from(table), progress: CopyProgress::default() };
        let jobs = source.tables().await?.iter().map(job).collect();
        let scanners = source.scanners(WORKERS, Isolation::PerSplit).await?;
        rowferry_snapshot::copy(&Tokio, scanners, jobs, output.clone()).await
    };
    block_on(copy).expect("the table can be read");
    output.0.load(Relaxed)
}

/// With the client's fastest way to print rows, as the same account and with its default for TLS.
fn dump(rig: &Rig, table: &str) {
    let (name, port) = (&rig.name, rig.source_port);
    let mut client =
        Command::new(rig.dialect.program(["mysql", "mariadb", "psql"][rig.dialect as usize]));
    match rig.dialect {
        Postgres => client.args([
            "--no-psqlrc",
            &rig.source_url(),
            "-c",
            &format!("COPY {table} TO STDOUT"),
        ]),
        Mysql | Mariadb => client
            .args([
                "--no-defaults",
                "--quick",
                "--batch",
                "--raw",
                "--host=127.0.0.1",
                &format!("--port={port}"),
            ])
            .args([&format!("--user={name}"), name, "-e", &format!("SELECT * FROM {table}")])
            .env("MYSQL_PWD", PASSWORD),
    };
    assert!(client.stdout(Stdio::null()).status().expect("the client starts").success());
}
