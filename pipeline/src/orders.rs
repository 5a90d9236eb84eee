//! What changes how a running pipeline goes on: a pause, and new settings.

use std::sync::Arc;

use rowferry_model::state::{State, Update};
use rowferry_model::{Error, Result};

use crate::context::Context;
use crate::{Connector, Pipeline, Settings, check};

impl Pipeline {
    /// It lasts across restarts. Returns once the writes under way are finished or given up.
    pub async fn pause(&self) -> Result<()> {
        let Context { ledger, live, .. } = &*self.context;
        ledger.commit(vec![Update::Paused(true)]).await?;
        let mut sessions = live.subscribe();
        tokio::select! {
            biased;
            _ = sessions.wait_for(Option::is_none) => {}
            () = ledger.wait_until(|state| !state.is_paused) => {}
        }
        self.save().await
    }

    pub async fn resume(&self) -> Result<()> {
        self.context.ledger.commit(vec![Update::Paused(false)]).await
    }

    pub fn is_paused(&self) -> bool {
        self.context.ledger.read(|state| state.is_paused)
    }

    /// Takes new settings, unless they could not be read or a session would stop on them. The
    /// status shows a failure until a later reload succeeds. Callers take turns.
    pub async fn reload(
        &self,
        settings: Result<Settings>,
        connector: &dyn Connector,
    ) -> Result<()> {
        let Context { settings: latest, monitor, ledger, .. } = &*self.context;
        let vetted = async {
            let (new, old) = (settings?, self.context.settings());
            if new.plans_like(&old) {
                return Ok(Settings { adopt: old.adopt.clone(), ..new });
            }
            let report = check(connector, &new, &ledger.read(State::clone), true).await;
            match &report.findings.problems[..] {
                [] => Ok(new),
                problems => Err(Error::from_all(problems)),
            }
        };
        let outcome = vetted.await.map(|settings| drop(latest.send_replace(Arc::new(settings))));
        monitor.reloaded(outcome.as_ref().err());
        outcome
    }

    /// No check foresees everything, such as a missing grant to create a table. If the log was
    /// followed under other settings and never under those that `failed`, they come back.
    pub(crate) fn take_back_reload(&self, failed: &Settings, error: Error) -> Result<()> {
        let Context { settings, proven_settings, monitor, .. } = &*self.context;
        let proven = proven_settings.borrow().clone();
        let Some(proven) = proven.filter(|proven| !proven.plans_like(failed)) else {
            return Err(error);
        };
        settings.send_replace(proven);
        monitor.reloaded(Some(&error));
        tracing::error!("the old settings are back: {error}");
        Ok(())
    }
}
