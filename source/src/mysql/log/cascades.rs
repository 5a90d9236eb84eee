//! Works out which of our rows a change to a parent table may have changed too. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowferry_model::Value;
use rowferry_model::key::Key;
use rowferry_model::log::{Extent, Op, TableChanges};
use rowferry_model::schema::{SourceTable, TableName, Type};

use super::foreign_keys::ForeignKey;

/// For some of a table's columns: the place of their value in a row of [`Parent::columns`].
type Known<'a> = BTreeMap<&'a str, usize>;

#[derive(Default)]
pub(super) struct Parent {
    /// Those that any foreign key refers to.
    pub(super) columns: Vec<String>,
    links: Vec<Link>,
}

struct Link {
    reason: String,
    referenced: Vec<usize>,
    acts_on_delete: bool,
    acts_on_update: bool,
    /// By table of ours that it reaches: where the first parts of its key are. None may be known.
    reached: BTreeMap<usize, Vec<usize>>,
}

pub(super) fn parents(
    keys: &[ForeignKey],
    tables: &[Arc<SourceTable>],
) -> BTreeMap<TableName, Parent> {
    let mut parents = BTreeMap::<TableName, Parent>::new();
    for (first, key) in keys.iter().enumerate() {
        let Parent { columns, links } = parents.entry(key.parent.clone()).or_default();
        let mut place = |name: &String| {
            columns.iter().position(|known| known == name).unwrap_or_else(|| {
                columns.push(name.clone());
                columns.len() - 1
            })
        };
        let known: Known =
            key.columns.iter().map(|(_, name)| (name.as_str(), place(name))).collect();
        links.push(Link {
            reason: format!("the foreign key {} cascaded from {}", key.name, key.parent),
            referenced: known.values().copied().collect(),
            acts_on_delete: key.acts_on_delete,
            acts_on_update: key.acts_on_update,
            reached: reach(keys, first, known, tables),
        });
    }
    parents
}

/// Follows the foreign key `first` down through every generation.
fn reach<'a>(
    keys: &'a [ForeignKey],
    first: usize,
    known: Known<'a>,
    tables: &[Arc<SourceTable>],
) -> BTreeMap<usize, Vec<usize>> {
    let (mut reached, mut seen, mut unfollowed) =
        (BTreeMap::new(), BTreeSet::new(), vec![(first, known)]);
    while let Some((at, in_parent)) = unfollowed.pop() {
        let ForeignKey { child, columns, .. } = &keys[at];
        let known: Known = columns
            .iter()
            .filter_map(|(own, name)| Some((own.as_str(), *in_parent.get(name.as_str())?)))
            .collect();
        if !seen.insert((at, in_parent)) {
            continue;
        }
        if let Some(table) = tables.iter().position(|table| table.name == *child) {
            let prefix = key_prefix(&tables[table], &known);
            let common: &mut Vec<_> = reached.entry(table).or_insert_with(|| prefix.clone());
            common.truncate(common.iter().zip(&prefix).take_while(|(a, b)| a == b).count());
        }
        let next = (0..keys.len()).filter(|&next| keys[next].parent == *child);
        unfollowed.extend(next.map(|next| (next, known.clone())));
    }
    reached
}

/// A child's text may differ from its parent's in case or spaces, so only other types will do.
fn key_prefix(table: &SourceTable, known: &Known<'_>) -> Vec<usize> {
    let place = |part: &rowferry_model::schema::KeyPart| {
        let column = table.columns.iter().find(|column| column.name == part.column.name)?;
        let is_exact = matches!(
            column.kind,
            Some(Type::Int { .. } | Type::UInt { .. } | Type::Bytes | Type::Date)
        );
        known
            .get(&*column.name.to_lowercase())
            .copied()
            .filter(|_| is_exact && column.read_as.is_none())
    };
    table.key.iter().map_while(place).collect()
}

impl Parent {
    /// Our tables that it can change.
    pub(super) fn descendants(&self) -> impl Iterator<Item = usize> {
        self.links.iter().flat_map(|link| link.reached.keys().copied())
    }

    /// `changes` has the parent's rows, with [`Parent::columns`].
    pub(super) fn cast_doubts(
        &self,
        changes: &TableChanges,
        mut doubt: impl FnMut(usize, &str, Extent),
    ) {
        for link in &self.links {
            let (mut row, mut parent_rows) = (0, Vec::new());
            for &op in &changes.ops {
                let is_changed = |&column: &usize| {
                    let after = changes.rows.get(row + 1, column);
                    after != Value::Unset && after != changes.rows.get(row, column)
                };
                match op {
                    Op::Delete if link.acts_on_delete => parent_rows.push(row),
                    Op::Update if link.acts_on_update && link.referenced.iter().any(is_changed) => {
                        parent_rows.extend([row, row + 1]);
                    }
                    _ => {}
                }
                row += 1 + usize::from(op == Op::Update);
            }
            for (&table, prefix) in link.reached.iter().filter(|_| !parent_rows.is_empty()) {
                let key = |&row: &usize| {
                    Key::of(prefix.iter().map(|&column| changes.rows.get(row, column)))
                };
                doubt(table, &link.reason, Extent::of(parent_rows.iter().map(key).collect()));
            }
        }
    }
}
