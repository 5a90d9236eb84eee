//! Describes a database's tables, in three queries however many there are.

use std::collections::BTreeMap;

use rowferry_model::Result;
use rowferry_model::schema::{Column, KeyPart, SourceTable, TableName};

use super::server::{Flavor, Server};
use super::types::MysqlType;

const TABLES: &str = "SELECT table_name, table_rows, avg_row_length \
    FROM information_schema.tables WHERE table_schema = ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')";

const COLUMNS: &str = "SELECT table_name, column_name, column_type, collation_name, \
    is_nullable = 'YES' FROM information_schema.columns WHERE table_schema = ? \
    ORDER BY ordinal_position";

fn unique_keys(flavor: Flavor) -> String {
    let is_used = flavor.pick("is_visible = 'YES'", "ignored = 'NO'");
    format!(
        "SELECT table_name, index_name, column_name, collation <=> 'D', \
         sub_part IS NULL AND index_type <> 'HASH' AND {is_used} FROM information_schema.statistics \
         WHERE table_schema = ? AND non_unique = 0 ORDER BY seq_in_index"
    )
}

/// The column, unless the part is an expression; whether it descends; whether it is whole.
type IndexPart = (Option<String>, bool, bool);

pub(super) async fn tables(server: &Server) -> Result<Vec<SourceTable>> {
    let database = (&server.database,);
    let mut tables = BTreeMap::new();
    for row in server.query(TABLES, database).await? {
        let (name, rows, row_bytes): (String, Option<u64>, Option<u64>) = row;
        let table = SourceTable {
            name: TableName { schema: server.database.clone(), name: name.clone() },
            columns: Vec::new(),
            key: Vec::new(),
            estimated_rows: rows.unwrap_or(0),
            estimated_row_bytes: row_bytes.unwrap_or(0),
        };
        tables.insert(name, table);
    }
    for row in server.query(COLUMNS, database).await? {
        let (table, name, declared, collation, nullable): (String, _, String, Option<String>, _) =
            row;
        let kind = MysqlType::parse(&declared).map(MysqlType::kind);
        if let Some(table) = tables.get_mut(&table) {
            table.columns.push(Column { name, kind, read_as: None, nullable, declared, collation });
        }
    }
    // Ordered so that each table's primary key comes first.
    let mut indexes: BTreeMap<(String, bool, String), Vec<IndexPart>> = BTreeMap::new();
    for row in server.query(&unique_keys(server.flavor), database).await? {
        let (table, index, column, descending, whole): (String, String, _, _, _) = row;
        indexes
            .entry((table, index != "PRIMARY", index))
            .or_default()
            .push((column, descending, whole));
    }
    for ((table, ..), parts) in indexes {
        if let Some(table) = tables.get_mut(&table).filter(|table| table.key.is_empty()) {
            table.key = usable_key(&table.columns, &parts).unwrap_or_default();
        }
    }
    Ok(tables.into_values().collect())
}

fn usable_key(columns: &[Column], parts: &[IndexPart]) -> Option<Vec<KeyPart>> {
    let key_part = |(name, descending, indexed_whole): &IndexPart| {
        let column = columns.iter().find(|c| Some(&c.name) == name.as_ref() && !c.nullable)?;
        Some(KeyPart {
            column: column.clone(),
            descending: *descending,
            indexed_whole: *indexed_whole,
        })
    };
    parts.iter().map(key_part).collect()
}
