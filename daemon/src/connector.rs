//! Gives the engine the adapters and settings that the configuration names.

use std::sync::Arc;

use async_trait::async_trait;
use rowferry_config::{Config, Target};
use rowferry_model::Result;
use rowferry_model::log::Log;
use rowferry_model::scan::Source;
use rowferry_model::sink::Sink;
use rowferry_pipeline::{Connector, Settings};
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
            Target::Cassandra { endpoint, replication } => {
                Arc::new(Cassandra::connect(endpoint, replication).await?)
            }
            Target::Hbase(url) => Arc::new(Hbase::connect(url).await?),
        })
    }
}

pub(crate) fn settings(config: &Config) -> Settings {
    Settings {
        name: config.name.clone(),
        selection: Arc::new(config.selection.clone()),
        workers: config.workers,
    }
}
