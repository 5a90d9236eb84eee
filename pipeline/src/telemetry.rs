//! The metrics that are recorded as things happen. `gauges` has those that follow from the status.

use metrics::{Counter, Histogram, counter, describe_counter, describe_gauge, gauge};
use rowferry_model::Error;
use rowferry_model::log::Op;

use crate::{Fault, Verdict};

const WRITE_DURATION: &str = "rowferry_write_duration_seconds";
const SNAPSHOT_ROWS: &str = "rowferry_snapshot_rows_total";
const CHANGES_APPLIED: &str = "rowferry_changes_applied_total";
const ERRORS: &str = "rowferry_errors_total";
const VERIFY_ROWS: &str = "rowferry_verify_rows";
const VERIFY_DIFFERENCES: &str = "rowferry_verify_differences";
const VERIFY_REPAIRED: &str = "rowferry_verify_repaired_rows_total";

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
        let code = concat!(include_str!("telemetry.rs"), include_str!("gauges.rs"));
        let is_name =
            |text: &&str| matches!(text.split_once('_'), Some(("rowferry" | "process", _)));
        let listed = include_str!("../../docs/metrics.md")
            .lines()
            .filter_map(|line| line.strip_prefix("| `"));
        let listed = listed.filter_map(|row| row.split(['`', '{']).next());
        assert_eq!(
            BTreeSet::from_iter(code.split('"').filter(is_name)),
            BTreeSet::from_iter(listed.filter(|name| !name.contains('/'))),
        );
    }
}
