//! The commands that need a running pipeline. They go to the daemon, or run one of their own.

use std::path::Path;

use rowferry_config::Config;
use rowferry_model::{Error, Result};
use rowferry_pipeline::{Pipeline, Verdict};
use serde::{Deserialize, Serialize};

use crate::commands::run_until;
use crate::control::{Address, Client};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Errand {
    Verify {
        repair: bool,
    },
    /// With no tables, it is for all.
    Recopy {
        tables: Vec<String>,
    },
    RetryParked,
    CatchUp,
}

impl Errand {
    /// Comes before a pipeline's first session, whose checks it may be the way past.
    pub(crate) async fn begin(&self, pipeline: &Pipeline) -> Result<()> {
        if pipeline.is_paused() {
            return Err(Error::retry("the pipeline is paused").with_fix("run `rowferry resume`"));
        }
        match self {
            Self::Verify { .. } | Self::CatchUp => {}
            Self::Recopy { tables } => pipeline.recopy(tables).await?,
            Self::RetryParked => pipeline.retry_parked(),
        }
        Ok(())
    }

    pub(crate) async fn finish(&self, pipeline: &Pipeline) -> Result<Vec<Verdict>> {
        if let Self::Verify { repair } = self {
            return Ok(pipeline.verify(*repair).await);
        }
        pipeline.caught_up().await;
        pipeline.save().await.map(|()| Vec::new())
    }

    pub(crate) async fn perform(self, config: Config) -> Result<Vec<Verdict>> {
        let state_dir = config.state_dir.clone();
        if let Some(daemon) = Client::connect(&Address::of(&config)).await? {
            return match daemon.perform(&self).await {
                Some(outcome) => outcome,
                None => Err(rowferry_checkpoint::read(&state_dir)?
                    .halt
                    .unwrap_or_else(|| Error::retry("the daemon stopped first"))),
            };
        }
        require_state(&state_dir)?;
        // A daemon that is meant to run may want the port.
        let config = Config { metrics_listen: None, verify: None, ..config };
        run_until(config, None, Vec::new(), Some(self))
            .await?
            .1
            .ok_or_else(|| Error::retry("stopped before it was done"))
    }
}

pub(crate) fn require_state(state_dir: &Path) -> Result<()> {
    if rowferry_checkpoint::read(state_dir)?.identity.is_some() {
        return Ok(());
    }
    Err(Error::config(format!("no pipeline has run on {}", state_dir.display()))
        .with_fix("start it with `rowferry run`, or name its state directory"))
}
