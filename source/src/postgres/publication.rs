//! The publication. One that rowferry made bears its comment, and is kept to just our tables. Any
//! other is an administrator's, and is only checked.

use std::collections::HashSet;
use std::sync::Arc;

use rowferry_model::schema::SourceTable;
use rowferry_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::catalog::{Attribute, Catalog, Publication, Table};
use super::server::{Server, literal, quote, quote_table};

fn our_comment(server: &Server) -> String {
    format!("Kept by rowferry for its slot {}", server.slot)
}

fn is_ours(server: &Server, publication: &Publication) -> bool {
    publication.comment == Some(our_comment(server))
}

/// How a table is published. Stored as it serialises.
#[derive(Serialize, Deserialize)]
pub(super) struct Membership {
    publication: u32,
    /// The entry for the table or its schema, or zero for all tables.
    listing: u32,
    version: String,
    owner: u32,
    pub(super) is_via_root: bool,
}

impl Membership {
    /// Entries for single partitions do not count, since they would miss a later one.
    pub(super) fn of(catalog: &Catalog, table: &Table) -> Option<Self> {
        let Publication { id, version, owner, is_via_root, has_all_tables, .. } =
            catalog.publication.as_ref()?;
        let listing =
            table.schema_listing.or(table.root().listing.as_ref().map(|listing| listing.id));
        let listing = listing.or(has_all_tables.then_some(0))?;
        Some(Self {
            publication: *id,
            listing,
            version: version.clone(),
            owner: *owner,
            is_via_root: *is_via_root,
        })
    }

    /// Options that were set and set back leave only a new version, and so does a new owner.
    pub(super) fn is_unbroken_since(&self, earlier: &Self) -> bool {
        let entry = |of: &Self| (of.publication, of.listing, of.is_via_root);
        entry(self) == entry(earlier)
            && (self.version == earlier.version || self.owner != earlier.owner)
    }
}

/// Whether the log holds the column's values, given the publication that is or will be there.
pub(super) fn is_streamed(catalog: &Catalog, version: u32, column: &Attribute) -> bool {
    let has_generated = catalog
        .publication
        .as_ref()
        .map_or(version >= 18_00_00, |found| found.has_generated_columns);
    column.generated.is_empty() || (column.generated == "s" && has_generated)
}

/// The statement that publishes `tables`.
fn publishing(server: &Server, exists: bool, tables: &[&Table]) -> String {
    let names: Vec<_> =
        tables.iter().map(|table| format!("ONLY {}", quote_table(&table.name))).collect();
    let (name, names) = (quote(&server.publication), names.join(", "));
    let options = if server.facts.version >= 18_00_00 {
        " WITH (publish_generated_columns = stored)"
    } else {
        ""
    };
    match (exists, tables) {
        (true, _) => format!("ALTER PUBLICATION {name} ADD TABLE {names};"),
        (false, []) => format!("CREATE PUBLICATION {name}{options};"),
        (false, _) => format!("CREATE PUBLICATION {name} FOR TABLE {names}{options};"),
    }
}

fn unpublished<'a>(catalog: &'a Catalog, tables: &[Arc<SourceTable>]) -> Vec<&'a Table> {
    let tables = tables.iter().filter_map(|table| catalog.tables.get(&table.name));
    tables.filter(|table| Membership::of(catalog, table).is_none()).collect()
}

/// `may_create` says whether we have CREATE on the database.
pub(super) fn problems(
    server: &Server,
    catalog: &Catalog,
    tables: &[Arc<SourceTable>],
    may_create: bool,
) -> Vec<Error> {
    let (name, found) = (&server.publication, catalog.publication.as_ref());
    let (mut problems, missing) = (Vec::new(), unpublished(catalog, tables));
    let obstacle = match (found, missing.iter().find(|table| !table.is_ours)) {
        (None, _) if !may_create => {
            Some(format!("the publication {name} is missing, and we lack CREATE on the database"))
        }
        (Some(found), _) if !is_ours(server, found) => missing
            .first()
            .map(|table| format!("the publication {name} lacks table {}", table.name)),
        (_, foreign) => foreign.map(|table| {
            format!("only its owner can add table {} to the publication {name}", table.name)
        }),
    };
    problems.extend(
        obstacle.map(|cause| {
            Error::config(cause).with_fix(publishing(server, found.is_some(), &missing))
        }),
    );
    if found.is_some_and(|found| !found.has_all_changes) {
        let fix = format!(
            "ALTER PUBLICATION {} SET (publish = 'insert, update, delete, truncate');",
            quote(name)
        );
        problems.push(
            Error::config(format!("the publication {name} leaves out some kinds of change"))
                .with_fix(fix),
        );
    }
    for wanted in tables {
        let lacks = |listed: &Vec<String>| {
            wanted.columns.iter().any(|column| !listed.contains(&column.name))
        };
        for part in catalog.tables.get(&wanted.name).into_iter().flat_map(|table| &table.parts) {
            if part
                .listing
                .as_ref()
                .is_some_and(|entry| entry.is_filtered || entry.columns.as_ref().is_some_and(lacks))
            {
                let (name, table) = (quote(name), &part.name);
                let cause =
                    format!("the publication {name} leaves out rows or columns of table {table}");
                let fix = format!(
                    "ALTER PUBLICATION {name} DROP TABLE {table}; ALTER PUBLICATION {name} ADD TABLE {table};"
                );
                problems.push(Error::config(cause).with_fix(fix));
            }
        }
    }
    problems
}

/// Gives whether it changed anything.
pub(super) async fn provide(server: &Server, tables: &[Arc<SourceTable>]) -> Result<bool> {
    let (catalog, name) = (server.catalog(), quote(&server.publication));
    let (missing, mut sql) = (unpublished(&catalog, tables), String::new());
    match &catalog.publication {
        None => {
            sql = publishing(server, false, &missing);
            sql += &format!("COMMENT ON PUBLICATION {name} IS {};", literal(&our_comment(server)));
        }
        Some(found) if is_ours(server, found) => {
            if !missing.is_empty() {
                sql = publishing(server, true, &missing);
            }
            let wanted = tables.iter().filter_map(|table| catalog.tables.get(&table.name));
            let wanted: HashSet<_> = wanted.map(|table| table.root().id).collect();
            for (_, table) in found.listed.iter().filter(|(id, _)| !wanted.contains(id)) {
                sql += &format!("ALTER PUBLICATION {name} DROP TABLE ONLY {table};");
            }
        }
        Some(_) => {}
    }
    if !sql.is_empty() {
        server.open(&[]).await?.run(&sql).await?;
    }
    Ok(!sql.is_empty())
}

pub(super) async fn is_provided(server: &Server) -> Result<bool> {
    let catalog = server.read_catalog().await?;
    Ok(catalog.publication.as_ref().is_some_and(|found| is_ours(server, found)))
}

pub(super) async fn remove(server: &Server) -> Result<()> {
    server.open(&[]).await?.run(&format!("DROP PUBLICATION {}", quote(&server.publication))).await
}
