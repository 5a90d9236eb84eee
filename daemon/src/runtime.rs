//! The real clock, randomness and tasks.

use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rowferry_model::runtime::Runtime;
use rowferry_model::time::WallTime;

pub struct Tokio;

impl Runtime for Tokio {
    fn now(&self) -> WallTime {
        WallTime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        tokio::time::sleep(duration).boxed()
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }
}
