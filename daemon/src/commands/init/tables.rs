//! A `[[table]]` for each table that can be replicated, under a name that the target can hold.

use std::collections::BTreeSet;

use indicatif::HumanCount;
use rowferry_config::{Config, Protocol, Target};
use rowferry_model::schema::SourceTable;
use rowferry_model::selection::Pattern;
use rowferry_model::{Error, Result};
use rowferry_pipeline::Plan;

use super::quoted;

#[derive(Default)]
pub(super) struct Listing {
    pub(super) sections: String,
    taken: usize,
    /// Each with the reason.
    left_out: Vec<(String, String)>,
}

impl Listing {
    pub(super) fn new(config: &Config, catalog: &[SourceTable]) -> Result<Self> {
        let mut rules = config.selection.rules().iter().map(|rule| &rule.from);
        if let Some(unmet) =
            rules.find(|from| !catalog.iter().any(|table| from.matches(&table.name)))
        {
            let cause = format!(
                "the source shows no table {:?} in {}",
                unmet.text(),
                config.source.database
            );
            return Err(Error::config(cause).with_fix("correct the name, or grant SELECT on it"));
        }
        let tables =
            Vec::from_iter(catalog.iter().filter(|table| config.selection.selects(&table.name)));
        let source_names = BTreeSet::from_iter(tables.iter().map(|table| &table.name.name));
        let (mut listing, mut target_names) = (Self::default(), BTreeSet::new());
        for table in tables {
            let (name, has_schemas) =
                (&table.name.name, config.source.protocol == Protocol::Postgres);
            let from = if has_schemas { table.name.to_string() } else { name.clone() };
            let is_glob =
                Pattern::new(&from).is_glob().then(|| "its name would be read as a glob".into());
            if let Some(why) =
                is_glob.or(Plan::obstacles(table).pop().map(|obstacle| obstacle.cause))
            {
                listing.left_out.push((from, why.replace(char::is_control, " ")));
                continue;
            }
            let is_free = |to: &String| {
                !target_names.contains(to) && (to == name || !source_names.contains(to))
            };
            let to = target_name_choices(table, &config.target)
                .find(is_free)
                .expect("the choices are endless");
            let key = Vec::from_iter(table.key.iter().map(|part| &*part.column.name)).join(", ");
            let about = format!("about {} rows, key ({key})", HumanCount(table.estimated_rows));
            listing.sections += &format!(
                "\n[[table]]  # {}\nfrom = {}\n",
                about.replace(char::is_control, " "),
                quoted(&from)
            );
            listing.sections.extend((to != *name).then(|| format!("to = {}\n", quoted(&to))));
            listing.taken += 1;
            target_names.insert(to);
        }
        if listing.taken == 0 {
            let causes = listing.left_out.iter().map(|(from, why)| format!("\n- {from}: {why}"));
            return Err(Error::config(format!(
                "no table can be replicated{}",
                String::from_iter(causes)
            )));
        }
        Ok(listing)
    }

    pub(super) fn skip(&self) -> String {
        // Such a name could match other tables too.
        let entry = |(from, why): &(String, String)| {
            format!(
                "  {}{},  # {why}\n",
                if Pattern::new(from).is_glob() { "# " } else { "" },
                quoted(from)
            )
        };
        match String::from_iter(self.left_out.iter().map(entry)) {
            entries if entries.is_empty() => "# skip = [\"tmp_*\"]".into(),
            entries => format!("skip = [\n{entries}]"),
        }
    }

    pub(super) fn summary(&self) -> String {
        let left_out =
            self.left_out.iter().map(|(from, why)| format!("\n  left out {}: {why}", quoted(from)));
        format!(
            "{} of {} tables{}",
            self.taken,
            self.taken + self.left_out.len(),
            String::from_iter(left_out)
        )
    }
}

/// Its own name first, then with its schema, then with a number.
fn target_name_choices(table: &SourceTable, target: &Target) -> impl Iterator<Item = String> {
    let marks: &[char] = if matches!(target, Target::Hbase(_)) { &['_', '-', '.'] } else { &['_'] };
    let fit = |name: &str| {
        let fitted = name.replace(|c: char| !c.is_ascii_alphanumeric() && !marks.contains(&c), "_");
        fitted.strip_prefix(['-', '.']).map_or(fitted.clone(), |rest| format!("_{rest}"))
    };
    let (own, full) =
        (fit(&table.name.name), fit(&format!("{}_{}", table.name.schema, table.name.name)));
    [own, full.clone()].into_iter().chain((2..).map(move |number: u32| format!("{full}_{number}")))
}
