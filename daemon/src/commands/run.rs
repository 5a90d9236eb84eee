use std::cell::Cell;
use std::convert::Infallible;
use std::sync::Arc;

use rowferry::runtime::Tokio;
use rowferry_checkpoint::RocksStore;
use rowferry_config::Config;
use rowferry_model::{Error, Result};
use rowferry_pipeline::{Pipeline, Verdict};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::cli::PipelineArgs;
use crate::connector::{Ends, settings};
use crate::errand::Errand;
use crate::http::MetricsServer;
use crate::reload::Reloader;
use crate::{control, output, progress, systemd};

pub(crate) async fn run(
    arguments: PipelineArgs,
    adopt: Vec<String>,
    until_caught_up: bool,
) -> Result<()> {
    let run = async {
        let (config, errand) =
            (arguments.clone().config()?, until_caught_up.then_some(Errand::CatchUp));
        match run_until(config, Some(arguments), adopt, errand).await? {
            (position, Some(_)) => drop(output::result(&format!("caught up at {position}"))),
            (position, None) if until_caught_up => {
                return Err(Error::retry(format!("stopped at {position}, before catching up")));
            }
            (position, None) => tracing::info!("stopped at {position}"),
        }
        Ok(())
    };
    let outcome = run.await;
    systemd::ended(outcome.as_ref().err());
    outcome
}

/// Runs the pipeline until a signal, or until `errand` is done. Gives its last position, and what
/// came of the errand. A reload reads `arguments` again.
pub(crate) async fn run_until(
    config: Config,
    arguments: Option<PipelineArgs>,
    adopt: Vec<String>,
    errand: Option<Errand>,
) -> Result<(String, Option<Vec<Verdict>>)> {
    let reloader = Arc::new(Reloader::new(arguments, &config));
    let signals = [listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?];
    // With no file, a closing terminal ends the process as usual.
    let hangups = reloader.has_file().then(|| listen(SignalKind::hangup())).transpose()?;
    let store = Arc::new(RocksStore::open(&config.state_dir)?);
    let pipeline = Pipeline::load(settings(&config, adopt), Arc::new(Tokio), store).await?;
    if let Some(address) = config.metrics_listen {
        tokio::spawn(MetricsServer::bind(address, &config, pipeline.clone()).await?.serve());
    }
    let (control, ends) = (control::Listener::bind(&config)?, Ends(&config));

    if let Some(errand) = &errand {
        errand.begin(&pipeline).await?;
    }
    let done = Cell::new(None);
    let stop_when_done = async {
        if let Some(errand) = &errand {
            done.set(Some(errand.finish(&pipeline).await));
            pipeline.stop();
        }
        std::future::pending::<Infallible>().await
    };
    tokio::select! {
        outcome = pipeline.run(&ends) => outcome?,
        () = stop_on_signals(signals, &pipeline) => {
            return Err(Error::retry("stopped without draining"));
        }
        never = stop_when_done => match never {},
        never = control.serve(&pipeline, &reloader) => match never {},
        never = reload_on_hangups(hangups, &reloader, &pipeline) => match never {},
        never = systemd::report(&pipeline) => match never {},
        never = progress::show(&pipeline) => match never {},
    }
    let position = pipeline.status().position.unwrap_or_else(|| "the start".into());
    Ok((position, done.take().transpose()?))
}

fn listen(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(|error| Error::retry(format!("cannot listen for signals: {error}")))
}

/// The first signal drains the pipeline. Returns at the second.
async fn stop_on_signals([mut terminate, mut interrupt]: [Signal; 2], pipeline: &Pipeline) {
    let mut next = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    next().await;
    tracing::info!("draining; a second signal stops at once");
    systemd::stopping();
    pipeline.stop();
    next().await;
}

async fn reload_on_hangups(
    hangups: Option<Signal>,
    reloader: &Reloader,
    pipeline: &Pipeline,
) -> Infallible {
    if let Some(mut hangups) = hangups {
        while hangups.recv().await.is_some() {
            systemd::while_reloading(reloader.reload(pipeline)).await;
        }
    }
    std::future::pending().await
}
