//! Reads a running daemon's file again.

use rowferry_config::Config;
use rowferry_model::{Error, Result};
use rowferry_pipeline::Pipeline;
use tokio::sync::Mutex;

use crate::cli::PipelineArgs;
use crate::connector::{Ends, settings};

pub(crate) struct Reloader {
    /// `None` unless they name a file, and the command is `run`.
    arguments: Option<PipelineArgs>,
    started_with: Config,
    turn: Mutex<()>,
}

impl Reloader {
    pub(crate) fn new(arguments: Option<PipelineArgs>, config: &Config) -> Self {
        let arguments = arguments.filter(PipelineArgs::has_file);
        Self { arguments, started_with: config.clone(), turn: Mutex::default() }
    }

    pub(crate) fn has_file(&self) -> bool {
        self.arguments.is_some()
    }

    /// Takes all of the file, or none of it.
    pub(crate) async fn reload(&self, pipeline: &Pipeline) -> Result<()> {
        let _turn = self.turn.lock().await;
        let arguments = self.arguments.clone();
        let arguments = arguments
            .ok_or_else(|| Error::config("the daemon was not started with `run -c FILE`"))?;
        let new = arguments.config().and_then(|new| {
            match self.started_with.fixed_differences(&new).join(" and ") {
                changed if changed.is_empty() => Ok(settings(&new, Vec::new())),
                changed => Err(Error::config(format!("a change to {changed} needs a restart"))),
            }
        });
        let outcome = pipeline.reload(new, &Ends(&self.started_with)).await;
        let outcome = outcome.map_err(|error| error.at("the old settings stay"));
        match &outcome {
            Ok(()) => tracing::info!("reloaded the settings"),
            Err(error) => tracing::error!("{error}"),
        }
        outcome
    }

    pub(crate) async fn outlast_reloads(&self) {
        drop(self.turn.lock().await);
    }
}
