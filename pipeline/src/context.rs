//! What outlives a session.

use std::sync::Arc;

use rowferry_model::log::Log;
use rowferry_model::runtime::Runtime;
use tokio::sync::watch;

use crate::Settings;
use crate::ledger::Ledger;
use crate::limiter::Limiter;
use crate::lookout::Lookout;
use crate::monitor::Monitor;
use crate::stop::Stop;

pub(crate) struct Context {
    pub(crate) settings: Settings,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) ledger: Ledger,
    pub(crate) monitor: Monitor,
    pub(crate) limiter: Limiter,
    pub(crate) stop: Stop,
    pub(crate) live: watch::Sender<Option<Live>>,
}

/// A session that is following the log.
#[derive(Clone)]
pub(crate) struct Live {
    pub(crate) log: Arc<dyn Log>,
    /// No table that was created before the session began is missing from its plan.
    pub(crate) is_plan_confirmed: bool,
    pub(crate) lookout: Arc<Lookout>,
}

impl Context {
    pub(crate) fn new(settings: Settings, runtime: Arc<dyn Runtime>, ledger: Ledger) -> Self {
        Self {
            settings,
            monitor: Monitor::new(runtime.clone()),
            runtime,
            ledger,
            limiter: Limiter::new(),
            stop: Stop::default(),
            live: watch::Sender::default(),
        }
    }
}
