//! The loops that run beside a session's work. Each loop returns only with an error.

use std::time::Duration;

use rowferry_model::log::{LOCK_CONFIRM_INTERVAL, Lock, Log};
use rowferry_model::sink::Sink;
use rowferry_model::{ErrorKind, Result};

use crate::Plan;
use crate::context::Context;
use crate::enrol::verify_claims;

/// Bounds both the rate of syncs and the work that a crash repeats.
const SAVE_INTERVAL: Duration = Duration::from_millis(200);
pub(crate) const LOOK_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) async fn keep_lock(context: &Context, lock: &dyn Lock) -> Result<()> {
    loop {
        context.runtime.sleep(LOCK_CONFIRM_INTERVAL).await;
        lock.confirm().await?;
    }
}

pub(crate) async fn save_progress(context: &Context, log: &dyn Log) -> Result<()> {
    loop {
        context.ledger.wait_until_unsaved().await;
        save_and_confirm(context, log).await?;
        context.runtime.sleep(SAVE_INTERVAL).await;
    }
}

pub(crate) async fn save_and_confirm(context: &Context, log: &dyn Log) -> Result<()> {
    match context.ledger.flush().await? {
        Some(synced) => log.confirm(&synced).await,
        None => Ok(()),
    }
}

/// This also shows an outage of the target while there is nothing to write.
pub(crate) async fn watch_claims(context: &Context, sink: &dyn Sink, plan: &Plan) -> Result<()> {
    let (tables, mut outage) = (plan.targets(), None);
    loop {
        context.runtime.sleep(LOOK_INTERVAL / if outage.is_some() { 10 } else { 1 }).await;
        outage = match sink.claims(&tables).await {
            Err(error) if error.kind == ErrorKind::Retry => Some(context.monitor.retrying(&error)),
            claims => {
                let claims = claims?;
                context.ledger.read(|state| verify_claims(state, &claims))?;
                None
            }
        };
    }
}
