use std::path::Path;

use rowferry_config::Config;
use rowferry_model::{Error, Result};

use crate::errand::Errand;
use crate::output;

/// Gives how many there are.
pub(crate) fn list_parked(state_dir: &Path, json: bool) -> Result<usize> {
    let state = rowferry_checkpoint::read(state_dir)?;
    let rows = Vec::from_iter(
        state.parked.iter().flat_map(|(table, rows)| rows.values().map(move |why| (table, why))),
    );
    let text = if json {
        let row = |(table, why): &(&String, &Error)| serde_json::json!({ "table": table, "cause": why.cause, "fix": why.fix });
        serde_json::Value::from_iter(rows.iter().map(row)).to_string()
    } else {
        let lines: String = rows.iter().map(|(table, why)| format!("{table}: {why}\n")).collect();
        format!("{lines}{} parked", rows.len())
    };
    output::result(&text);
    Ok(rows.len())
}

pub(crate) async fn retry_parked(config: Config, json: bool) -> Result<()> {
    let state_dir = config.state_dir.clone();
    Errand::RetryParked.perform(config).await?;
    match list_parked(&state_dir, json)? {
        0 => Ok(()),
        _ => Err(Error::retry("some rows are still bad")),
    }
}
