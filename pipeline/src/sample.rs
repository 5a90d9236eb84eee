//! Samples the keys of tables that are about to be created, for a target that divides them by key.

use std::time::Duration;

use async_trait::async_trait;
use rowferry_model::runtime::Runtime;
use rowferry_model::scan::{Isolation, Scan, Scanner, Source};
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::{KeySample, KeySampler};
use rowferry_model::{Error, Result};
use tokio::sync::Mutex;

use crate::Plan;

/// For all tables together, since the log waits meanwhile.
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct SourceSampler<'a> {
    runtime: &'a dyn Runtime,
    /// How long the samples so far have taken.
    spent: Mutex<Duration>,
    source: &'a dyn Source,
    plan: &'a Plan,
    /// Opened at the first need.
    scanner: Mutex<Option<Box<dyn Scanner>>>,
}

impl<'a> SourceSampler<'a> {
    pub(crate) fn new(runtime: &'a dyn Runtime, source: &'a dyn Source, plan: &'a Plan) -> Self {
        Self { runtime, spent: Mutex::default(), source, plan, scanner: Mutex::default() }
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
        let (mut spent, started) = (self.spent.lock().await, self.runtime.now());
        let elapsed = || self.runtime.now().since(started);
        let sample =
            rowferry_snapshot::sample(&mut *scanner, &scan, || *spent + elapsed() < TIME_LIMIT)
                .await?;
        *spent += elapsed();
        *spare = Some(scanner);
        Ok(sample)
    }
}
