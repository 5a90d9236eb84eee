//! Real servers on loopback, and an independent reader, for the tests, the demo and the benchmarks.
//! Everything here blocks, and panics on failure.

pub mod cassandra;
pub mod certificates;
pub mod client;
pub mod container;
pub mod database;
pub mod hbase;
pub mod http;
mod java;
pub mod kerberos;
pub mod planted;
pub mod process;
pub mod prometheus;
pub mod proxy;
pub mod reader;
pub mod rig;
pub mod sqoop;
pub mod target;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

/// Far above what anything takes on a loaded machine. It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Runs a driver's call on the one runtime, which keeps shared connections alive among tests.
pub fn block_on<T>(call: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("threads start"));
    RUNTIME.block_on(call)
}

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

fn installed(variable: &str) -> PathBuf {
    let home = std::env::var_os(variable).map(PathBuf::from).filter(|home| home.exists());
    home.unwrap_or_else(|| {
        panic!("{variable} is not set up: run scripts/setup, then source scripts/env.sh")
    })
}
