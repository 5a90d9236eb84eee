//! Runs sessions one after another, and answers for the pipeline between and during them.

use std::sync::Arc;
use std::time::Duration;

use rowferry_model::runtime::Runtime;
use rowferry_model::state::{Store, Update};
use rowferry_model::{ErrorKind, Result};

use crate::backoff::Backoff;
use crate::context::Context;
use crate::ledger::Ledger;
use crate::session;
use crate::telemetry::{self, Stage};
use crate::{Activity, Connector, Settings, Status};

/// Under the 30 s that Kubernetes allows. Writes still open after it are repeated at next start.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);

/// A session that lasted this long was no part of a run of failures.
const HEALTHY_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Pipeline {
    pub(crate) context: Arc<Context>,
}

impl Pipeline {
    pub async fn load(
        settings: Settings,
        runtime: Arc<dyn Runtime>,
        store: Arc<dyn Store>,
    ) -> Result<Self> {
        let ledger = Ledger::load(store).await?;
        Ok(Self { context: Arc::new(Context::new(settings, runtime, ledger)) })
    }

    /// Replicates until [`Pipeline::stop`], or until an error that no retry can mend.
    pub async fn run(&self, connector: &dyn Connector) -> Result<()> {
        let outcome = tokio::select! {
            biased;
            outcome = self.run_sessions(connector) => outcome,
            () = self.drain_is_over() => Ok(()),
        };
        self.context.live.send_replace(None);
        let ledger = &self.context.ledger;
        let mut last =
            vec![Update::WritesEnd(Some(self.context.unanswered.end(self.context.runtime.now())))];
        last.extend(outcome.clone().err().map(|error| Update::Halt(Some(error))));
        let saved = ledger.flush().await.and(ledger.commit(last).await);
        outcome.and(saved)
    }

    /// Asks `run` to finish the writes under way, save its place and return.
    pub fn stop(&self) {
        self.context.stop.request();
    }

    pub fn status(&self) -> Status {
        let Context { ledger, monitor, settings, live, stop, limiter, .. } = &*self.context;
        let mut status = ledger.read(|state| {
            let mut status = Status::stopped(&settings.name, state);
            monitor.add_live_figures(&mut status, state);
            status
        });
        status.halt = None;
        status.write_concurrency = Some(limiter.size());
        if stop.is_requested() {
            status.activity = Activity::Stopping;
        } else if status.activity != Activity::Retrying {
            let is_live = live.borrow().is_some();
            status.activity = if is_live { Activity::Running } else { Activity::Starting };
        }
        status
    }

    async fn run_sessions(&self, connector: &dyn Connector) -> Result<()> {
        let Context { runtime, monitor, live, stop, ledger, .. } = &*self.context;
        let mut backoff = Backoff::new();
        loop {
            let (started, position) = (runtime.now(), ledger.position());
            let outcome = session::run(&self.context, connector).await;
            live.send_replace(None);
            let Err(error) = outcome else { return Ok(()) };
            match error.kind {
                ErrorKind::Replan => tracing::info!("{error}"),
                ErrorKind::Retry => monitor.session_failed(&error),
                ErrorKind::BadRow | ErrorKind::Halt | ErrorKind::Config => {
                    telemetry::errors(Stage::Session, &error).increment(1);
                    return Err(error);
                }
            }
            if stop.is_requested() {
                return Ok(());
            }
            // A run of DDL is no run of failures either, if each session gets somewhere.
            let has_followed_a_change =
                error.kind == ErrorKind::Replan && ledger.position() != position;
            if runtime.now().since(started) > HEALTHY_AFTER || has_followed_a_change {
                backoff = Backoff::new();
            }
            backoff.pause(&**runtime).await;
        }
    }

    async fn drain_is_over(&self) {
        let Context { stop, live, runtime, .. } = &*self.context;
        stop.requested().await;
        if live.borrow().is_some() {
            runtime.sleep(DRAIN_LIMIT).await;
            tracing::warn!("giving up on unacknowledged writes; the next start repeats them");
        }
    }
}
