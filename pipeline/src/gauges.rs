//! The gauges that follow from a status, in Prometheus's text format.
//!
//! They are written anew for each scrape, so lag keeps growing when the pipeline is stuck, and no
//! series outlives its table. A new registry each time doubles the scrape of a thousand tables.

use std::fmt::Write;

use crate::{Activity, Phase, Status};

/// What only the daemon knows.
pub struct Process {
    /// The kinds of server.
    pub source: &'static str,
    pub target: &'static str,
    pub resident_bytes: Option<u64>,
}

#[derive(Default)]
struct Gauges(String);

impl Gauges {
    fn add<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'a str, &'a str); N], f64)>,
    ) {
        let out = &mut self.0;
        for (index, (labels, value)) in series.into_iter().enumerate() {
            if index == 0 {
                let _ = writeln!(out, "# HELP {name} {help}\n# TYPE {name} gauge");
            }
            out.push_str(name);
            for (at, (label, text)) in labels.into_iter().enumerate() {
                out.extend([if at == 0 { "{" } else { "," }, label, "=\""]);
                text.chars().for_each(|c| match c {
                    '"' | '\\' => out.extend(['\\', c]),
                    '\n' => out.push_str("\\n"),
                    _ => out.push(c),
                });
                out.push('"');
            }
            let _ = writeln!(out, "{} {value}", if N > 0 { "}" } else { "" });
        }
    }

    fn add_one(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.add(name, help, value.map(|value| ([], value)));
    }
}

fn flag(is_set: bool) -> f64 {
    u8::from(is_set).into()
}

pub fn gauges(status: &Status, process: &Process) -> String {
    let (mut all, tables, log) = (Gauges::default(), || status.tables.iter(), status.source_log);
    let about = [
        ("pipeline", &*status.name),
        ("version", env!("CARGO_PKG_VERSION")),
        ("source", process.source),
        ("target", process.target),
    ];
    all.add("rowferry_info", "Always 1; the labels say what is running", [(about, 1.0)]);
    all.add_one(
        "process_resident_memory_bytes",
        "Resident memory of the daemon",
        process.resident_bytes.map(|bytes| bytes as f64),
    );
    all.add(
        "rowferry_state",
        "1 for what the daemon is doing, else 0",
        Activity::WHILE_UP
            .map(|state| ([("state", state.label())], flag(state == status.activity))),
    );
    all.add_one(
        "rowferry_lag_seconds",
        "Age of the oldest change that may not be in the target",
        status.lag_seconds,
    );
    all.add_one(
        "rowferry_write_concurrency",
        "Requests that may be in flight to the target",
        status.write_concurrency.map(|count| count as f64),
    );
    all.add_one(
        "rowferry_parked_rows",
        "Bad rows that are set aside",
        Some(tables().map(|table| table.parked_rows).sum::<usize>() as f64),
    );
    all.add_one(
        "rowferry_reload_failed",
        "1 if the last reload was refused",
        Some(flag(status.reload_error.is_some())),
    );
    all.add_one(
        "rowferry_source_retained_log_bytes",
        "Size of the log that the source keeps",
        log.map(|log| log.retained_bytes as f64),
    );
    all.add_one(
        "rowferry_source_log_headroom_bytes",
        "What the source can log before it gives up unread log",
        log.and_then(|log| Some(log.headroom_bytes? as f64)),
    );
    all.add_one(
        "rowferry_source_log_headroom_seconds",
        "Time until the source may give up unread log",
        log.and_then(|log| Some(log.headroom_seconds? as f64)),
    );
    all.add(
        "rowferry_table_phase",
        "1 for the phase that a table is in, else 0",
        tables().flat_map(|table| {
            Phase::ALL.map(|phase| {
                ([("table", &*table.name), ("phase", phase.label())], flag(phase == table.phase))
            })
        }),
    );
    all.add(
        "rowferry_snapshot_progress_ratio",
        "How much of a table is copied, by the source's estimate",
        tables().map(|table| ([("table", &*table.name)], table.copied_share())),
    );
    let verified = || {
        tables().filter_map(|table| {
            Some(([("table", &*table.name)], table.verified_at?, table.unrepaired_rows))
        })
    };
    all.add(
        "rowferry_verify_last_timestamp_seconds",
        "When a table's last comparison finished",
        verified().map(|(labels, time, _)| (labels, time)),
    );
    all.add(
        "rowferry_verify_unrepaired_rows",
        "Wrong rows that a table's last comparison left as they were",
        verified().map(|(labels, _, rows)| (labels, rows as f64)),
    );
    all.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text() {
        let mut all = Gauges::default();
        all.add("m", "help", [([("a", "x\"} 1\nm\\"), ("b", "")], 2.5)]);
        assert_eq!(all.0.lines().skip(2).collect::<Vec<_>>(), [r#"m{a="x\"} 1\nm\\",b=""} 2.5"#]);
    }
}
