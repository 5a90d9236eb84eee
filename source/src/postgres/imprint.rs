//! Notices what changes a table's rows with nothing in the log.
//!
//! The state keeps each table's imprint: the catalogue's facts that its copied rows rest on. Those
//! are ids and versions that a change and its undoing do not restore, so it does not matter when,
//! or how often, they are compared.

use std::collections::BTreeMap;

use rowferry_model::error::COPY_TABLE_AFRESH;
use rowferry_model::log::Imprint;
use rowferry_model::schema::SourceTable;
use rowferry_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Part, Table};
use super::position::{self, Lsn};
use super::publication::membership;
use super::server::Server;
use super::types::{TEXT, VARCHAR};

/// Stored as it serialises.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    table_id: u32,
    membership: Option<String>,
    columns: BTreeMap<String, ColumnRecord>,
    meanings: BTreeMap<String, String>,
    /// The table and its partitions, by id.
    pub(super) parts: BTreeMap<u32, PartRecord>,
}

#[derive(Serialize, Deserialize)]
struct ColumnRecord {
    number: i16,
    type_id: u32,
    version: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PartRecord {
    file: u32,
    linked_by: Option<String>,
    /// An attached partition was empty here, so its earlier changes come to nothing.
    pub(super) since: Lsn,
}

impl Record {
    pub(super) fn of(imprint: &Imprint) -> Result<Self> {
        serde_json::from_str(&imprint.0).map_err(|_| {
            Error::halt("the state's record of a table is damaged").with_fix(COPY_TABLE_AFRESH)
        })
    }

    fn new(catalog: &Catalog, table: &Table, wanted: &SourceTable) -> Result<Self> {
        let (mut columns, mut meanings) = (BTreeMap::new(), BTreeMap::new());
        for column in &wanted.columns {
            let found = table.column(&column.name)?;
            let record = ColumnRecord {
                number: found.number,
                type_id: found.type_id,
                version: found.version.clone(),
            };
            catalog.types.add_meanings(found.type_id, &mut meanings);
            columns.insert(column.name.clone(), record);
        }
        let part = |part: &Part| {
            (
                part.id,
                PartRecord { file: part.file, linked_by: part.linked_by.clone(), since: Lsn(0) },
            )
        };
        let parts = table.parts.iter().map(part).collect();
        Ok(Self {
            table_id: table.root().id,
            membership: membership(catalog, table),
            columns,
            meanings,
            parts,
        })
    }

    /// What has happened since `earlier` to what was there then, if it may have changed rows.
    fn unseen_change(&self, earlier: &Self, is_via_root: bool) -> Option<String> {
        if self.table_id != earlier.table_id {
            return Some("it was dropped and made again, or another table took its name".into());
        }
        if self.membership != earlier.membership {
            return Some(
                "its publication was dropped or altered, or left it out for a time".into(),
            );
        }
        let mut is_rewritten = false;
        for (id, before) in &earlier.parts {
            match self.parts.get(id).filter(|now| now.linked_by == before.linked_by) {
                Some(now) => is_rewritten |= now.file != before.file,
                None => return Some("a partition was dropped or detached".into()),
            }
        }
        // Through its root, the log does not show that a partition was truncated.
        if is_rewritten && is_via_root && self.parts.len() > 1 {
            return Some("a partition was truncated or rewritten".into());
        }
        for (name, now) in &self.columns {
            let Some(before) = earlier.columns.get(name) else { continue };
            let is_retyped = !is_same_type(now.type_id, before.type_id);
            // VACUUM FULL rewrites but alters no column, and SET NOT NULL alters but does not rewrite.
            if now.number != before.number
                || is_retyped
                || (is_rewritten && now.version != before.version)
            {
                return Some(format!("column {name} was replaced, retyped or rewritten"));
            }
        }
        let differs = |(name, before)| self.meanings.get(name).is_some_and(|now| now != before);
        earlier
            .meanings
            .iter()
            .any(differs)
            .then(|| "an enum's label, a row type or the money format changed".into())
    }
}

pub(super) fn is_same_type(a: u32, b: u32) -> bool {
    a == b || [a, b].iter().all(|id| [TEXT, VARCHAR].contains(id))
}

/// Gives the table's imprint now, or halts if its rows may have changed unseen since `earlier`.
pub(super) async fn renew(
    server: &Server,
    catalog: &Catalog,
    wanted: &SourceTable,
    earlier: Option<&Imprint>,
) -> Result<Imprint> {
    let table = catalog.table(&wanted.name)?;
    let mut record = Record::new(catalog, table, wanted)?;
    if let Some(earlier) = earlier.map(Record::of).transpose()? {
        let halt = |change: String| {
            Error::halt(format!("table {}: {change}, which rowferry cannot follow yet", table.name))
                .with_fix(COPY_TABLE_AFRESH)
        };
        let is_via_root = catalog.publication.as_ref().is_some_and(|found| found.is_via_root);
        if let Some(change) = record.unseen_change(&earlier, is_via_root) {
            return Err(halt(change));
        }
        for leaf in table.leaves() {
            let since = match earlier.parts.get(&leaf.id) {
                Some(before) => before.since,
                None if is_born_in(table, leaf, &earlier)
                    && !(is_via_root && leaf.file != leaf.id) =>
                {
                    continue;
                }
                None => empty_at(server, leaf).await?.ok_or_else(|| {
                    halt(format!("the partition {} was attached with rows", leaf.name))
                })?,
            };
            record.parts.entry(leaf.id).and_modify(|part| part.since = since);
        }
    }
    Ok(Imprint(serde_json::to_string(&record).expect("its keys are strings and numbers")))
}

/// Whether the new partition has belonged to the table all its life, so that the log has every row.
fn is_born_in(table: &Table, leaf: &Part, earlier: &Record) -> bool {
    let parent = |part: &&Part| table.parts.iter().find(|other| Some(other.id) == part.parent);
    let mut new_ancestry = std::iter::successors(Some(leaf), parent)
        .take_while(|part| !earlier.parts.contains_key(&part.id));
    new_ancestry.all(|part| part.is_born_linked)
}

/// A position at which the partition had no rows, if it has none now.
async fn empty_at(server: &Server, leaf: &Part) -> Result<Option<Lsn>> {
    let end = position::end(server).await?;
    let size: Option<u64> =
        server.value("pg_relation_size($1::oid)", &[&leaf.id.to_string()]).await?;
    Ok((size == Some(0)).then_some(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_that_state_format_2_stores_reads_whole() {
        let stored = concat!(
            r#"{"table_id":16390,"membership":"16400:751:16401","#,
            r#""columns":{"id":{"number":1,"type_id":23,"version":"748"}},"#,
            r#""meanings":{"label 16386":"sad"},"#,
            r#""parts":{"16395":{"file":16399,"linked_by":"749","since":26801416}}}"#,
        );
        let record = Record::of(&Imprint(stored.into())).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), stored);
    }
}
