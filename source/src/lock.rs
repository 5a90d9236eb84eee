//! The pipeline's lock, held by a connection of its own. No connection ever reconnects, so while
//! that one answers, the lock has been ours throughout.

use std::fmt::Display;
use std::time::Duration;

use async_trait::async_trait;
use rowferry_model::log::Lock;
use rowferry_model::{Error, Result};
use tokio::sync::Mutex;

use crate::net::within;

/// The server ends a silent holder's connection within the time that a successor waits.
pub(crate) const LAPSE_SECONDS: u32 = 8;
pub(crate) const PATIENCE_SECONDS: u32 = 10;

const CONFIRM_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) trait Ping: Send + 'static {
    fn ping(&mut self) -> impl Future<Output = Result<()>> + Send;
}

struct HeldLock<C>(Mutex<C>);

pub(crate) fn held_by(conn: impl Ping) -> Box<dyn Lock> {
    Box::new(HeldLock(Mutex::new(conn)))
}

pub(crate) fn taken(pipeline: &str, holder: impl Display) -> Error {
    Error::halt(format!(
        "another rowferry is already running the pipeline {pipeline}: the source's connection \
         {holder} holds its lock"
    ))
    .with_fix("stop that one, or give this pipeline another name")
}

#[async_trait]
impl<C: Ping> Lock for HeldLock<C> {
    async fn confirm(&self) -> Result<()> {
        within(CONFIRM_TIMEOUT, self.0.lock().await.ping()).await
    }
}
