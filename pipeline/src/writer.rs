//! Sends requests until the target has taken them, however long an outage lasts.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use metrics::Histogram;
use rowferry_model::sink::Request;
use rowferry_model::{ErrorKind, Result};

use crate::backoff::Backoff;
use crate::limiter::{self, Slot};
use crate::session::Context;
use crate::telemetry::write_durations;

/// A reply this slow means queues are building, well before the target's own timeout of seconds.
const SLOW: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Writer {
    context: Arc<Context>,
    durations: Histogram,
}

impl Writer {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self { context, durations: write_durations() }
    }

    /// Each caller queues for one slot at a time, so a lone change never waits behind a split.
    pub(crate) async fn send_all(&self, requests: Vec<Box<dyn Request>>) -> Result<()> {
        let sends = stream::iter(requests).then(|request| async {
            let slot = self.context.limiter.slot().await;
            Ok(self.send(request, slot))
        });
        let sent = sends.boxed().try_buffer_unordered(limiter::MOST);
        sent.try_collect().await
    }

    async fn send<'a>(&'a self, mut request: Box<dyn Request>, mut slot: Slot<'a>) -> Result<()> {
        let Context { runtime, monitor, limiter, .. } = &*self.context;
        let mut backoff = Backoff::new();
        let mut _waiting = None;
        loop {
            let started = runtime.now();
            let outcome = request.send().await;
            let duration = runtime.now().since(started);
            self.durations.record(duration);
            slot.release(outcome.is_err() || duration > SLOW);
            match outcome {
                Err(error) if error.kind == ErrorKind::Retry => {
                    _waiting = Some(monitor.retrying(&error));
                }
                outcome => return outcome,
            }
            backoff.pause(&**runtime).await;
            slot = limiter.slot().await;
        }
    }
}
