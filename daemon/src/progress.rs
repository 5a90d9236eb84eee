//! Shows how copies are going: bars on a terminal, plain lines elsewhere.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rowferry_pipeline::{Activity, Phase, Pipeline, Status, TableStatus};

use crate::output::BARS;
use crate::phrases::describe;

const REDRAW: Duration = Duration::from_millis(200);
const LOG_EVERY: Duration = Duration::from_secs(5);

pub(crate) async fn show(pipeline: &Pipeline) -> Infallible {
    let mut bars = BTreeMap::new();
    let mut was_ready = false;
    loop {
        let is_drawing = !BARS.is_hidden() && !was_ready;
        tokio::time::sleep(if is_drawing { REDRAW } else { LOG_EVERY }).await;
        let status = pipeline.status();
        if BARS.is_hidden() {
            log_lines(&status)
        } else {
            draw(&status, &mut bars)
        }
        if status.is_ready() && !was_ready {
            tracing::info!("all tables are copied; following the log");
        }
        was_ready = status.is_ready();
    }
}

fn copying(status: &Status) -> impl Iterator<Item = &TableStatus> {
    status.tables.iter().filter(|table| table.phase == Phase::Copying)
}

fn log_lines(status: &Status) {
    if status.activity == Activity::Paused {
        return;
    }
    copying(status).for_each(|table| tracing::info!("copying {}: {}", table.name, describe(table)));
    if status.activity != Activity::Retrying {
        status.waiting_for.iter().for_each(|reason| tracing::info!("waiting for {reason}"));
    }
}

fn draw(status: &Status, bars: &mut BTreeMap<String, ProgressBar>) {
    bars.retain(|name, _| copying(status).any(|table| table.name == *name));
    for table in copying(status) {
        let bar = bars.entry(table.name.clone()).or_insert_with(|| {
            let style = ProgressStyle::with_template("{prefix:20!} {bar:20} {wide_msg}");
            let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
            BARS.add(bar.with_prefix(table.name.clone()).with_finish(ProgressFinish::AndClear))
        });
        bar.set_length(table.rows_estimated);
        bar.set_position(table.rows_copied);
        bar.set_message(describe(table));
    }
}
