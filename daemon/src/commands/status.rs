use std::fmt::Write;
use std::io::IsTerminal;
use std::time::Duration;

use rowferry_model::Result;
use rowferry_pipeline::Status;

use crate::control::{Address, Client};
use crate::{output, phrases};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub(crate) async fn status(address: &Address, json: bool, watch: bool) -> Result<()> {
    loop {
        let status = current(address).await?;
        let mut text = String::new();
        if json {
            text = serde_json::to_string(&status).expect("a status has only string keys");
        } else {
            text += if watch && std::io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
            let _ = render(&status, &mut text);
        }
        if !output::result(&text) || !watch {
            return Ok(());
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

/// From the daemon if one is running, and otherwise from the state.
pub(super) async fn current(address: &Address) -> Result<Status> {
    match of_daemon(address).await? {
        Some(status) => Ok(status),
        None => Ok(Status::stopped(&address.name, &rowferry_checkpoint::read(&address.state_dir)?)),
    }
}

pub(super) async fn of_daemon(address: &Address) -> Result<Option<Status>> {
    match Client::connect(address).await? {
        Some(daemon) => daemon.status().await,
        None => Ok(None),
    }
}

fn render(status: &Status, out: &mut String) -> std::fmt::Result {
    writeln!(out, "pipeline  {}: {}", status.name, status.activity.label())?;
    writeln!(out, "position  {}", status.position.as_deref().unwrap_or("none yet"))?;
    status.lag_seconds.iter().try_for_each(|lag| writeln!(out, "lag       {lag:.3} s"))?;
    status
        .source_log
        .iter()
        .try_for_each(|log| writeln!(out, "log       {}", phrases::source_log(log)))?;
    status
        .max_rows_per_second
        .iter()
        .try_for_each(|rate| writeln!(out, "limit     {rate} rows a second"))?;
    status
        .reload_error
        .iter()
        .try_for_each(|reason| writeln!(out, "reload    refused: {reason}"))?;
    status.waiting_for.iter().try_for_each(|reason| writeln!(out, "waiting   {reason}"))?;
    status.halt.iter().try_for_each(|reason| writeln!(out, "halted    {reason}"))?;
    writeln!(out)?;
    let width = status.tables.iter().map(|table| table.name.len()).max().unwrap_or(0);
    status.tables.iter().try_for_each(|table| {
        let (name, phase) = (&table.name, table.phase.label());
        writeln!(out, "{name:width$}  {phase:11}  {}", phrases::describe(table))
    })
}
