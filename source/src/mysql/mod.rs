//! MySQL 8.0.26, MariaDB 10.11, and later releases of both.

mod barrier;
mod catalog;
mod charset;
mod check;
mod conn;
mod domains;
mod errors;
mod gtid;
mod history;
mod lock;
mod log;
mod login;
mod position;
mod reading;
mod scan;
mod server;
mod split_sql;
mod temporal;
mod types;

use std::sync::Arc;

use async_trait::async_trait;
use rowferry_config::Endpoint;
use rowferry_model::Result;
use rowferry_model::error::Findings;
use rowferry_model::log::{History, Lock, Log, LogReader, Position, Subscription};
use rowferry_model::scan::{Isolation, Scanner, Source};
use rowferry_model::schema::SourceTable;

use self::position::BinlogPosition;
use self::server::Server;

/// One database on one server.
pub(crate) struct Mysql {
    server: Arc<Server>,
}

impl Mysql {
    pub(crate) async fn connect(endpoint: &Endpoint) -> Result<Self> {
        Ok(Self { server: Arc::new(Server::connect(endpoint).await?) })
    }
}

#[async_trait]
impl Source for Mysql {
    fn identity(&self) -> String {
        format!("{} database {}", self.server.flavor.name(), self.server.database)
    }

    async fn tables(&self) -> Result<Vec<SourceTable>> {
        catalog::tables(&self.server).await
    }

    async fn scanners(&self, most: usize, isolation: Isolation) -> Result<Vec<Box<dyn Scanner>>> {
        scan::open(&self.server, most, isolation).await
    }
}

#[async_trait]
impl Log for Mysql {
    async fn check(&self, tables: &[Arc<SourceTable>], history: History<'_>) -> Result<Findings> {
        let checkpoint = history.position().map(BinlogPosition::parse).transpose()?;
        check::check(&self.server, tables, checkpoint.as_ref()).await
    }

    fn shows_ddl(&self) -> bool {
        true
    }

    async fn lock(&self, pipeline: &str) -> Result<Box<dyn Lock>> {
        lock::take(&self.server, pipeline).await
    }

    async fn end(&self, like: Option<&Position>) -> Result<Position> {
        let like = like.map(BinlogPosition::parse).transpose()?;
        Ok(position::end(&self.server, like.as_ref()).await?.to_position())
    }

    fn covers(&self, position: &Position, other: &Position) -> bool {
        match (BinlogPosition::parse(position), BinlogPosition::parse(other)) {
            (Ok(position), Ok(other)) => position.place.covers(&other.place),
            _ => false,
        }
    }

    async fn barrier(
        &self,
        checkpoint: &Position,
        waiting: &(dyn Fn(String) + Sync),
    ) -> Result<()> {
        barrier::pass(&self.server, &BinlogPosition::parse(checkpoint)?.place, waiting).await
    }

    async fn follow(&self, from: &Position, tables: Subscription) -> Result<Box<dyn LogReader>> {
        Ok(Box::new(log::open(&self.server, BinlogPosition::parse(from)?, tables).await?))
    }

    async fn retained_bytes(&self) -> Result<u64> {
        Ok(position::files(&self.server).await?.iter().map(|file| file.offset).sum())
    }
}
