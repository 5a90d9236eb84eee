//! What only a running pipeline knows: its lag, its pace, and what it waits for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rowferry_model::Error;
use rowferry_model::log::Retention;
use rowferry_model::runtime::Runtime;
use rowferry_model::state::State;
use rowferry_model::time::WallTime;

use crate::telemetry::{self, Stage};
use crate::{Phase, SourceLog, Status};

/// A source with nothing new says so each second. After this long, its silence counts as lag.
const SILENCE: Duration = Duration::from_secs(3);
const LOG_RETRIES_EVERY: Duration = Duration::from_secs(10);
const MOST_REASONS_SHOWN: usize = 5;

/// The log's reader repeats a reason at least this often, for as long as it holds.
const READER_REPEATS_WITHIN: Duration = Duration::from_secs(25);

#[derive(Default)]
struct Facts {
    /// By a serial number: the reason, and whether it is an outage.
    waits: BTreeMap<u64, (String, bool)>,
    last_wait: u64,
    /// Why the last session ended, until the next is running.
    session_failure: Option<String>,
    retry_logged_at: WallTime,
    parking_logged_at: WallTime,
    has_started: bool,
    warned: BTreeSet<String>,
    log_heard_at: WallTime,
    oldest_unacknowledged: Option<WallTime>,
    /// By table: when its first split in this session ended, and its row count then.
    copy_starts: BTreeMap<String, (WallTime, u64)>,
    reader_wait: Option<(String, WallTime)>,
    retention: Option<Retention>,
    reload_error: Option<String>,
}

pub(crate) struct Monitor {
    runtime: Arc<dyn Runtime>,
    started_at: WallTime,
    facts: Mutex<Facts>,
}

/// Shows a reason in the status until it is dropped.
pub(crate) struct Waiting<'a> {
    monitor: &'a Monitor,
    serial: u64,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.monitor.facts().waits.remove(&self.serial);
    }
}

impl Monitor {
    pub(crate) fn new(runtime: Arc<dyn Runtime>) -> Self {
        Self { started_at: runtime.now(), runtime, facts: Mutex::default() }
    }

    /// It stands until the log moves.
    pub(crate) fn reader_waits(&self, reason: String) {
        self.facts().reader_wait = Some((reason, self.runtime.now()));
    }

    pub(crate) fn waiting(&self, reason: String) -> Waiting<'_> {
        self.add_wait(reason, false)
    }

    pub(crate) fn retrying(&self, error: &Error) -> Waiting<'_> {
        self.note_retry(Stage::Write, error);
        self.add_wait(error.cause.clone(), true)
    }

    pub(crate) fn session_failed(&self, error: &Error) {
        self.note_retry(Stage::Session, error);
        self.facts().session_failure = Some(error.cause.clone());
    }

    pub(crate) fn session_started(&self) {
        let mut facts = self.facts();
        (facts.session_failure, facts.has_started) = (None, true);
        facts.copy_starts.clear();
    }

    pub(crate) fn sessions_ended(&self) {
        let mut facts = self.facts();
        facts.session_failure = None;
        facts.copy_starts.clear();
    }

    pub(crate) fn is_retrying(&self) -> bool {
        let facts = self.facts();
        facts.session_failure.is_some() || facts.waits.values().any(|&(_, outage)| outage)
    }

    pub(crate) fn retention_measured(&self, retention: Retention) {
        self.facts().retention = Some(retention);
    }

    pub(crate) fn reloaded(&self, failure: Option<&Error>) {
        self.facts().reload_error = failure.map(Error::to_string);
    }

    pub(crate) fn is_first_session(&self) -> bool {
        !self.facts().has_started
    }

    pub(crate) fn row_parked(&self, cause: &str) {
        let (mut facts, now) = (self.facts(), self.runtime.now());
        if now.since(facts.parking_logged_at) >= LOG_RETRIES_EVERY {
            facts.parking_logged_at = now;
            tracing::warn!("parked a row; `rowferry parked` lists them all: {cause}");
        }
    }

    pub(crate) fn warn_once(&self, warning: String) {
        if self.facts().warned.insert(warning.clone()) {
            tracing::warn!("{warning}");
        }
    }

    pub(crate) fn log_moved(&self, oldest_unacknowledged: Option<WallTime>) {
        let mut facts = self.facts();
        facts.reader_wait = None;
        facts.log_heard_at = self.runtime.now();
        facts.oldest_unacknowledged = oldest_unacknowledged;
    }

    pub(crate) fn copy_moved(&self, table: &str, rows: u64) {
        self.facts().copy_starts.entry(table.to_owned()).or_insert((self.runtime.now(), rows));
    }

    pub(crate) fn lag(&self, state: &State) -> Duration {
        let (facts, now) = (self.facts(), self.runtime.now());
        let current_at = state.checkpoint.as_ref().map_or(self.started_at, |at| at.current_at);
        match facts.oldest_unacknowledged {
            Some(committed_at) => now.since(committed_at),
            None if now.since(facts.log_heard_at) > SILENCE => now.since(current_at),
            None => facts.log_heard_at.since(current_at),
        }
    }

    pub(crate) fn add_live_figures(&self, status: &mut Status, state: &State) {
        let lag = self.lag(state);
        let (facts, now) = (self.facts(), self.runtime.now());
        status.lag_seconds = Some(lag.as_millis() as f64 / 1000.0);
        status.reload_error.clone_from(&facts.reload_error);
        status.source_log = facts.retention.map(|retention| SourceLog {
            retained_bytes: retention.retained_bytes,
            headroom_bytes: retention.headroom_bytes,
            // No unread change is older than the lag.
            headroom_seconds: retention
                .longest
                .map(|longest| longest.saturating_sub(lag).as_secs()),
        });

        let reader =
            facts.reader_wait.iter().filter(|(_, at)| now.since(*at) < READER_REPEATS_WITHIN);
        let reasons =
            facts.waits.values().map(|(reason, _)| reason).chain(reader.map(|(reason, _)| reason));
        let reasons: BTreeSet<_> = reasons.chain(&facts.session_failure).collect();
        status.waiting_for.extend(reasons.into_iter().take(MOST_REASONS_SHOWN).cloned());

        for table in status.tables.iter_mut().filter(|table| table.phase == Phase::Copying) {
            let Some(&(since, rows_then)) = facts.copy_starts.get(&table.name) else { continue };
            let done = table.rows_copied.saturating_sub(rows_then) as f64;
            let left = (table.rows_estimated - table.rows_copied) as f64;
            table.eta_seconds =
                (done > 0.0 && left > 0.0).then(|| left / done * now.since(since).as_secs_f64());
        }
    }

    fn note_retry(&self, stage: Stage, error: &Error) {
        telemetry::errors(stage, error).increment(1);
        let (mut facts, now) = (self.facts(), self.runtime.now());
        if now.since(facts.retry_logged_at) >= LOG_RETRIES_EVERY {
            facts.retry_logged_at = now;
            tracing::warn!("retrying: {error}");
        }
    }

    fn add_wait(&self, reason: String, is_outage: bool) -> Waiting<'_> {
        let mut facts = self.facts();
        facts.last_wait += 1;
        let serial = facts.last_wait;
        facts.waits.insert(serial, (reason, is_outage));
        Waiting { monitor: self, serial }
    }

    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().expect("nothing panics while it holds the monitor")
    }
}
