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
mod imprint;
mod key_sql;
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

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use rowferry_config::Endpoint;
use rowferry_model::error::Findings;
use rowferry_model::log::{
    History, Imprint, Lock, Log, LogReader, Position, Retention, Review, Subscription,
};
use rowferry_model::scan::{Isolation, Scanner, Source};
use rowferry_model::schema::{SourceTable, TableName};
use rowferry_model::{ErrorKind, Result};

use self::position::BinlogPosition;
use self::server::Server;

/// One database on one server.
pub(crate) struct Mysql {
    server: Arc<Server>,
    /// As the catalogue was last read.
    columns: Mutex<BTreeMap<TableName, BTreeSet<String>>>,
}

impl Mysql {
    pub(crate) async fn connect(endpoint: &Endpoint) -> Result<Self> {
        Ok(Self { server: Arc::new(Server::connect(endpoint).await?), columns: Mutex::default() })
    }

    fn columns(&self) -> MutexGuard<'_, BTreeMap<TableName, BTreeSet<String>>> {
        self.columns.lock().expect("nothing panics while it holds these")
    }
}

#[async_trait]
impl Source for Mysql {
    fn identity(&self) -> String {
        format!("{} database {}", self.server.flavor.name(), self.server.database)
    }

    async fn tables(&self) -> Result<Vec<SourceTable>> {
        let tables = catalog::tables(&self.server).await?;
        let names =
            |table: &SourceTable| table.columns.iter().map(|column| column.name.clone()).collect();
        *self.columns() = tables.iter().map(|table| (table.name.clone(), names(table))).collect();
        Ok(tables)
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

    async fn review(
        &self,
        table: &SourceTable,
        _: &BTreeSet<String>,
        earlier: Option<&Imprint>,
    ) -> Result<Review> {
        Ok(imprint::renew(self.columns().get(&table.name).cloned().unwrap_or_default(), earlier))
    }

    async fn is_dropped(&self, table: &TableName) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {} LIMIT 0", server::quote_table(table));
        match self.server.query::<u8>(&sql, ()).await {
            Err(error) if error.kind == ErrorKind::Config => Ok(false),
            Err(error) if errors::is_missing_table(&error) => Ok(true),
            // A view has its name, or it is back already, as the log will show.
            outcome => outcome.map(|_| true),
        }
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

    async fn retention(&self) -> Result<Retention> {
        history::retention(&self.server).await
    }
}
