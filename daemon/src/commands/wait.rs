use std::time::Duration;

use rowferry_model::{Error, Result};
use rowferry_pipeline::{Activity, Phase};

use super::status::current;
use crate::control::{Address, Client};
use crate::phrases;

const LOOK_FOR_DAEMON_EVERY: Duration = Duration::from_millis(25);

pub(crate) async fn wait(address: &Address, timeout: Duration) -> Result<()> {
    match tokio::time::timeout(timeout, until_caught_up(address)).await {
        Ok(outcome) => outcome,
        Err(_) => Err(explain_timeout(address, timeout).await?),
    }
}

async fn until_caught_up(address: &Address) -> Result<()> {
    loop {
        // A halt on record may be one that a starting daemon is about to clear, so it counts only
        // once we have seen a daemon end.
        if let Some(daemon) = Client::connect(address).await? {
            if daemon.wait().await {
                return Ok(());
            }
            if let Some(halt) = rowferry_checkpoint::read(&address.state_dir)?.halt {
                return Err(halt);
            }
        }
        tokio::time::sleep(LOOK_FOR_DAEMON_EVERY).await;
    }
}

async fn explain_timeout(address: &Address, timeout: Duration) -> Result<Error> {
    let status = current(address).await?;
    let unfinished = status.tables.iter().find(|table| {
        table.redoing.is_some() || !matches!(table.phase, Phase::Following | Phase::Dropped)
    });
    let why = if matches!(status.activity, Activity::Stopped | Activity::Halted) {
        if let Some(halt) = rowferry_checkpoint::read(&address.state_dir)?.halt {
            return Ok(halt);
        }
        format!("no daemon is running on {}", address.state_dir.display())
    } else if status.activity == Activity::Paused {
        "the pipeline is paused until `rowferry resume`".into()
    } else if let Some(reason) = status.waiting_for.first() {
        format!("the daemon is waiting: {reason}")
    } else if let Some(table) = unfinished {
        format!("{} is {}, {}", table.name, table.phase.label(), phrases::describe(table))
    } else {
        format!("the lag is {} s", status.lag_seconds.unwrap_or_default())
    };
    Ok(Error::retry(format!("not caught up after {}: {why}", humantime::format_duration(timeout))))
}
