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
            "family",
            "encoding",
            "salt_buckets",
        ],
    ),
    ("verify", &["every", "max_rows_per_second", "repair"]),
    ("metrics", &["listen"]),
    ("snapshot", &["workers"]),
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
