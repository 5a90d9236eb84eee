//! A value that many callers need at once, and that one of them fetches for all.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use rowferry_model::Result;
use tokio::sync::Mutex;

pub(super) struct Cached<T>(Mutex<Option<(Instant, Result<Arc<T>>)>>);

/// Set by whoever finds that a value no longer holds.
#[derive(Default)]
pub(super) struct Stale(AtomicBool);

impl Stale {
    pub(super) fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub(super) fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Cached<T> {
    /// Callers that waited for a fetch share its outcome, so an outage costs them one timeout.
    pub(super) async fn get(
        &self,
        is_stale: impl Fn(&T) -> bool,
        fetch: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let asked_at = Instant::now();
        let mut slot = self.0.lock().await;
        if let Some((fetched_at, outcome)) = &*slot
            && (*fetched_at > asked_at || outcome.as_ref().is_ok_and(|value| !is_stale(value)))
        {
            return outcome.clone();
        }
        let outcome = fetch.await.map(Arc::new);
        *slot = Some((Instant::now(), outcome.clone()));
        outcome
    }
}
