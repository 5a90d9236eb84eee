//! The status page. `maud` escapes all that is put into it.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use rowferry_pipeline::{Activity, Phase, Status, TableStatus};

use crate::phrases;

const REFRESH_SECONDS: u8 = 5;

pub(super) fn render(status: &Status, lag_plot: Markup) -> String {
    let (name, activity) = (&status.name, status.activity.label());
    let mut tables = Vec::from_iter(&status.tables);
    tables.sort_by_key(|table| urgency(table));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content=(REFRESH_SECONDS);
                link rel="icon" href="data:,";
                title { (name) ": " (activity) " · rowferry" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header { h1 { (name) } span class={ "badge " (activity) } { (activity) } }
                @if !status.waiting_for.is_empty() {
                    section.notice {
                        h2 { @if status.activity == Activity::Retrying { "Waiting out an outage" } @else { "Waiting for" } }
                        @for reason in &status.waiting_for { p { (reason) } }
                    }
                }
                @if let Some(error) = &status.reload_error {
                    section.notice { h2 { "The last reload was refused" } p { (error) } }
                }
                section { (facts(status)) }
                section {
                    h2 { "Lag: " (phrases::span(status.lag_seconds.unwrap_or_default())) }
                    (lag_plot)
                }
                section {
                    h2 { (phrases::tally(status)) }
                    table {
                        thead { tr { th { "Target table" } th.source { "Source" } th { "Phase" } th colspan="2" { "Progress" } } }
                        tbody { @for table in tables { (row(table)) } }
                    }
                }
                footer { "rowferry " (env!("CARGO_PKG_VERSION")) " · read-only · " a href="metrics" { "metrics" } }
            }
        }
    };
    page.into_string()
}

/// Among a thousand tables, those that need a look come first.
fn urgency(table: &TableStatus) -> u8 {
    match table.phase {
        _ if has_wrong_rows(table) => 0,
        Phase::Copying | Phase::CatchingUp | Phase::Sweeping => 1,
        Phase::Following if table.redoing.is_some() => 1,
        Phase::Pending => 2,
        Phase::Following => 3,
        Phase::Dropped => 4,
    }
}

fn has_wrong_rows(table: &TableStatus) -> bool {
    table.parked_rows > 0 || table.unrepaired_rows > 0
}

fn facts(status: &Status) -> Markup {
    html! {
        dl {
            dt { "Position" }
            dd { code { (status.position.as_deref().unwrap_or("none yet")) } }
            @if let Some(log) = &status.source_log {
                dt { "Log" }
                dd { (phrases::source_log(log)) }
            }
            @if let Some(rate) = status.max_rows_per_second {
                dt { "Limit" }
                dd { (indicatif::HumanCount(rate.get())) " rows a second from the source's tables" }
            }
        }
    }
}

fn row(table: &TableStatus) -> Markup {
    let phase = table.phase.label();
    html! {
        tr {
            th scope="row" { (table.name) }
            td.source { (table.source) }
            td { span class={ "badge " (phase) } { (phase.replace('_', " ")) } }
            td.bar { @if table.phase != Phase::Dropped { progress value=(format!("{:.3}", table.copied_share())) {} } }
            td.wrong[has_wrong_rows(table)] { (phrases::describe(table)) }
        }
    }
}
