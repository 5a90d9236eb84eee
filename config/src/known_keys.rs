//! Finds every misspelt setting at once, where deserialising would stop at the first.

use rowferry_model::Error;
use toml::de::{DeTable, DeValue};

const SECTIONS: [(&str, &[&str]); 7] = [
    (
        "",
        &[
            "name",
            "state_dir",
            "on_bad_row",
            "schema_changes",
            "verify",
            "source",
            "target",
            "metrics",
            "snapshot",
            "table",
        ],
    ),
    ("source", &["url", "password_file", "password_env", "skip", "publication"]),
    (
        "target",
        &[
            "url",
            "password_file",
            "password_env",
            "replication",
            "local_dc",
            "consistency",
            "family",
            "encoding",
            "salt_buckets",
        ],
    ),
    ("metrics", &["listen"]),
    ("snapshot", &["workers", "max_rows_per_second"]),
    ("verify", &["every", "max_rows_per_second", "repair"]),
    (
        "table",
        &[
            "from",
            "to",
            "columns",
            "exclude",
            "rename",
            "types",
            "family",
            "encoding",
            "salt_buckets",
        ],
    ),
];

/// Each unknown key's byte offset and problem.
pub(crate) fn unknown_keys(document: &DeTable<'_>) -> Vec<(usize, Error)> {
    let mut found = Vec::new();
    visit("", document, &mut found);
    found
}

fn visit(section: &str, table: &DeTable<'_>, found: &mut Vec<(usize, Error)>) {
    let Some((_, known)) = SECTIONS.iter().find(|(name, _)| *name == section) else { return };
    for (key, value) in table {
        let name: &str = key.get_ref();
        if !known.contains(&name) {
            let error = Error::config(format!("unknown setting `{name}`"));
            found.push((key.span().start, error.with_fix(advice(name, known))));
            continue;
        }
        match value.get_ref() {
            DeValue::Table(_) if name == "table" => {
                let error =
                    Error::config("`table` is a list of sections").with_fix("write [[table]]");
                found.push((key.span().start, error));
            }
            DeValue::Table(inner) => visit(name, inner, found),
            DeValue::Array(items) => items
                .iter()
                .filter_map(|item| item.get_ref().as_table())
                .for_each(|inner| visit(name, inner, found)),
            _ => {}
        }
    }
}

fn advice(name: &str, known: &[&str]) -> String {
    match SECTIONS.iter().find(|(_, keys)| keys.contains(&name)) {
        Some(("", _)) => "move it above the first section".to_owned(),
        Some(("table", _)) => "move it under [[table]]".to_owned(),
        Some((section, _)) => format!("move it under [{section}]"),
        None => {
            let name = name.to_lowercase();
            let nearest = known.iter().min_by_key(|key| strsim::damerau_levenshtein(key, &name));
            format!("the nearest known setting is `{}`", nearest.unwrap_or(&""))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::SECTIONS;

    /// Each as `section.key`.
    fn settings() -> BTreeSet<String> {
        let is_section = |key: &str| SECTIONS.iter().any(|(name, _)| *name == key);
        let all =
            SECTIONS.iter().flat_map(|(section, keys)| keys.iter().map(move |key| (section, key)));
        all.filter(|(_, key)| !is_section(key)).map(|(section, key)| dotted(section, key)).collect()
    }

    fn dotted(section: &str, key: &str) -> String {
        format!("{section}.{key}").trim_start_matches('.').to_owned()
    }

    #[test]
    fn the_manual_lists_just_these_settings() {
        let (_, manual) =
            include_str!("../../docs/configuration.md").split_once("## The file").unwrap();
        let first_cells =
            manual.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
        let listed = first_cells.flat_map(|(cell, _)| cell.split("`, `")).map(str::to_owned);
        assert_eq!(BTreeSet::from_iter(listed), settings());
    }

    #[test]
    fn the_example_loads_and_shows_every_setting() {
        let path =
            std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/example.toml"));
        assert_eq!(crate::load(path).1, []);
        let (text, mut section, mut shown) =
            (std::fs::read_to_string(path).unwrap(), "", BTreeSet::new());
        for line in text.lines().map(|line| line.trim_start_matches("# ")) {
            match line.split_once(" = ") {
                Some((key, _)) if !key.contains(' ') => drop(shown.insert(dotted(section, key))),
                _ if line.starts_with('[') => section = line.trim_matches(['[', ']']),
                _ => {}
            }
        }
        assert_eq!(shown, settings());
    }
}
