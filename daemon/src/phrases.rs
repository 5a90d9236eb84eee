//! Puts a status into words, the same for `status`, the logs, systemd and the page.

use std::time::Duration;

use indicatif::{BinaryBytes, HumanCount};
use rowferry_pipeline::{Activity, Phase, SourceLog, Status, TableStatus};

/// Such as `52,000 of about 105,291 rows (49%), 3s left`.
pub(crate) fn describe(table: &TableStatus) -> String {
    let parked =
        (table.parked_rows > 0).then(|| format!("{} parked", HumanCount(table.parked_rows as u64)));
    let wrong = (table.unrepaired_rows > 0)
        .then(|| format!("{} differed at the last verify", HumanCount(table.unrepaired_rows)));
    Vec::from_iter(
        [Some(copied(table)), parked, wrong, table.redoing.clone()].into_iter().flatten(),
    )
    .join("; ")
}

/// Such as `running: 3 of 4 tables following, 62% copied, lag 0.2 s`.
pub(crate) fn headline(status: &Status) -> String {
    let mut line = format!("{}: {}", status.activity.label(), tally(status));
    line.extend(status.lag_seconds.map(|lag| format!(", lag {}", span(lag))));
    line.extend(status.waiting_for.first().map(|reason| format!("; {}", waiting(status, reason))));
    line.extend(status.reload_error.as_ref().map(|_| "; the last reload was refused"));
    line
}

/// Such as `3 of 4 tables following, 62% copied`.
pub(crate) fn tally(status: &Status) -> String {
    let count = |phase| status.tables.iter().filter(|table| table.phase == phase).count();
    let sum = |rows: fn(&TableStatus) -> u64| status.tables.iter().map(rows).sum::<u64>();
    let all = status.tables.len() - count(Phase::Dropped);
    let mut text = format!("{} of {all} tables following", count(Phase::Following));
    if count(Phase::Pending) + count(Phase::Copying) > 0 {
        let percent =
            sum(|table| table.rows_copied) * 100 / sum(|table| table.rows_estimated).max(1);
        text += &format!(", {}% copied", percent.min(99));
    }
    text
}

/// The reason for an outage is a sentence of its own.
fn waiting(status: &Status, reason: &str) -> String {
    format!("{}{reason}", if status.activity == Activity::Retrying { "" } else { "waiting for " })
}

/// Such as `1.20 GiB kept at the source; unread log is safe for 29 d 23 h`.
pub(crate) fn source_log(log: &SourceLog) -> String {
    let limits = [
        log.headroom_bytes.map(|bytes| format!("{} more", BinaryBytes(bytes))),
        log.headroom_seconds.map(|seconds| span(seconds as f64)),
    ];
    let safety = match Vec::from_iter(limits.into_iter().flatten()).join(" or ") {
        limits if limits.is_empty() => "it shows no limit but its disk".into(),
        limits => format!("unread log is safe for {limits}"),
    };
    format!("{} kept at the source; {safety}", BinaryBytes(log.retained_bytes))
}

/// Such as `0.2 s` or `3 h 20 min`.
pub(crate) fn span(seconds: f64) -> String {
    match seconds as u64 {
        ..10 => format!("{seconds:.1} s"),
        whole @ ..120 => format!("{whole} s"),
        whole @ ..3600 => format!("{} min", whole / 60),
        whole @ ..86_400 => format!("{} h {} min", whole / 3600, whole / 60 % 60),
        whole => format!("{} d {} h", whole / 86_400, whole / 3600 % 24),
    }
}

fn copied(table: &TableStatus) -> String {
    let (copied, estimated) = (HumanCount(table.rows_copied), HumanCount(table.rows_estimated));
    match table.phase {
        Phase::Pending | Phase::Copying => {}
        Phase::Dropped => return "its source table is gone".into(),
        _ => return format!("{copied} rows copied"),
    }
    let percent = (table.copied_share() * 100.0) as u8;
    let left = table.eta_seconds.map(|seconds| Duration::from_secs(seconds.ceil() as u64));
    let eta = left.map(|left| format!(", ETA {}", humantime::format_duration(left)));
    format!("{copied} of about {estimated} rows ({percent}%){}", eta.unwrap_or_default())
}
