//! What outlives a session.

use std::sync::Arc;
use std::time::Duration;

use rowferry_model::runtime::Runtime;
use rowferry_model::time::WallTime;
use tokio::sync::watch;

use crate::Settings;
use crate::health::Health;
use crate::ledger::Ledger;
use crate::limiter::Limiter;
use crate::monitor::Monitor;
use crate::stop::Stop;
use crate::throttle::Throttle;
use crate::workshop::Workshop;
use crate::writer::Unanswered;

pub(crate) struct Context {
    /// The latest. A session goes by those that it began with, where they bear on its plan.
    pub(crate) settings: watch::Sender<Arc<Settings>>,
    /// Those under which the log was last followed.
    pub(crate) proven_settings: watch::Sender<Option<Arc<Settings>>>,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) ledger: Ledger,
    pub(crate) monitor: Monitor,
    pub(crate) health: Health,
    pub(crate) limiter: Limiter,
    pub(crate) throttle: Throttle,
    /// For good.
    pub(crate) stop: Stop,
    /// For the present session: to stop, to pause, or to plan anew.
    pub(crate) drain: Stop,
    pub(crate) unanswered: Unanswered,
    pub(crate) live: watch::Sender<Option<Live>>,
}

/// A session that is following the log.
#[derive(Clone)]
pub(crate) struct Live {
    pub(crate) shop: Arc<Workshop>,
    /// No table that was created before the session began is missing from its plan.
    pub(crate) is_plan_confirmed: bool,
}

impl Context {
    pub(crate) fn new(settings: Settings, runtime: Arc<dyn Runtime>, ledger: Ledger) -> Self {
        // A daemon that was killed may have left writes under way.
        let writes_end = ledger
            .read(|state| state.writes_end.or(state.identity.is_none().then_some(WallTime(0))));
        Self {
            settings: watch::Sender::new(Arc::new(settings)),
            proven_settings: watch::Sender::default(),
            unanswered: Unanswered::since(writes_end.unwrap_or_else(|| runtime.now())),
            monitor: Monitor::new(runtime.clone()),
            health: Health::new(runtime.clone()),
            runtime,
            ledger,
            limiter: Limiter::new(),
            throttle: Throttle::default(),
            stop: Stop::default(),
            drain: Stop::default(),
            live: watch::Sender::default(),
        }
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    /// As [`rowferry_snapshot::Output::allowance`].
    pub(crate) async fn allowance(&self) -> Option<u64> {
        self.throttle.allowance(&self.settings(), &*self.runtime).await
    }

    /// Whether no version of ours is that late, even if the clock has stepped back.
    pub(crate) fn is_in_future(&self, time: WallTime) -> bool {
        time.since(self.runtime.now()) > Duration::from_secs(1)
            && time.0 > self.ledger.read(|state| state.ceiling.0)
    }
}
