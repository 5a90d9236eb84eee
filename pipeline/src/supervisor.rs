//! Runs sessions one after another, and answers for the pipeline between and during them.

use std::sync::Arc;
use std::time::Duration;

use rowferry_model::runtime::Runtime;
use rowferry_model::state::{Store, Update};
use rowferry_model::{ErrorKind, Result};

use crate::backoff::Backoff;
use crate::context::Context;
use crate::ledger::Ledger;
use crate::telemetry::{self, Stage};
use crate::{Activity, Connector, Settings, Status, health, retention, session};

/// Under the 30 s that Kubernetes allows. Writes still open after it are repeated later.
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
            outcome = self.run_unless_paused(connector) => outcome,
            never = retention::watch(&self.context, connector) => match never {},
            never = health::keep(&self.context) => match never {},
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
        let Context { ledger, monitor, limiter, .. } = &*self.context;
        let settings = self.context.settings();
        let mut status = ledger.read(|state| {
            let mut status = Status::stopped(&settings.name, state);
            monitor.add_live_figures(&mut status, state);
            status
        });
        status.halt = None;
        status.activity = self.activity();
        status.write_concurrency = Some(limiter.size());
        status.max_rows_per_second = settings.max_rows_per_second;
        status
    }

    pub fn lag(&self) -> Duration {
        self.context.ledger.read(|state| self.context.monitor.lag(state))
    }

    /// Whether it has neither worked nor waited on anything outside it for long. Waiting out an
    /// outage is not being stuck.
    pub fn is_stuck(&self) -> bool {
        self.context.health.is_stuck()
    }

    fn activity(&self) -> Activity {
        let is_live = self.context.live.borrow().is_some();
        match () {
            _ if self.context.stop.is_requested() => Activity::Stopping,
            _ if !is_live && self.is_paused() => Activity::Paused,
            _ if self.context.monitor.is_retrying() => Activity::Retrying,
            _ if is_live => Activity::Running,
            _ => Activity::Starting,
        }
    }

    async fn run_unless_paused(&self, connector: &dyn Connector) -> Result<()> {
        let Context { ledger, monitor, live, stop, drain, .. } = &*self.context;
        loop {
            if self.is_paused() {
                tracing::info!("paused until `rowferry resume`");
            }
            tokio::select! {
                biased;
                () = stop.requested() => return Ok(()),
                () = ledger.wait_until(|state| !state.is_paused) => drain.withdraw(),
            }
            let settings = self.context.settings();
            tokio::select! {
                biased;
                () = self.drain_when_asked(&settings) => {}
                outcome = self.run_sessions(&settings, connector) => {
                    outcome.or_else(|error| self.take_back_reload(&settings, error))?;
                }
            }
            monitor.sessions_ended();
            live.send_replace(None);
        }
    }

    async fn run_sessions(
        &self,
        settings: &Arc<Settings>,
        connector: &dyn Connector,
    ) -> Result<()> {
        let Context { runtime, monitor, live, drain, ledger, .. } = &*self.context;
        let mut backoff = Backoff::new();
        loop {
            let (started, position) = (runtime.now(), ledger.position());
            let outcome = session::run(&self.context, settings, connector).await;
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
            if drain.is_requested() {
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

    /// Returns once the session is to be dropped, drained or not.
    async fn drain_when_asked(&self, settings: &Settings) {
        let Context { stop, drain, ledger, live, runtime, .. } = &*self.context;
        let mut reloads = self.context.settings.subscribe();
        tokio::select! {
            biased;
            () = stop.requested() => {}
            () = ledger.wait_until(|state| state.is_paused) => {}
            _ = reloads.wait_for(|latest| !latest.plans_like(settings)) => {}
        }
        drain.request();
        if live.borrow().is_some() {
            runtime.sleep(DRAIN_LIMIT).await;
            tracing::warn!("giving up on unacknowledged writes, which will be repeated");
        }
    }
}
