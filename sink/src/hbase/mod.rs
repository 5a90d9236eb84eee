//! HBase, over its own RPC. A table fills one column family, and leaves the others alone.

mod client;
mod family;
mod format;
mod java_bytes;
mod presplit;
mod request;
mod table;
#[cfg(test)]
mod testing;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use rowferry_config::hbase::HbaseSettings;
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::{Claim, Inspection, KeySampler, Sink, TableSink};
use rowferry_model::{Error, ErrorKind, Result};

use self::client::proto::TableSchema;
use self::client::{Client, Table};
use self::format::RowFormat;
use self::table::HbaseTable;
use crate::CLAIM_SETTLING;

/// The master takes about a second for each, most of it waiting.
const CREATIONS_IN_FLIGHT: usize = 16;

type Schemas = BTreeMap<String, TableSchema>;

/// One namespace.
pub struct Hbase {
    client: Arc<Client>,
}

impl Hbase {
    pub async fn connect(settings: &HbaseSettings) -> Result<Self> {
        Ok(Self { client: Arc::new(Client::connect(settings).await?) })
    }

    /// `None` if the namespace is missing.
    async fn schemas(&self) -> Result<Option<Schemas>> {
        let named = |schema: TableSchema| Some((schema.name.clone()?.qualifier, schema));
        Ok(self.client.tables().await?.map(|tables| tables.into_iter().filter_map(named).collect()))
    }

    fn table(&self, table: &TargetTable) -> Table {
        Table::new(self.client.clone(), &table.name)
    }

    /// What keeps a table that exists from being filled.
    async fn problems(&self, table: &TargetTable, schema: &TableSchema) -> Result<Vec<Error>> {
        let full_name = self.client.full_name(&table.name);
        let mut problems = family::setting_problems(&full_name, schema, &table.cells);
        if self.table(table).is_disabled().await? {
            problems.push(Error { kind: ErrorKind::Config, ..client::disabled(&full_name) });
        }
        Ok(problems
            .into_iter()
            .map(|problem| problem.at(format_args!("target table {}", table.name)))
            .collect())
    }

    async fn create(
        &self,
        table: &Arc<TargetTable>,
        owner: &str,
        sampler: &dyn KeySampler,
    ) -> Result<()> {
        let split_keys = match table.cells.salt_buckets {
            0 => {
                let sample = sampler.sample(table).await?;
                let servers = self.client.region_server_count().await?;
                presplit::by_sample(&RowFormat::new(table.clone()), &sample, servers)
            }
            buckets => presplit::by_salt(buckets),
        };
        let family = family::marked(family::new(&table.cells), &table.cells, owner);
        self.client.create_table(&table.name, family, split_keys).await
    }
}

#[async_trait]
impl Sink for Hbase {
    fn identity(&self) -> String {
        let Client { settings, cluster_id, .. } = &*self.client;
        format!("namespace {} in the HBase cluster {cluster_id}", settings.namespace)
    }

    fn tick(&self) -> Duration {
        Duration::from_millis(1)
    }

    async fn inspect(&self, tables: &[Arc<TargetTable>]) -> Result<Inspection> {
        let (mut found, mut missing) = (Inspection::default(), Vec::new());
        let schemas = self.schemas().await?.unwrap_or_else(|| {
            found.ddl.push(format!("create_namespace '{}'", self.client.settings.namespace));
            Schemas::new()
        });
        for table in tables {
            let mut problems = family::name_problems(table);
            match schemas.get(&table.name) {
                Some(schema) => problems.extend(self.problems(table, schema).await?),
                None if problems.is_empty() => {
                    let full_name = self.client.full_name(&table.name);
                    found.ddl.push(family::create_command(&full_name, &table.cells));
                    missing.push(table.name.as_str());
                }
                None => {}
            }
            found.problems.extend(problems);
            found.keys.insert(table.name.clone(), table.key.clone());
        }
        match self.client.check_not_hidden(&missing).await {
            Err(denied) if denied.kind == ErrorKind::Config => found.problems.push(denied),
            checked => checked?,
        }
        Ok(found)
    }

    async fn claims(&self, tables: &[Arc<TargetTable>]) -> Result<BTreeMap<String, Claim>> {
        let families: BTreeMap<_, _> =
            tables.iter().map(|table| (&table.name, &table.cells.family)).collect();
        let claim = |(name, schema): (String, TableSchema)| {
            let claim = match families.get(&name) {
                Some(wanted) => family::claim_on(family::find(&schema, wanted)),
                None => {
                    let mut claims =
                        schema.families.iter().map(|found| family::claim_on(Some(found)));
                    claims.find(|claim| claim.owner.is_some())?
                }
            };
            Some((name, claim))
        };
        Ok(self.schemas().await?.into_iter().flatten().filter_map(claim).collect())
    }

    /// A table that cannot be read counts as empty, since `inspect` refuses it with the cause.
    async fn has_rows(&self, table: &TargetTable) -> Result<bool> {
        let (regions, family) = (self.table(table), &table.cells.family);
        if regions.is_disabled().await? {
            return Ok(false);
        }
        regions
            .has_rows(family)
            .await
            .map_err(|error| error.at(format_args!("target table {}", table.name)))
    }

    async fn claim(
        &self,
        tables: &[Arc<TargetTable>],
        owner: &str,
        sampler: &dyn KeySampler,
    ) -> Result<()> {
        let schemas = match self.schemas().await? {
            Some(schemas) => schemas,
            None => self.client.create_namespace().await.map(|()| Schemas::new())?,
        };
        let (mut marks, mut creations) = (Vec::new(), Vec::new());
        for table in tables {
            let Some(schema) = schemas.get(&table.name) else {
                creations.push(self.create(table, owner, sampler));
                continue;
            };
            let found = family::find(schema, &table.cells.family);
            if let Some(found) = found.filter(|found| family::claim_on(Some(found)).owner.is_none())
            {
                let marked = family::marked(found.clone(), &table.cells, owner);
                marks.push(self.client.modify_family(&table.name, marked));
            }
        }
        // All at once, so that no mark is written long after its family was found unowned.
        let marked = futures_util::future::try_join_all(marks).await?;
        stream::iter(creations)
            .boxed()
            .buffer_unordered(CREATIONS_IN_FLIGHT)
            .try_collect::<()>()
            .await?;
        if !marked.is_empty() {
            tokio::time::sleep(CLAIM_SETTLING).await;
        }
        Ok(())
    }

    async fn open(&self, tables: &[Arc<TargetTable>]) -> Result<Vec<Arc<dyn TableSink>>> {
        let schemas = self.schemas().await?.unwrap_or_default();
        let open = |table: &Arc<TargetTable>| {
            let schema = schemas.get(&table.name);
            let schema = schema
                .ok_or_else(|| Error::retry(format!("the target table {} is gone", table.name)))?;
            let (format, durability) = (RowFormat::new(table.clone()), family::durability(schema));
            let max_cell_bytes = self.client.settings.max_cell_bytes;
            Ok(Arc::new(HbaseTable::new(self.table(table), format, durability, max_cell_bytes))
                as _)
        };
        tables.iter().map(open).collect()
    }
}
