//! Gives the engine the adapters and settings that the configuration names.

use std::sync::Arc;

use async_trait::async_trait;
use rowferry_config::{Config, Target, VerifySchedule};
use rowferry_model::Result;
use rowferry_model::log::Log;
use rowferry_model::scan::Source;
use rowferry_model::sink::Sink;
use rowferry_pipeline::{Connector, Schedule, Settings};
use rowferry_sink::cassandra::Cassandra;
use rowferry_sink::hbase::Hbase;

pub(crate) struct Ends<'a>(pub(crate) &'a Config);

#[async_trait]
impl Connector for Ends<'_> {
    async fn source(&self) -> Result<(Arc<dyn Source>, Arc<dyn Log>)> {
        let Config { source, name, publication, .. } = self.0;
        rowferry_source::connect(source, name, publication.as_deref()).await
    }

    async fn sink(&self) -> Result<Arc<dyn Sink>> {
        Ok(match &self.0.target {
            Target::Cassandra(settings) => Arc::new(Cassandra::connect(settings).await?),
            Target::Hbase(url) => Arc::new(Hbase::connect(url).await?),
        })
    }
}

pub(crate) fn settings(config: &Config, adopt: Vec<String>) -> Settings {
    Settings {
        name: config.name.clone(),
        selection: Arc::new(config.selection.clone()),
        workers: config.workers,
        max_rows_per_second: config.max_rows_per_second,
        parks_bad_rows: config.parks_bad_rows,
        halts_on_schema_changes: config.halts_on_schema_changes,
        adopt,
        schedule: config.verify.map(|VerifySchedule { every, max_rows_per_second, repair }| {
            Schedule { every, max_rows_per_second, repairs: repair }
        }),
    }
}
