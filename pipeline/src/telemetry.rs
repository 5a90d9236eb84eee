//! Every metric's name, labels and help text.

use metrics::{Counter, Histogram, counter, describe_counter, describe_gauge, gauge};
use rowferry_model::Error;
use rowferry_model::log::Op;

use crate::{Activity, Fault, Phase, Status, Verdict};

const WRITE_DURATION: &str = "rowferry_write_duration_seconds";
const SNAPSHOT_ROWS: &str = "rowferry_snapshot_rows_total";
const CHANGES_APPLIED: &str = "rowferry_changes_applied_total";
const ERRORS: &str = "rowferry_errors_total";
const LAG: &str = "rowferry_lag_seconds";
const TABLE_PHASE: &str = "rowferry_table_phase";
const WRITE_CONCURRENCY: &str = "rowferry_write_concurrency";
const RETAINED_LOG: &str = "rowferry_source_retained_log_bytes";
const PARKED_ROWS: &str = "rowferry_parked_rows";
const VERIFY_ROWS: &str = "rowferry_verify_rows";
const VERIFY_DIFFERENCES: &str = "rowferry_verify_differences";
const VERIFY_REPAIRED: &str = "rowferry_verify_repaired_rows_total";
const VERIFY_TIME: &str = "rowferry_verify_last_timestamp_seconds";
const VERIFY_UNREPAIRED: &str = "rowferry_verify_unrepaired_rows";
const INFO: &str = "rowferry_info";
const STATE: &str = "rowferry_state";
const COPIED_SHARE: &str = "rowferry_snapshot_progress_ratio";
const HEADROOM_BYTES: &str = "rowferry_source_log_headroom_bytes";
const HEADROOM_SECONDS: &str = "rowferry_source_log_headroom_seconds";
const RELOAD_FAILED: &str = "rowferry_reload_failed";
const MEMORY: &str = "process_resident_memory_bytes";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Stage {
    /// Connecting, checking, scanning and reading the log.
    Session,
    Write,
    /// On a schedule.
    Verify,
}

pub fn describe_metrics() {
    metrics::describe_histogram!(WRITE_DURATION, "Time that one request to the target took");
    describe_counter!(SNAPSHOT_ROWS, "Copied rows that the target acknowledged");
    describe_counter!(CHANGES_APPLIED, "Logged changes that the target acknowledged");
    describe_counter!(ERRORS, "Errors, retried ones included");
    describe_gauge!(VERIFY_ROWS, "Source rows that a table's last comparison read");
    describe_gauge!(VERIFY_DIFFERENCES, "Rows that a table's last comparison found wrong");
    describe_counter!(VERIFY_REPAIRED, "Wrong rows that comparisons repaired");
    // A series that first appears at 1 hides that error from `rate()`.
    for stage in [Stage::Session, Stage::Write, Stage::Verify] {
        errors(stage, &Error::retry("")).increment(0);
    }
}

/// Sets the gauges that follow from a status. Each scrape does this in a recorder of its own, so
/// that lag keeps growing when the pipeline is stuck, and no series outlives its table.
pub fn publish_status(status: &Status) {
    let flag = |is_set: bool| f64::from(u8::from(is_set));
    let parked: usize = status.tables.iter().map(|table| table.parked_rows).sum();
    let log = status.source_log;
    for (name, help, value) in [
        (LAG, "Age of the oldest change that may not be in the target", status.lag_seconds),
        (
            WRITE_CONCURRENCY,
            "Requests that may be in flight to the target",
            status.write_concurrency.map(|n| n as f64),
        ),
        (PARKED_ROWS, "Bad rows that are set aside", Some(parked as f64)),
        (
            RELOAD_FAILED,
            "1 if the last reload was refused",
            Some(flag(status.reload_error.is_some())),
        ),
        (
            RETAINED_LOG,
            "Size of the log that the source keeps",
            log.map(|log| log.retained_bytes as f64),
        ),
        (
            HEADROOM_BYTES,
            "What the source can log before it gives up unread log",
            log.and_then(|log| Some(log.headroom_bytes? as f64)),
        ),
        (
            HEADROOM_SECONDS,
            "Time until the source may give up unread log",
            log.and_then(|log| Some(log.headroom_seconds? as f64)),
        ),
    ] {
        describe_gauge!(name, help);
        value.into_iter().for_each(|value| gauge!(name).set(value));
    }
    describe_gauge!(STATE, "1 for what the daemon is doing, else 0");
    for activity in Activity::WHILE_UP {
        gauge!(STATE, "state" => activity.label()).set(flag(activity == status.activity));
    }
    describe_gauge!(TABLE_PHASE, "1 for the phase that a table is in, else 0");
    describe_gauge!(COPIED_SHARE, "How much of a table is copied, by the source's estimate");
    describe_gauge!(VERIFY_TIME, "When a table's last comparison finished");
    describe_gauge!(
        VERIFY_UNREPAIRED,
        "Wrong rows that a table's last comparison left as they were"
    );
    for table in &status.tables {
        let name = || table.name.clone();
        gauge!(COPIED_SHARE, "table" => name()).set(table.copied_share());
        if let Some(time) = table.verified_at {
            gauge!(VERIFY_TIME, "table" => name()).set(time);
            gauge!(VERIFY_UNREPAIRED, "table" => name()).set(table.unrepaired_rows as f64);
        }
        for phase in Phase::ALL {
            gauge!(TABLE_PHASE, "table" => name(), "phase" => phase.label())
                .set(flag(phase == table.phase));
        }
    }
}

/// `source` and `target` are the kinds of server.
pub fn publish_process(
    pipeline: &str,
    [source, target]: [&'static str; 2],
    resident_bytes: Option<u64>,
) {
    describe_gauge!(INFO, "Always 1; the labels say what is running");
    describe_gauge!(MEMORY, "Resident memory of the daemon");
    let (pipeline, version) = (pipeline.to_owned(), env!("CARGO_PKG_VERSION"));
    gauge!(INFO, "pipeline" => pipeline, "version" => version, "source" => source, "target" => target).set(1);
    resident_bytes.into_iter().for_each(|bytes| gauge!(MEMORY).set(bytes as f64));
}

pub(crate) fn publish_verdict(verdict: &Verdict) {
    let table = || verdict.table.clone();
    gauge!(VERIFY_ROWS, "table" => table()).set(verdict.rows as f64);
    counter!(VERIFY_REPAIRED, "table" => table()).increment(verdict.repaired);
    for kind in Fault::ALL {
        gauge!(VERIFY_DIFFERENCES, "table" => table(), "kind" => kind.label())
            .set(verdict.count(kind) as f64);
    }
}

pub(crate) fn write_durations() -> Histogram {
    metrics::histogram!(WRITE_DURATION)
}

pub(crate) fn snapshot_rows(table: &str) -> Counter {
    counter!(SNAPSHOT_ROWS, "table" => table.to_owned())
}

pub(crate) fn changes_applied(table: &str, op: Op) -> Counter {
    counter!(CHANGES_APPLIED, "table" => table.to_owned(), "op" => op.label())
}

pub(crate) fn errors(stage: Stage, error: &Error) -> Counter {
    let stage = match stage {
        Stage::Session => "session",
        Stage::Write => "write",
        Stage::Verify => "verify",
    };
    counter!(ERRORS, "stage" => stage, "kind" => error.kind.label())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    /// Their types and labels are compared with a scrape, among the end-to-end tests.
    #[test]
    fn the_manual_lists_just_these_metrics() {
        let declared =
            include_str!("telemetry.rs").lines().filter(|line| line.starts_with("const "));
        let listed = include_str!("../../docs/metrics.md")
            .lines()
            .filter_map(|line| line.strip_prefix("| `"));
        let listed = listed.filter_map(|row| row.split(['`', '{']).next());
        assert_eq!(
            BTreeSet::from_iter(declared.filter_map(|line| line.split('"').nth(1))),
            BTreeSet::from_iter(listed.filter(|name| !name.contains('/'))),
        );
    }
}
