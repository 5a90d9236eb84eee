//! The pause before a retry.

use std::time::Duration;

use rowferry_model::runtime::Runtime;

const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(3);

pub(crate) struct Backoff {
    next: Duration,
}

impl Backoff {
    pub(crate) fn new() -> Self {
        Self { next: FIRST }
    }

    /// Sleeps for half to all of a span that doubles each time, so that retries spread out.
    pub(crate) async fn pause(&mut self, runtime: &dyn Runtime) {
        let percent = 50 + (runtime.random() % 51) as u32;
        runtime.sleep(self.next * percent / 100).await;
        self.next = (self.next * 2).min(LONGEST);
    }
}
