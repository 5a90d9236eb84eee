//! Sends requests until the target has taken them, however long an outage lasts.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use metrics::Histogram;
use rowferry_model::sink::Request;
use rowferry_model::{ErrorKind, Result};
use tokio::sync::Mutex;

use crate::backoff::Backoff;
use crate::context::Context;
use crate::limiter::Slot;
use crate::telemetry::write_durations;

/// A reply this slow means queues are building, well before the target's own timeout of seconds.
const SLOW: Duration = Duration::from_millis(500);

/// A request that waits to retry holds no slot, so in an outage this is the only bound.
const MOST_STARTED: usize = 512;

#[derive(Clone)]
pub(crate) struct Writer {
    context: Arc<Context>,
    durations: Histogram,
    turn: Arc<Mutex<()>>,
}

impl Writer {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self { context, durations: write_durations(), turn: Arc::default() }
    }

    /// Callers of one writer take turns to start their requests, so that the target gets them in
    /// the order that the sink chose. The copy and the log have a writer each, and so share the
    /// slots evenly: a lone change never waits behind a split.
    pub(crate) async fn send_all(&self, requests: Vec<Box<dyn Request>>) -> Result<()> {
        let mut sending = FuturesUnordered::new();
        let turn = self.turn.lock().await;
        for request in requests {
            while sending.len() >= MOST_STARTED {
                sending.try_next().await?;
            }
            let mut slot = pin!(self.context.limiter.slot());
            let slot = loop {
                tokio::select! {
                    biased;
                    Some(sent) = sending.next() => sent?,
                    slot = &mut slot => break slot,
                }
            };
            sending.push(self.send(request, slot));
        }
        drop(turn);
        sending.try_collect().await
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
