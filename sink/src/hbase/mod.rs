//! HBase, over its own RPC. A table fills one column family, and leaves the others alone.

mod client;
mod family;
mod format;
mod java_bytes;
mod presplit;
mod read;
mod request;
mod table;
#[cfg(test)]
mod testing;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use rowferry_config::hbase::HbaseUrl;
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::{Claim, Inspection, KeySampler, Sink, TableSink, needs_mark};
use rowferry_model::{Error, ErrorKind, Result};

use self::client::proto::TableSchema;
use self::client::{Client, Durability, Table};
use self::format::RowFormat;
use self::table::HbaseTable;
use crate::CLAIM_SETTLING;

/// The master takes about a second for each, most of it waiting.
const CREATIONS_IN_FLIGHT: usize = 16;

type Schemas = BTreeMap<String, TableSchema>;

/// One namespace.
pub struct Hbase {
    client: Arc<Client>,
    /// How each open table is written.
    opened: Mutex<BTreeMap<String, Durability>>,
}

impl Hbase {
    pub async fn connect(url: &HbaseUrl) -> Result<Self> {
        let client = Arc::new(Client::connect(url.resolve()?).await?);
        Ok(Self { client, opened: Mutex::default() })
    }

    /// Those of `tables` that exist.
    async fn schemas(&self, tables: &[Arc<TargetTable>]) -> Result<Schemas> {
        let names = tables.iter().map(|table| table.name.as_str());
        let names: Vec<_> = names.filter(|name| family::can_name_a_table(name)).collect();
        let named = |schema: TableSchema| Some((schema.name.clone()?.qualifier, schema));
        let mut schemas: Schemas =
            self.client.describe(&names).await?.into_iter().filter_map(named).collect();
        // A family that is to be adopted is judged, and then marked, as adopting leaves it.
        for table in tables.iter().filter(|table| table.may_adopt) {
            let families =
                schemas.get_mut(&table.name).into_iter().flat_map(|schema| &mut schema.families);
            for found in families.filter(|found| found.name == table.cells.family.as_bytes()) {
                if family::claim_on(found).owner.is_none() {
                    *found = family::adopted(found.clone(), &table.cells);
                }
            }
        }
        Ok(schemas)
    }

    fn table(&self, table: &TargetTable) -> Table {
        Table::new(self.client.clone(), &table.name)
    }

    fn opened(&self) -> MutexGuard<'_, BTreeMap<String, Durability>> {
        self.opened.lock().expect("nothing panics while it holds these")
    }

    fn setting_problems(&self, table: &TargetTable, schema: &TableSchema) -> Vec<Error> {
        let problems =
            family::setting_problems(&self.client.full_name(&table.name), schema, &table.cells);
        problems.into_iter().map(at_table(table)).collect()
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
                presplit::by_sample(&RowFormat::new(table.clone(), false), &sample, servers)
            }
            buckets => presplit::by_salt(buckets),
        };
        let family = family::marked(family::new(&table.cells), &table.cells, owner);
        self.client.create_table(&table.name, family, split_keys).await
    }
}

fn at_table(table: &TargetTable) -> impl Fn(Error) -> Error {
    |error| error.at(format_args!("target table {}", table.name))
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

    fn write_patience(&self) -> Duration {
        client::CALL_TIMEOUT
    }

    async fn inspect(&self, tables: &[Arc<TargetTable>]) -> Result<Inspection> {
        let (mut found, schemas) = (Inspection::default(), self.schemas(tables).await?);
        if schemas.is_empty() && !self.client.has_namespace().await? {
            found.ddl.push(format!("create_namespace '{}'", self.client.settings.namespace));
        }
        for table in tables {
            let mut problems = family::name_problems(table);
            match schemas.get(&table.name) {
                Some(schema) => {
                    problems.extend(self.setting_problems(table, schema));
                    if self.table(table).is_disabled().await? {
                        let disabled = client::disabled(&self.client.full_name(&table.name));
                        problems
                            .push(at_table(table)(Error { kind: ErrorKind::Config, ..disabled }));
                    }
                }
                None if problems.is_empty() => {
                    let full_name = self.client.full_name(&table.name);
                    found.ddl.push(family::create_command(&full_name, &table.cells));
                }
                None => {}
            }
            found.problems.extend(problems);
            found.keys.insert(table.name.clone(), table.key.clone());
        }
        Ok(found)
    }

    async fn claims(&self, tables: &[Arc<TargetTable>]) -> Result<BTreeMap<String, Claim>> {
        let (schemas, mut claims) = (self.schemas(tables).await?, BTreeMap::new());
        for table in tables {
            let Some(schema) = schemas.get(&table.name) else { continue };
            let Some(found) = family::find(schema, &table.cells.family) else { continue };
            if self
                .opened()
                .get(&table.name)
                .is_some_and(|then| *then != family::durability(schema))
            {
                return Err(Error::new(
                    ErrorKind::Replan,
                    format!("{}'s durability changed", table.name),
                ));
            }
            let flaw = self.setting_problems(table, schema).into_iter().next();
            claims.insert(table.name.clone(), Claim { flaw, ..family::claim_on(found) });
        }
        Ok(claims)
    }

    /// A disabled table counts as empty, since `inspect` refuses it with the cause.
    async fn has_rows(&self, table: &TargetTable) -> Result<bool> {
        let (regions, family) = (self.table(table), &table.cells.family);
        if regions.is_disabled().await? {
            return Ok(false);
        }
        regions.has_rows(family).await.map_err(at_table(table))
    }

    async fn claim(
        &self,
        tables: &[Arc<TargetTable>],
        owner: &str,
        sampler: &dyn KeySampler,
    ) -> Result<()> {
        let schemas = self.schemas(tables).await?;
        if schemas.is_empty() && !self.client.has_namespace().await? {
            self.client.create_namespace().await?;
        }
        let (mut marks, mut creations) = (Vec::new(), Vec::new());
        for table in tables {
            let Some(schema) = schemas.get(&table.name) else {
                creations.push(self.create(table, owner, sampler));
                continue;
            };
            let found = family::find(schema, &table.cells.family);
            let owner_of = |found| family::claim_on(found).owner;
            if let Some(found) =
                found.filter(|found| needs_mark(table, owner_of(found).as_deref(), owner))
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
        let schemas = self.schemas(tables).await?;
        let open = |table: &Arc<TargetTable>| {
            let schema = schemas.get(&table.name);
            let schema = schema
                .ok_or_else(|| Error::retry(format!("the target table {} is gone", table.name)))?;
            let (format, durability) = (
                RowFormat::new(
                    table.clone(),
                    family::find(schema, &table.cells.family).is_some_and(family::has_sqoops_keys),
                ),
                family::durability(schema),
            );
            self.opened().insert(table.name.clone(), durability);
            let max_cell_bytes = self.client.settings.max_cell_bytes;
            Ok(Arc::new(HbaseTable::new(self.table(table), format, durability, max_cell_bytes))
                as _)
        };
        tables.iter().map(open).collect()
    }
}
