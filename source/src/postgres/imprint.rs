//! Notices what changes a table's rows with nothing in the log.
//!
//! The state keeps each table's imprint: the catalogue's facts that its copied rows rest on. Those
//! are ids and versions that a change and its undoing do not restore, so it does not matter when,
//! or how often, they are compared.

use std::collections::{BTreeMap, BTreeSet};

use rowferry_model::error::COPY_TABLE_AFRESH;
use rowferry_model::log::{Imprint, Review};
use rowferry_model::schema::SourceTable;
use rowferry_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::catalog::{Attribute, Catalog, Part, Table};
use super::position::{self, Lsn};
use super::publication::Membership;
use super::server::Server;
use super::types::{TEXT, VARCHAR};

/// Stored as it serialises.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    table_id: u32,
    membership: Option<Membership>,
    columns: BTreeMap<String, ColumnRecord>,
    meanings: BTreeMap<String, String>,
    /// The table and its partitions, by id.
    pub(super) parts: BTreeMap<u32, PartRecord>,
    /// The highest number of any column, replicated or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_column: Option<i16>,
}

#[derive(Serialize, Deserialize)]
struct ColumnRecord {
    number: i16,
    type_id: u32,
    version: String,
    /// Where a target that joined later first took it.
    since: Lsn,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PartRecord {
    file: u32,
    toast_id: Option<u32>,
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
                since: Lsn(0),
            };
            catalog.types.add_meanings(found.type_id, &mut meanings);
            columns.insert(column.name.clone(), record);
        }
        let part = |part: &Part| {
            (
                part.id,
                PartRecord {
                    file: part.file,
                    toast_id: part.toast_id,
                    linked_by: part.linked_by.clone(),
                    since: Lsn(0),
                },
            )
        };
        let parts = table.parts.iter().map(part).collect();
        Ok(Self {
            table_id: table.root().id,
            membership: Membership::of(catalog, table),
            columns,
            meanings,
            parts,
            last_column: table.columns.last().map(|column| column.number),
        })
    }

    pub(super) fn watched_since(&self, column: &str) -> Lsn {
        self.columns.get(column).map_or(Lsn(0), |record| record.since)
    }

    fn is_via_root(&self) -> bool {
        self.membership.as_ref().is_some_and(|membership| membership.is_via_root)
    }

    /// Notes from where each column and partition is trusted. Gives what has brought rows unseen.
    async fn go_on_from(
        &mut self,
        earlier: &Self,
        server: &Server,
        table: &Table,
    ) -> Result<Option<String>> {
        for (name, column) in &mut self.columns {
            column.since = match earlier.columns.get(name) {
                Some(before) => before.since,
                None => position::end(server).await?,
            };
        }
        for leaf in table.leaves() {
            let since = match earlier.parts.get(&leaf.id) {
                Some(before) => Some(before.since),
                None if leaf.file == leaf.id && is_born_in(table, leaf, earlier) => continue,
                None if leaf.file != leaf.id && self.is_via_root() => {
                    return Ok(Some("a partition was truncated or rewritten".into()));
                }
                None => empty_at(server, leaf).await?,
            };
            let Some(since) = since else {
                return Ok(Some(format!("the partition {} came with rows", leaf.name)));
            };
            self.parts.entry(leaf.id).and_modify(|part| part.since = since);
        }
        Ok(None)
    }

    /// What has happened since `earlier` to what was there then, if it may have changed rows.
    fn unseen_change(&self, earlier: &Self, table: &Table) -> Option<String> {
        if self.table_id != earlier.table_id {
            return Some("it was dropped and made again, or another table took its name".into());
        }
        let memberships = self.membership.as_ref().zip(earlier.membership.as_ref());
        if !memberships.is_some_and(|(now, before)| now.is_unbroken_since(before)) {
            return Some(
                "its publication was dropped or altered, or left it out for a time".into(),
            );
        }
        let is_kept = |(id, before): (_, &PartRecord)| {
            self.parts.get(id).is_some_and(|now| now.linked_by == before.linked_by)
        };
        if !earlier.parts.iter().all(is_kept) {
            return Some("a partition was dropped or detached".into());
        }
        let mut is_rewritten = false;
        for leaf in table.leaves() {
            let Some(before) =
                earlier.parts.get(&leaf.id).filter(|before| before.file != leaf.file)
            else {
                continue;
            };
            is_rewritten = true;
            // Through its root, the log does not show that a partition was truncated.
            if self.is_via_root() && table.is_partitioned() {
                return Some("a partition was truncated or rewritten".into());
            }
            // Only a table that a publication names is kept from being unlogged for a time.
            let is_not_altered = leaf.toast_id.is_some() && leaf.toast_id == before.toast_id;
            if leaf.listing.is_none() && !is_not_altered {
                return Some(format!("{} was truncated or rewritten", leaf.name));
            }
        }
        for (name, now) in &self.columns {
            let Some(before) = earlier.columns.get(name) else { continue };
            let is_retyped = !is_same_type(now.type_id, before.type_id);
            // VACUUM FULL rewrites but alters no column, and SET NOT NULL alters but does not rewrite.
            let is_virtual = table.column(name).is_ok_and(|column| column.generated == "v");
            let is_recomputed = (is_rewritten || is_virtual) && now.version != before.version;
            if now.number != before.number || is_retyped || is_recomputed {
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

pub(super) async fn renew(
    server: &Server,
    catalog: &Catalog,
    wanted: &SourceTable,
    earlier: Option<&Imprint>,
) -> Result<Review> {
    let table = catalog.table(&wanted.name)?;
    let (mut record, mut review) = (Record::new(catalog, table, wanted)?, Review::default());
    if let Some(earlier) = earlier.map(Record::of).transpose()? {
        review.unseen_change = match record.unseen_change(&earlier, table) {
            None => record.go_on_from(&earlier, server, table).await?,
            change => change,
        };
        if review.unseen_change.is_none() {
            review.new_columns = born_empty(server, table, &earlier).await?;
        }
    }
    let imprint =
        Imprint(serde_json::to_string(&record).expect("its keys are strings and numbers"));
    Ok(Review { imprint: Some(imprint), ..review })
}

/// The columns added since `earlier` that were NULL in every row. A default either rewrites the
/// table, or is kept beside the column until something does.
async fn born_empty(server: &Server, table: &Table, earlier: &Record) -> Result<BTreeSet<String>> {
    let is_new = |column: &&Attribute| {
        earlier.last_column.is_some_and(|last| column.number > last) && column.generated.is_empty()
    };
    let mut names =
        BTreeSet::from_iter(table.columns.iter().filter(is_new).map(|column| column.name.clone()));
    if !names.is_empty() {
        let files =
            Vec::from_iter(table.leaves().map(|leaf| {
                earlier.parts.get(&leaf.id).map_or(leaf.id, |part| part.file).to_string()
            }));
        let sql = format!(
            "ARRAY(SELECT attname FROM unnest({}, '{{{}}}'::oid[]) AS leaf (id, file) JOIN pg_class AS c ON c.oid = id \
             JOIN pg_attribute ON attrelid = id WHERE atthasmissing OR relfilenode <> file)",
            table.leaf_ids(u32::MAX),
            files.join(",")
        );
        names = &names - &server.value(&sql, &[]).await?;
    }
    Ok(names)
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
            r#"{"table_id":16390,"membership":{"publication":16400,"listing":16401,"#,
            r#""version":"751","owner":10,"is_via_root":false},"#,
            r#""columns":{"id":{"number":1,"type_id":23,"version":"748","since":0}},"#,
            r#""meanings":{"label 16386":"sad"},"#,
            r#""parts":{"16395":{"file":16399,"toast_id":null,"linked_by":"749","since":26801416}}}"#,
        );
        let record = Record::of(&Imprint(stored.into())).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), stored);
    }
}
