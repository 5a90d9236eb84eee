//! The source goes first, so that a teardown which fails can be run again.

use rowferry_checkpoint::StateLock;
use rowferry_config::Config;
use rowferry_model::{Error, Result};
use rowferry_pipeline::Connector;

use crate::connector::Ends;
use crate::control::{self, Address, Client};
use crate::output;

pub(crate) async fn teardown(config: &Config, is_confirmed: bool) -> Result<()> {
    let Config { name, state_dir, .. } = config;
    if Client::connect(&Address::of(config)).await?.is_some() {
        return Err(
            Error::retry(format!("the pipeline {name} is running")).with_fix("stop it first")
        );
    }
    let state =
        rowferry_checkpoint::exists(state_dir)?.then(|| StateLock::take(state_dir)).transpose()?;
    let (source, log) = Ends(config).source().await?;
    // A state that cannot be read is one reason to tear down.
    let identity = rowferry_checkpoint::read(state_dir).ok().and_then(|state| state.identity);
    if let Some(identity) = &identity
        && (&identity.name, &identity.source) != (name, &source.identity())
    {
        let cause = format!(
            "the state in {} belongs to the pipeline {} of {}",
            state_dir.display(),
            identity.name,
            identity.source
        );
        return Err(Error::config(cause).with_fix(
            "use that pipeline's settings; or, if its source is gone, remove the directory",
        ));
    }
    let mut doomed = log.provisions(identity.is_some()).await?;
    doomed.extend(state.as_ref().map(|_| format!("the state in {}", state_dir.display())));
    if doomed.is_empty() {
        output::result("there is nothing to remove");
        return Ok(());
    }
    if !is_confirmed {
        ask(name, &doomed)?;
    }
    let _lock = log.lock(name).await?;
    log.remove_provisions(identity.is_some()).await?;
    if let Some(state) = state {
        control::remove_socket(state_dir);
        state.remove_state()?;
    }
    output::result(&format!("removed {}; the target's data stays", doomed.join(", ")));
    Ok(())
}

fn ask(pipeline: &str, doomed: &[String]) -> Result<()> {
    let list: String = doomed.iter().map(|item| format!("  {item}\n")).collect();
    output::complaint(&format!(
        "This removes, for good:\n{list}To replicate again, {pipeline} will need a new copy. Go on? [y/N]"
    ));
    match std::io::stdin()
        .lines()
        .next()
        .and_then(Result::ok)
        .map(|answer| answer.trim().to_lowercase())
        .as_deref()
    {
        Some("y" | "yes") => Ok(()),
        _ => Err(Error::retry("nothing was removed").with_fix("answer yes, or pass --yes")),
    }
}
