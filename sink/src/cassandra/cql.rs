//! The text of every statement that names the user's keyspace, tables or columns.

use std::collections::BTreeMap;

use rowferry_model::{Error, Result};

use super::layout::{CqlColumn, Layout};

const OWNER_PREFIX: &str = "[rowferry owner: ";
const MAX_KEYSPACE_CHARS: usize = 48;
const MOST_REPLICAS_BY_DEFAULT: u32 = 3;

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

pub(super) fn create_keyspace(
    keyspace: &str,
    replication: &BTreeMap<String, u32>,
    nodes: &BTreeMap<String, u32>,
) -> Result<String> {
    if !is_valid_name(keyspace, MAX_KEYSPACE_CHARS) {
        return Err(Error::config(format!("Cassandra cannot name a keyspace {keyspace:?}"))
            .with_fix(format!("use up to {MAX_KEYSPACE_CHARS} letters, digits and `_`")));
    }
    let default =
        nodes.iter().map(|(name, &n)| (name.clone(), n.min(MOST_REPLICAS_BY_DEFAULT))).collect();
    let refuse = |cause: String| {
        let example: BTreeMap<_, _> = BTreeMap::clone(&default);
        let example: Vec<_> = example.iter().map(|(name, n)| format!("{name:?} = {n}")).collect();
        let fix = format!("under [target], set replication = {{ {} }}", example.join(", "));
        Err(Error::config(cause).with_fix(fix))
    };
    if replication.is_empty() && nodes.len() > 1 {
        return refuse(format!(
            "keyspace {keyspace} is missing, and there are several data centres"
        ));
    }
    for (name, &replicas) in replication {
        let count = nodes.get(name).copied().unwrap_or(0);
        if replicas > count {
            return refuse(format!(
                "`replication` asks for {replicas} replicas in {name:?}, which has {count} nodes"
            ));
        }
    }
    let chosen = if replication.is_empty() { &default } else { replication };
    let factors: String =
        chosen.iter().map(|(name, n)| format!(", {}: {n}", literal(name))).collect();
    Ok(format!(
        "CREATE KEYSPACE IF NOT EXISTS {} WITH replication = \
         {{'class': 'NetworkTopologyStrategy'{factors}}}",
        quote(keyspace)
    ))
}

pub(super) fn create_table(
    keyspace: &str,
    table: &str,
    layout: &Layout,
    owner: Option<&str>,
) -> String {
    let definition = |c: &CqlColumn| format!("    {} {},\n", quote(&c.name), c.cql_type.name());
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

fn names(columns: &[CqlColumn]) -> Vec<String> {
    columns.iter().map(|column| quote(&column.name)).collect()
}
