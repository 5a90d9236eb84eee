//! Sends requests until the target has taken them, however long an outage lasts.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use metrics::Histogram;
use rowferry_model::sink::Request;
use rowferry_model::time::WallTime;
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

/// Keeps track of writes that may still land, though nobody waits for them.
pub(crate) struct Unanswered {
    under_way: AtomicUsize,
    last_micros: AtomicI64,
}

impl Unanswered {
    pub(crate) fn since(time: WallTime) -> Self {
        Self { under_way: AtomicUsize::new(0), last_micros: AtomicI64::new(time.0) }
    }

    /// When the last of them was given up.
    pub(crate) fn end(&self, now: WallTime) -> WallTime {
        if self.under_way.load(SeqCst) > 0 {
            now
        } else {
            WallTime(self.last_micros.load(SeqCst)).min(now)
        }
    }
}

struct Attempt<'a> {
    context: &'a Context,
    is_answered: bool,
}

impl<'a> Attempt<'a> {
    fn begin(context: &'a Context) -> Self {
        context.unanswered.under_way.fetch_add(1, SeqCst);
        Self { context, is_answered: false }
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let Context { unanswered, runtime, .. } = self.context;
        if !self.is_answered {
            unanswered.last_micros.fetch_max(runtime.now().0, SeqCst);
        }
        unanswered.under_way.fetch_sub(1, SeqCst);
    }
}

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
        let Context { runtime, monitor, health, limiter, .. } = &*self.context;
        let mut backoff = Backoff::new();
        let mut _waiting = None;
        loop {
            let started = runtime.now();
            let mut attempt = Attempt::begin(&self.context);
            let outcome = request.send().await;
            attempt.is_answered = outcome.is_ok();
            drop(attempt);
            let duration = runtime.now().since(started);
            self.durations.record(duration);
            health.pulse_both();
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
