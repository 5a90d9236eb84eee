//! Samples the keys of tables that are about to be created, for a target that divides them by key.

use async_trait::async_trait;
use rowferry_model::scan::{Isolation, Scan, Scanner, Source};
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::{KeySample, KeySampler};
use rowferry_model::{Error, Result};
use tokio::sync::Mutex;

use crate::Plan;

pub(crate) struct SourceSampler<'a> {
    source: &'a dyn Source,
    plan: &'a Plan,
    /// Opened at the first need.
    scanner: Mutex<Option<Box<dyn Scanner>>>,
}

impl<'a> SourceSampler<'a> {
    pub(crate) fn new(source: &'a dyn Source, plan: &'a Plan) -> Self {
        Self { source, plan, scanner: Mutex::default() }
    }
}

#[async_trait]
impl KeySampler for SourceSampler<'_> {
    async fn sample(&self, table: &TargetTable) -> Result<KeySample> {
        let source = self.plan.sources.iter().find(|source| source.name == table.source);
        let source = source.ok_or_else(|| Error::new_table(&table.source))?;
        let key = table.key.iter().map(|&at| &source.columns[table.columns[at].source_index]);
        let scan = Scan { columns: key.cloned().collect(), ..Scan::from(&**source) };
        let mut spare = self.scanner.lock().await;
        let mut scanner = match spare.take() {
            Some(scanner) => scanner,
            None => self.source.scanners(1, Isolation::PerSplit).await?.remove(0),
        };
        let sample = rowferry_snapshot::sample(&mut *scanner, &scan).await?;
        *spare = Some(scanner);
        Ok(sample)
    }
}
