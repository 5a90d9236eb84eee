//! PostgreSQL 14 and later, through a publication and a logical slot.
//!
//! Its log shows no DDL, so the engine keeps reading the catalogue; [`imprint`] judges what it finds.

mod barrier;
mod catalog;
mod check;
mod conn;
mod decode;
mod errors;
mod imprint;
mod key_text;
mod lock;
mod log;
mod login;
mod pages;
mod position;
mod publication;
mod scan;
mod server;
mod slot;
mod split_sql;
mod types;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use rowferry_config::Endpoint;
use rowferry_model::error::Findings;
use rowferry_model::log::{
    History, Imprint, Lock, Log, LogReader, NewTables, Position, Retention, Review, Subscription,
};
use rowferry_model::scan::{Isolation, Scanner, Source};
use rowferry_model::schema::SourceTable;
use rowferry_model::{Error, Result};

use self::catalog::Catalog;
use self::log::Feedback;
use self::position::Lsn;
use self::server::Server;

/// One database on one server.
pub(crate) struct Postgres {
    server: Arc<Server>,
    /// Once the log is followed: the catalogue that the stored imprints are of, and the way to confirm.
    following: OnceLock<(Arc<Catalog>, Arc<Feedback>)>,
    /// No transaction that was open when the publication last changed still is.
    has_waited: AtomicBool,
}

impl Postgres {
    pub(crate) async fn connect(
        endpoint: &Endpoint,
        pipeline: &str,
        publication: Option<&str>,
    ) -> Result<Self> {
        let server = Arc::new(Server::connect(endpoint, pipeline, publication).await?);
        Ok(Self { server, following: OnceLock::new(), has_waited: AtomicBool::new(false) })
    }

    /// Whether we made the slot, and the publication. A slot has no mark, but our publication names it.
    async fn provided(&self, is_bound: bool) -> Result<[bool; 2]> {
        let publication = publication::is_provided(&self.server).await?;
        Ok([(is_bound || publication) && slot::could_be_ours(&self.server).await?, publication])
    }
}

#[async_trait]
impl Source for Postgres {
    fn identity(&self) -> String {
        let Server { database, facts, .. } = &*self.server;
        format!("PostgreSQL database {database} in the cluster {}", facts.system_identifier)
    }

    async fn tables(&self) -> Result<Vec<SourceTable>> {
        let catalog = self.server.read_catalog().await?;
        Ok(catalog.tables.values().map(|table| catalog.describe(table)).collect())
    }

    async fn scanners(&self, most: usize, isolation: Isolation) -> Result<Vec<Box<dyn Scanner>>> {
        let planned = self.following.get().map(|(catalog, _)| catalog.clone());
        scan::open(&self.server, planned.unwrap_or_else(|| self.server.catalog()), most, isolation)
            .await
    }
}

#[async_trait]
impl Log for Postgres {
    async fn check(&self, tables: &[Arc<SourceTable>], history: History<'_>) -> Result<Findings> {
        check::check(&self.server, tables, history).await
    }

    fn shows_ddl(&self) -> bool {
        false
    }

    async fn review(
        &self,
        table: &SourceTable,
        key: &BTreeSet<String>,
        earlier: Option<&Imprint>,
    ) -> Result<Review> {
        let catalog = self.server.catalog();
        let review = imprint::renew(&self.server, &catalog, table, earlier).await?;
        check::identity_covers(&self.server, &catalog, table, key).map(|()| review)
    }

    async fn provide(&self, tables: &[Arc<SourceTable>], new: NewTables) -> Result<bool> {
        let server = &*self.server;
        // In this order, since the slot cannot decode what was written before its publication.
        let is_altered = publication::provide(server, tables).await?;
        if slot::provide(server).await? {
            self.has_waited.store(true, Relaxed);
            return Ok(true);
        }
        // Making a slot waits out the transactions that began before. With an old one, we must.
        let is_at_risk = match new {
            NewTables::None => false,
            NewTables::Some => server.facts.forgets_added_tables(),
            NewTables::All => true,
        };
        let must_wait = is_at_risk && (is_altered || !self.has_waited.load(Relaxed));
        if must_wait {
            barrier::pass(server, &drop).await?;
            self.has_waited.store(true, Relaxed);
        }
        Ok(is_altered || must_wait)
    }

    async fn lock(&self, pipeline: &str) -> Result<Box<dyn Lock>> {
        lock::take(&self.server, pipeline).await
    }

    async fn end(&self, _: Option<&Position>) -> Result<Position> {
        Ok(position::end(&self.server).await?.to_position(&self.server))
    }

    async fn flush(&self) -> Result<()> {
        position::flush(&self.server).await
    }

    fn covers(&self, position: &Position, other: &Position) -> bool {
        matches!((Lsn::of(position), Lsn::of(other)), (Ok(position), Ok(other)) if position >= other)
    }

    async fn barrier(&self, _: &Position, waiting: &(dyn Fn(String) + Sync)) -> Result<()> {
        barrier::pass(&self.server, waiting).await
    }

    async fn follow(&self, from: &Position, tables: Subscription) -> Result<Box<dyn LogReader>> {
        let (reader, feedback) = log::open(&self.server, Lsn::of(from)?, tables).await?;
        self.following
            .set((self.server.catalog(), feedback))
            .map_err(|_| Error::retry("the log is followed already"))?;
        Ok(Box::new(reader))
    }

    async fn confirm(&self, position: &Position) -> Result<()> {
        match self.following.get() {
            Some((_, feedback)) => feedback.confirm(Lsn::of(position)?).await,
            None => Ok(()),
        }
    }

    async fn retention(&self) -> Result<Retention> {
        Ok(slot::find(&self.server).await?.map(|slot| slot.retention()).unwrap_or_default())
    }

    async fn provisions(&self, is_bound: bool) -> Result<Vec<String>> {
        let ([slot, publication], server) = (self.provided(is_bound).await?, &self.server);
        let slot = slot.then(|| format!("the replication slot {}", server.slot));
        let publication = publication.then(|| format!("the publication {}", server.publication));
        Ok(slot.into_iter().chain(publication).collect())
    }

    async fn remove_provisions(&self, is_bound: bool) -> Result<()> {
        let [slot, publication] = self.provided(is_bound).await?;
        if slot {
            slot::remove(&self.server).await?;
        }
        if publication {
            publication::remove(&self.server).await?;
        }
        Ok(())
    }
}
