//! Cassandra, through prepared statements in unlogged batches.

mod batching;
mod catalog;
mod cluster;
mod cql;
mod encode;
mod errors;
mod keyspace;
mod layout;
mod limits;
mod probe;
mod read;
mod request;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use rowferry_config::CassandraSettings;
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::{Claim, Inspection, KeySampler, Sink, TableSink, needs_mark};
use rowferry_model::{Error, Result};

use self::cluster::Cluster;
use self::errors::while_schema_settles;
use self::layout::Layout;
use self::limits::Limits;
use self::table::CassandraTable;
use crate::CLAIM_SETTLING;

const PREPARES_IN_FLIGHT: usize = 16;

/// One keyspace.
pub struct Cassandra {
    cluster: Arc<Cluster>,
    replication: BTreeMap<String, u32>,
}

impl Cassandra {
    pub async fn connect(settings: &CassandraSettings) -> Result<Self> {
        let cluster = Arc::new(Cluster::connect(settings).await?);
        Ok(Self { cluster, replication: settings.replication.clone() })
    }

    /// The statement that creates the keyspace, unless it exists and can take our writes.
    async fn keyspace_ddl(&self) -> Result<Option<String>> {
        let Cluster { keyspace, data_centre, .. } = &*self.cluster;
        let nodes = self.cluster.nodes_by_data_centre();
        match catalog::replication(&self.cluster).await? {
            Some(options) => {
                keyspace::check_existing(keyspace, &options, data_centre, &nodes).map(|()| None)
            }
            None => keyspace::create(keyspace, &self.replication, data_centre, &nodes).map(Some),
        }
    }
}

#[async_trait]
impl Sink for Cassandra {
    fn identity(&self) -> String {
        let state = self.cluster.session.get_cluster_state();
        format!("keyspace {} in the cluster {:?}", self.cluster.keyspace, state.cluster_name())
    }

    fn tick(&self) -> Duration {
        Duration::from_micros(1)
    }

    fn write_patience(&self) -> Duration {
        cluster::REQUEST_TIMEOUT
    }

    async fn inspect(&self, tables: &[Arc<TargetTable>]) -> Result<Inspection> {
        let (mut found, keyspace) = (Inspection::default(), &self.cluster.keyspace);
        match self.keyspace_ddl().await {
            Err(problem) if problem.kind == rowferry_model::ErrorKind::Config => {
                found.problems.push(problem);
            }
            ddl => found.ddl.extend(ddl?),
        }
        let existing = catalog::tables(&self.cluster).await?;
        for table in tables {
            let existing = existing.get(&table.name);
            match Layout::new(keyspace, table, existing) {
                Ok(layout) => {
                    if existing.is_none() {
                        found.ddl.push(cql::create_table(keyspace, &table.name, &layout, None));
                    }
                    found.ddl.extend(cql::add_columns(keyspace, &table.name, &layout));
                    found.keys.insert(
                        table.name.clone(),
                        layout.key().iter().map(|column| column.from).collect(),
                    );
                }
                Err(problems) => found.problems.extend(problems),
            }
        }
        Ok(found)
    }

    async fn claims(&self, _: &[Arc<TargetTable>]) -> Result<BTreeMap<String, Claim>> {
        let tables = catalog::table_options(&self.cluster).await?;
        let claim = |(name, table): (String, catalog::TableOptions)| {
            (
                name,
                Claim { incarnation: table.id, owner: cql::owner_in(&table.comment), flaw: None },
            )
        };
        Ok(tables.into_iter().map(claim).collect())
    }

    async fn has_rows(&self, table: &TargetTable) -> Result<bool> {
        catalog::has_rows(&self.cluster, &table.name).await.map_err(while_schema_settles)
    }

    async fn claim(
        &self,
        tables: &[Arc<TargetTable>],
        owner: &str,
        _: &dyn KeySampler,
    ) -> Result<()> {
        let (cluster, keyspace) = (&self.cluster, &self.cluster.keyspace);
        if let Some(ddl) = self.keyspace_ddl().await? {
            cluster.change_schema(&ddl).await?;
        }
        let existing = catalog::tables(cluster).await?;
        let unowned = |table: &Arc<TargetTable>| {
            let found = existing
                .get(&table.name)
                .map(|t| &t.options)
                .filter(|t| needs_mark(table, cql::owner_in(&t.comment).as_deref(), owner))?;
            Some(cql::mark_owner(keyspace, &table.name, &found.comment, owner))
        };
        let marks: Vec<String> = tables.iter().filter_map(unowned).collect();
        for mark in &marks {
            cluster.change_schema(mark).await?;
        }
        for table in tables {
            let found = existing.get(&table.name);
            let layout =
                Layout::new(keyspace, table, found).map_err(|all| Error::from_all(&all))?;
            let ddl = match found {
                None => Some(cql::create_table(keyspace, &table.name, &layout, Some(owner))),
                Some(_) => cql::add_columns(keyspace, &table.name, &layout),
            };
            if let Some(ddl) = ddl {
                cluster.change_schema(&ddl).await?;
            }
        }
        if !marks.is_empty() {
            tokio::time::sleep(CLAIM_SETTLING).await;
        }
        Ok(())
    }

    async fn open(&self, tables: &[Arc<TargetTable>]) -> Result<Vec<Arc<dyn TableSink>>> {
        let cluster = &self.cluster;
        cluster.refresh_ring().await?;
        let (existing, limits) = (catalog::tables(cluster).await?, Limits::read(cluster).await?);
        let mut opening = Vec::new();
        for table in tables {
            let layout = Layout::new(&cluster.keyspace, table, existing.get(&table.name));
            let layout = layout.map_err(|problems| Error::from_all(&problems))?;
            opening.push(CassandraTable::open(cluster.clone(), table.clone(), layout, limits));
        }
        stream::iter(opening)
            .boxed()
            .buffered(PREPARES_IN_FLIGHT)
            .try_collect()
            .await
            .map_err(while_schema_settles)
    }
}
