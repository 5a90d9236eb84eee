use std::fmt::Write;

use indicatif::HumanCount;
use rowferry_config::Loaded;
use rowferry_model::state::State;
use rowferry_model::{Error, Result};
use rowferry_pipeline::{Activity, Report};

use crate::connector::{Ends, settings};
use crate::control::Address;
use crate::output;

pub(crate) async fn check((config, mut problems): Loaded, adopt: Vec<String>) -> Result<()> {
    let mut report = Report::default();
    if let Some(config) = config {
        let state = rowferry_checkpoint::read(&config.state_dir).unwrap_or_else(|problem| {
            problems.push(problem);
            State::default()
        });
        let status = super::status::of_daemon(&Address::of(&config)).await.ok().flatten();
        let is_following = status.is_some_and(|status| status.activity == Activity::Running);
        report = rowferry_pipeline::check(
            &Ends(&config),
            &settings(&config, adopt),
            &state,
            is_following,
        )
        .await;
    }
    problems.append(&mut report.findings.problems);
    let mut text = String::new();
    let _ = render(&problems, &report, &mut text);
    output::result(&text);
    match problems.len() {
        0 => Ok(()),
        1 => Err(Error::config("the check found 1 problem")),
        count => Err(Error::config(format!("the check found {count} problems"))),
    }
}

fn render(problems: &[Error], report: &Report, out: &mut String) -> std::fmt::Result {
    problems.iter().try_for_each(|problem| writeln!(out, "problem: {problem}"))?;
    report.findings.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))?;
    if problems.is_empty() {
        writeln!(out, "No problems.")?;
    }
    if !report.plan.tables.is_empty() {
        writeln!(out, "\nTables:")?;
    }
    for table in &report.plan.tables {
        let (source, name) = (&report.plan.sources[table.source], &table.target.name);
        let rows = HumanCount(source.estimated_rows);
        let step = match report.redone.get(name) {
            Some(dirty) => format!("copied afresh, since {}", dirty.reason),
            None => if report.resumed.contains(name) { "resumes" } else { "new" }.into(),
        };
        writeln!(out, "  {} -> {name}: about {rows} rows, {step}", source.name)?;
    }
    if !report.ddl.is_empty() {
        writeln!(out, "\nTo be created in the target:")?;
    }
    report.ddl.iter().try_for_each(|statement| writeln!(out, "{statement};"))
}
