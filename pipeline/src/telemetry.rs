//! Every metric's name, labels and help text.

use metrics::{Counter, Histogram, counter, describe_counter, describe_gauge, gauge};
use rowferry_model::Error;
use rowferry_model::log::Op;

use crate::{Fault, Phase, Status, Verdict};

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
    describe_gauge!(LAG, "Age of the oldest change that may not be in the target");
    describe_gauge!(TABLE_PHASE, "1 for the phase that a table is in, else 0");
    describe_gauge!(WRITE_CONCURRENCY, "Requests that may be in flight to the target");
    describe_gauge!(RETAINED_LOG, "Size of the log that the source keeps");
    describe_gauge!(PARKED_ROWS, "Bad rows that are set aside");
    describe_gauge!(VERIFY_ROWS, "Source rows that a table's last comparison read");
    describe_gauge!(VERIFY_DIFFERENCES, "Rows that a table's last comparison found wrong");
    describe_counter!(VERIFY_REPAIRED, "Wrong rows that comparisons repaired");
    describe_gauge!(VERIFY_TIME, "When a table's last comparison finished");
    // A series that first appears at 1 hides that error from `rate()`.
    for stage in [Stage::Session, Stage::Write, Stage::Verify] {
        errors(stage, &Error::retry("")).increment(0);
    }
}

/// Sets the gauges that follow from a status. Called for each scrape, so that lag keeps growing
/// when the pipeline is stuck.
pub fn publish_status(status: &Status) {
    gauge!(LAG).set(status.lag_seconds.unwrap_or_default());
    gauge!(WRITE_CONCURRENCY).set(status.write_concurrency.unwrap_or_default() as f64);
    gauge!(PARKED_ROWS)
        .set(status.tables.iter().map(|table| table.parked_rows).sum::<usize>() as f64);
    for table in &status.tables {
        table
            .verified_at
            .into_iter()
            .for_each(|time| gauge!(VERIFY_TIME, "table" => table.name.clone()).set(time));
        for phase in Phase::ALL {
            gauge!(TABLE_PHASE, "table" => table.name.clone(), "phase" => phase.label())
                .set(u8::from(phase == table.phase));
        }
    }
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

pub(crate) fn set_retained_log_bytes(bytes: u64) {
    gauge!(RETAINED_LOG).set(bytes as f64);
}
