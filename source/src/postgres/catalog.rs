//! The database's tables, their types and our publication, as `catalog.sql` describes them.

use std::collections::BTreeMap;

use rowferry_model::schema::{Column, KeyPart, SourceTable, TableName};
use rowferry_model::{Error, ErrorKind, Result};
use serde::Deserialize;

use super::server::{Server, literal, quote_table};
use super::types::{PgType, Types};
use crate::net::unexpected_answer;

#[derive(Default)]
pub(super) struct Catalog {
    pub(super) tables: BTreeMap<TableName, Table>,
    pub(super) types: Types,
    pub(super) publication: Option<Publication>,
}

#[derive(Deserialize)]
pub(super) struct Publication {
    pub(super) id: u32,
    /// The transaction that last set its options or its owner.
    pub(super) version: String,
    pub(super) owner: u32,
    pub(super) comment: Option<String>,
    pub(super) has_all_tables: bool,
    pub(super) has_all_changes: bool,
    /// A partition's changes are sent as those of its table.
    pub(super) is_via_root: bool,
    pub(super) has_generated_columns: bool,
    /// The id and quoted name of each table that it names.
    pub(super) listed: Vec<(u32, String)>,
}

#[derive(Deserialize)]
pub(super) struct Table {
    pub(super) name: TableName,
    /// We have its owner's rights.
    pub(super) is_ours: bool,
    pub(super) may_use_schema: bool,
    /// And not only some of its columns.
    pub(super) may_select_all: bool,
    pub(super) hides_rows: bool,
    /// The id of its schema's entry in the publication.
    pub(super) schema_listing: Option<u32>,
    /// The table itself, and then its partitions at every depth.
    pub(super) parts: Vec<Part>,
    pub(super) columns: Vec<Attribute>,
    pub(super) unique_keys: Vec<UniqueKey>,
}

#[derive(Deserialize)]
pub(super) struct Part {
    pub(super) id: u32,
    pub(super) parent: Option<u32>,
    /// Quoted.
    pub(super) name: String,
    /// `r` holds rows, `p` is partitioned, and `f` is foreign.
    pub(super) kind: char,
    pub(super) is_logged: bool,
    /// Changes when it is rewritten or truncated.
    pub(super) file: u32,
    /// Its table of large values, if it needs one. Only a rewrite by ALTER TABLE makes a new one.
    pub(super) toast_id: Option<u32>,
    /// The transaction that made it a partition.
    pub(super) linked_by: Option<String>,
    /// It was created as a partition, not attached.
    pub(super) is_born_linked: bool,
    rows: u64,
    bytes: u64,
    pub(super) has_full_identity: bool,
    /// Otherwise, the columns whose old values are logged.
    pub(super) identity: Vec<String>,
    pub(super) listing: Option<Listing>,
}

/// A table's entry in the publication.
#[derive(Deserialize)]
pub(super) struct Listing {
    pub(super) id: u32,
    pub(super) is_filtered: bool,
    pub(super) columns: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Attribute {
    pub(super) name: String,
    pub(super) number: i16,
    /// The transaction that last altered it in any way.
    pub(super) version: String,
    pub(super) type_id: u32,
    modifier: i32,
    declared: String,
    /// `s` for stored, `v` for virtual, or empty.
    pub(super) generated: String,
    pub(super) may_select: bool,
    nullable: bool,
}

#[derive(Deserialize)]
pub(super) struct UniqueKey {
    pub(super) is_primary: bool,
    pub(super) is_deferrable: bool,
    parts: Vec<IndexPart>,
}

#[derive(Deserialize)]
struct IndexPart {
    /// Zero for an expression.
    number: i16,
    descending: bool,
    has_usual_order: bool,
}

impl Catalog {
    pub(super) async fn read(server: &Server) -> Result<Self> {
        #[derive(Deserialize)]
        struct Found {
            publication: Option<Publication>,
            tables: Vec<Table>,
            types: Vec<PgType>,
        }
        let schema_listing = match server.facts.version {
            ..15_00_00 => "NULL",
            _ => {
                "SELECT oid::int8 FROM pg_publication_namespace \
                WHERE (pnnspid, pnpubid) = (relnamespace, (SELECT oid FROM publication))"
            }
        };
        let sql = include_str!("catalog.sql").replace("SCHEMA_LISTING", schema_listing);
        let found: Found = server
            .select(&sql, &[&server.publication])
            .await?
            .pop()
            .ok_or_else(unexpected_answer)?;
        Ok(Self {
            tables: found.tables.into_iter().map(|table| (table.name.clone(), table)).collect(),
            types: Types::new(found.types),
            publication: found.publication,
        })
    }

    pub(super) fn table(&self, name: &TableName) -> Result<&Table> {
        self.tables.get(name).ok_or_else(|| Error::retry(format!("table {name} is gone")))
    }

    pub(super) fn describe(&self, table: &Table) -> SourceTable {
        let column = |attribute: &Attribute| Column {
            name: attribute.name.clone(),
            kind: Some(self.types.kind(attribute.type_id, attribute.modifier)),
            read_as: None,
            nullable: attribute.nullable,
            declared: attribute.declared.clone(),
            collation: None,
        };
        let key_part = |part: &IndexPart| {
            let attribute =
                table.columns.iter().find(|c| c.number == part.number && !c.nullable)?;
            Some(KeyPart {
                column: column(attribute),
                descending: part.descending,
                indexed_whole: part.has_usual_order,
            })
        };
        // Under a deferrable key, two rows may share a value until the commit.
        let mut keys = table.unique_keys.iter().filter(|key| !key.is_deferrable);
        let key = keys.find_map(|key| key.parts.iter().map(key_part).collect());
        let (rows, bytes) =
            table.leaves().fold((0, 0), |sum, part| (sum.0 + part.rows, sum.1 + part.bytes));
        SourceTable {
            name: table.name.clone(),
            columns: table.columns.iter().map(column).collect(),
            key: key.unwrap_or_default(),
            estimated_rows: rows,
            estimated_row_bytes: bytes.checked_div(rows).unwrap_or(0),
        }
    }
}

impl Table {
    pub(super) fn root(&self) -> &Part {
        &self.parts[0]
    }

    pub(super) fn is_partitioned(&self) -> bool {
        self.root().kind == 'p'
    }

    /// The parts that hold rows.
    pub(super) fn leaves(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.kind != 'p')
    }

    /// An SQL array of their ids, up to `newest`.
    pub(super) fn leaf_ids(&self, newest: u32) -> String {
        let ids = self.leaves().filter(|leaf| leaf.id <= newest).map(|leaf| leaf.id.to_string());
        format!("'{{{}}}'::oid[]", ids.collect::<Vec<_>>().join(","))
    }

    pub(super) fn column(&self, name: &str) -> Result<&Attribute> {
        let found = self.columns.iter().find(|column| column.name == name);
        found.ok_or_else(|| Error::retry(format!("table {}: column {name} is gone", self.name)))
    }

    /// An expression that is true while its name still means this table, with no other partitions.
    pub(super) fn is_unchanged(&self) -> String {
        let (name, id) = (literal(&quote_table(&self.name)), self.root().id);
        format!(
            "{name}::regclass::oid = {id}::oid AND NOT EXISTS (SELECT FROM pg_partition_tree({id}::oid) \
         WHERE isleaf AND relid::oid <> ALL ({}))",
            self.leaf_ids(u32::MAX)
        )
    }

    pub(super) fn changed(&self) -> Error {
        Error::new(
            ErrorKind::Replan,
            format!("table {} was rewritten or changed while we read it", self.name),
        )
    }

    /// As FROM names it. Tables that inherit from it are replicated on their own.
    pub(super) fn for_select(&self) -> String {
        format!("{}{}", if self.is_partitioned() { "" } else { "ONLY " }, quote_table(&self.name))
    }
}
