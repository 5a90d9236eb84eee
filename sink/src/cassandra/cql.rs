//! The text of every statement that names the user's keyspace, tables or columns.

use std::collections::BTreeMap;

use super::layout::{CqlColumn, Layout};

const OWNER_PREFIX: &str = "[rowferry owner: ";

pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn quote_table(keyspace: &str, table: &str) -> String {
    format!("{}.{}", quote(keyspace), quote(table))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Keyspaces and tables name directories, so quoting does not widen what they may hold.
pub(super) fn is_valid_name(name: &str, max_chars: usize) -> bool {
    (1..=max_chars).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn create_keyspace(keyspace: &str, replicas: &BTreeMap<String, u32>) -> String {
    let factors: String =
        replicas.iter().map(|(name, n)| format!(", {}: {n}", literal(name))).collect();
    format!(
        "CREATE KEYSPACE IF NOT EXISTS {} WITH replication = \
         {{'class': 'NetworkTopologyStrategy'{factors}}}",
        quote(keyspace)
    )
}

pub(super) fn create_table(
    keyspace: &str,
    table: &str,
    layout: &Layout,
    owner: Option<&str>,
) -> String {
    let definition = |c: &CqlColumn| format!("    {} {},\n", quote(&c.name), c.type_name());
    let columns: String = layout.columns.iter().map(definition).collect();
    let (partition, clustering) = layout.key().split_at(layout.partition_columns);
    let clustering: String = clustering.iter().map(|c| format!(", {}", quote(&c.name))).collect();
    let comment = owner.map(|owner| format!(" WITH comment = {}", marked("", owner)));
    format!(
        "CREATE TABLE IF NOT EXISTS {} (\n{columns}    PRIMARY KEY (({}){clustering})\n){}",
        quote_table(keyspace, table),
        names(partition).join(", "),
        comment.unwrap_or_default(),
    )
}

pub(super) fn mark_owner(keyspace: &str, table: &str, comment: &str, owner: &str) -> String {
    format!(
        "ALTER TABLE {} WITH comment = {}",
        quote_table(keyspace, table),
        marked(comment, owner)
    )
}

fn marked(comment: &str, owner: &str) -> String {
    let earlier =
        owner_in(comment).map(|earlier| comment.replace(&format!("{OWNER_PREFIX}{earlier}]"), ""));
    let comment = earlier.as_deref().map_or(comment, str::trim_end);
    let space = if comment.is_empty() { "" } else { " " };
    literal(&format!("{comment}{space}{OWNER_PREFIX}{owner}]"))
}

pub(super) fn owner_in(comment: &str) -> Option<String> {
    Some(comment.rsplit_once(OWNER_PREFIX)?.1.split_once(']')?.0.to_owned())
}

/// Never an UPDATE: only an INSERT makes a row exist when all its values are NULL.
pub(super) fn insert(keyspace: &str, table: &str, layout: &Layout) -> String {
    let markers = vec!["?"; layout.columns.len()].join(", ");
    let columns = names(&layout.columns).join(", ");
    format!("INSERT INTO {} ({columns}) VALUES ({markers})", quote_table(keyspace, table))
}

pub(super) fn delete(keyspace: &str, table: &str, layout: &Layout) -> String {
    let key = names(layout.key()).join(" = ? AND ");
    format!("DELETE FROM {} WHERE {key} = ?", quote_table(keyspace, table))
}

pub(super) fn add_columns(keyspace: &str, table: &str, layout: &Layout) -> Option<String> {
    let missing = layout.columns.iter().filter(|column| column.is_missing);
    let list =
        Vec::from_iter(missing.map(|c| format!("{} {}", quote(&c.name), c.type_name()))).join(", ");
    (!list.is_empty()).then(|| format!("ALTER TABLE {} ADD ({list})", quote_table(keyspace, table)))
}

/// By the first `key_columns`, or with none between two tokens. Versions follow our columns, and
/// then the table's other columns.
pub(super) fn select(
    keyspace: &str,
    table: &str,
    layout: &Layout,
    key_columns: usize,
    with_versions: bool,
) -> String {
    let mut list = names(&layout.columns);
    if with_versions {
        let values = names(&layout.columns[layout.key().len()..]);
        list.extend(values.iter().map(|name| format!("WRITETIME({name})")));
        list.extend(layout.other_columns.iter().map(|name| quote(name)));
    }
    let token = format!("TOKEN({})", names(&layout.key()[..layout.partition_columns]).join(", "));
    let condition = match key_columns {
        0 => format!("{token} > ? AND {token} <= ?"),
        _ => names(&layout.key()[..key_columns]).join(" = ? AND ") + " = ?",
    };
    format!("SELECT {} FROM {} WHERE {condition}", list.join(", "), quote_table(keyspace, table))
}

fn names(columns: &[CqlColumn]) -> Vec<String> {
    columns.iter().map(|column| quote(&column.name)).collect()
}
