use std::fmt::Write;

use indicatif::HumanCount;
use rowferry_config::Config;
use rowferry_model::{Error, Result};
use rowferry_pipeline::{Difference, Fault, Verdict};

use crate::errand::Errand;
use crate::output;

pub(crate) async fn verify(config: Config, repair: bool, json: bool) -> Result<()> {
    let tables = Errand::Verify { repair }.perform(config).await?;
    let unequal = tables.iter().filter(|table| !table.is_equal()).count();
    let mut text = String::new();
    if json {
        text = serde_json::json!({ "equal": unequal == 0, "tables": tables }).to_string();
    } else {
        let _ = tables.iter().try_for_each(|table| render(table, &mut text));
    }
    output::result(text.trim_end());
    match unequal {
        0 => Ok(()),
        _ => Err(Error::retry(format!(
            "{unequal} of {} tables differ, or could not be compared",
            tables.len()
        ))),
    }
}

fn render(verdict: &Verdict, out: &mut String) -> std::fmt::Result {
    let Verdict { table, rows, repaired, error, differences, .. } = verdict;
    if let Some(error) = error {
        return writeln!(out, "{table}: not compared: {error}");
    }
    let found = Fault::ALL.into_iter().filter(|&kind| verdict.count(kind) > 0);
    let mut counts = Vec::from_iter(
        found.map(|kind| format!("{} {}", HumanCount(verdict.count(kind)), kind.label())),
    );
    counts.extend((*repaired > 0).then(|| format!("{} repaired", HumanCount(*repaired))));
    writeln!(
        out,
        "{table}: {} rows, {}",
        HumanCount(*rows),
        if counts.is_empty() { "equal".into() } else { counts.join(", ") }
    )?;
    for Difference { kind, key, columns, data_centres } in differences {
        let listed = |label: &str, names: &[String]| {
            if names.is_empty() { String::new() } else { format!("; {label} {}", names.join(", ")) }
        };
        writeln!(
            out,
            "  {:9}  {key}{}{}",
            kind.label(),
            listed("columns", columns),
            listed("in", data_centres)
        )?;
    }
    let unlisted =
        Fault::ALL.map(|kind| verdict.count(kind)).iter().sum::<u64>() - differences.len() as u64;
    if unlisted > 0 { writeln!(out, "  and {} more", HumanCount(unlisted)) } else { Ok(()) }
}
