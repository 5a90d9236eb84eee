//! What the keyspace holds, read from the server each time.

use std::collections::BTreeMap;

use rowferry_model::Result;
use scylla::value::{CqlValue, Row};

use super::cluster::Cluster;
use super::cql::quote_table;

#[derive(Debug, Clone)]
pub(super) struct TableOptions {
    pub(super) id: String,
    pub(super) comment: String,
    pub(super) gc_grace_seconds: i32,
    pub(super) default_time_to_live: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Partition(i32),
    Clustering(i32),
    Regular,
    Static,
}

#[derive(Debug, Clone)]
pub(super) struct ExistingTable {
    pub(super) options: TableOptions,
    /// By name: the role, and the type as CQL spells it.
    pub(super) columns: BTreeMap<String, (Role, String)>,
}

/// `None` if the keyspace is missing.
pub(super) async fn replication(cluster: &Cluster) -> Result<Option<BTreeMap<String, String>>> {
    let cql = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = ?";
    Ok(cluster.select(cql, (&cluster.keyspace,)).await?.pop().map(|(options,)| options))
}

pub(super) async fn table_options(cluster: &Cluster) -> Result<BTreeMap<String, TableOptions>> {
    let cql = "SELECT table_name, id, comment, gc_grace_seconds, default_time_to_live \
        FROM system_schema.tables WHERE keyspace_name = ?";
    let entry = |row: (String, CqlValue, Option<String>, i32, i32)| {
        let (name, id, comment, gc_grace_seconds, default_time_to_live) = row;
        let (id, comment) = (id.to_string(), comment.unwrap_or_default());
        (name, TableOptions { id, comment, gc_grace_seconds, default_time_to_live })
    };
    Ok(cluster.select(cql, (&cluster.keyspace,)).await?.into_iter().map(entry).collect())
}

pub(super) async fn tables(cluster: &Cluster) -> Result<BTreeMap<String, ExistingTable>> {
    let bare = |(name, options)| (name, ExistingTable { options, columns: BTreeMap::new() });
    let mut tables: BTreeMap<_, _> = table_options(cluster).await?.into_iter().map(bare).collect();
    let cql = "SELECT table_name, column_name, kind, position, type \
        FROM system_schema.columns WHERE keyspace_name = ?";
    for row in cluster.select(cql, (&cluster.keyspace,)).await? {
        let (table, column, kind, position, cql_type): (String, String, String, i32, String) = row;
        let role = match kind.as_str() {
            "partition_key" => Role::Partition(position),
            "clustering" => Role::Clustering(position),
            "regular" => Role::Regular,
            _ => Role::Static,
        };
        if let Some(table) = tables.get_mut(&table) {
            table.columns.insert(column, (role, cql_type));
        }
    }
    Ok(tables)
}

pub(super) async fn has_rows(cluster: &Cluster, table: &str) -> Result<bool> {
    let cql = format!("SELECT * FROM {} LIMIT 1", quote_table(&cluster.keyspace, table));
    Ok(!cluster.select::<Row>(&cql, ()).await?.is_empty())
}
