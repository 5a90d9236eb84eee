//! Connections to one server.
//!
//! Every connection, the replication one too, has the same pinned settings, so that the server's
//! defaults have no effect, and is checked to reach the same run of the same server as the first.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

pub(super) use postgres_protocol::escape::{escape_identifier as quote, escape_literal as literal};
use rowferry_config::Endpoint;
use rowferry_model::log::Waiting;
use rowferry_model::schema::TableName;
use rowferry_model::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::catalog::Catalog;
use super::conn::Conn;
use super::login::log_in;
use crate::net::{Access, Spare, another_server, unexpected_answer};

const OLDEST_VERSION: u32 = 14_00_00;
pub(super) const APPLICATION_NAME: &str = "rowferry";

/// Sent at the start, since a short `statement_timeout` could stop even a SET.
const PINNED: [(&str, &str); 21] = [
    ("application_name", APPLICATION_NAME),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, YMD"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("array_nulls", "on"),
    ("quote_all_identifiers", "off"),
    ("search_path", "pg_catalog"),
    // A policy then fails a query instead of hiding rows from it.
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("lock_timeout", "60s"),
    ("idle_in_transaction_session_timeout", "0"),
    ("wal_sender_timeout", "30s"),
    ("default_transaction_isolation", "read committed"),
    ("default_transaction_read_only", "off"),
    ("synchronous_commit", "local"),
    ("client_min_messages", "error"),
    ("jit", "off"),
    ("max_parallel_workers_per_gather", "0"),
];

const FACTS: &str = "SELECT system_identifier::text, pg_postmaster_start_time()::text AS started, \
    current_setting('server_version_num')::int AS version, quote_ident(current_user) AS role, \
    current_setting('server_encoding') AS encoding, CASE WHEN pg_is_in_recovery() THEN 0 \
    ELSE ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int8 END AS timeline \
    FROM pg_control_system()";

#[derive(Deserialize, PartialEq)]
pub(super) struct Facts {
    pub(super) system_identifier: String,
    started: String,
    /// Rises with each promotion or recovery from a backup.
    pub(super) timeline: u32,
    pub(super) version: u32,
    /// Quoted.
    pub(super) role: String,
    encoding: String,
}

impl Facts {
    /// Before the minor releases of May 2025, a WAL sender that has decoded a transaction which was
    /// open while a table was added to the publication may skip that table from then on.
    pub(super) fn forgets_added_tables(&self) -> bool {
        matches!(self.version, ..140_018 | 150_000..150_013 | 160_000..160_009 | 170_000..170_005)
    }
}

pub(super) struct Server {
    access: Access,
    pub(super) database: String,
    pub(super) facts: Facts,
    /// Only lower-case letters, digits and `_`.
    pub(super) slot: String,
    pub(super) publication: String,
    /// A replication connection has been let in.
    pub(super) may_replicate: AtomicBool,
    /// Set once the log is followed.
    pub(super) reader_waiting: OnceLock<Waiting>,
    /// As last read. Checks, scans and the log all go by the reading that the plan was made from.
    catalog: Mutex<Arc<Catalog>>,
    spare: Spare<Conn>,
}

impl Server {
    pub(super) async fn connect(
        endpoint: &Endpoint,
        pipeline: &str,
        publication: Option<&str>,
    ) -> Result<Self> {
        if endpoint.user.is_none() {
            return Err(Error::config("the source URL names no user")
                .with_fix("write it like postgres://user@host/database"));
        }
        let access = Access::new(endpoint)?;
        let (conn, facts) = dial(&access, &endpoint.database, &[]).await?;
        let slot = pipeline.to_ascii_lowercase().replace('-', "_");
        Ok(Self {
            access,
            database: endpoint.database.clone(),
            facts,
            publication: publication.unwrap_or(&slot).to_owned(),
            slot,
            may_replicate: AtomicBool::new(false),
            reader_waiting: OnceLock::new(),
            catalog: Mutex::default(),
            spare: Spare::new(conn),
        })
    }

    /// A connection of the caller's own, with `settings` on top of the pinned ones.
    pub(super) async fn open(&self, settings: &[(&str, &str)]) -> Result<Conn> {
        let (conn, facts) = dial(&self.access, &self.database, settings).await?;
        if facts == self.facts { Ok(conn) } else { Err(another_server()) }
    }

    pub(super) fn reader_waits(&self, reason: String) {
        self.reader_waiting.get().into_iter().for_each(|tell| tell(reason.clone()));
    }

    pub(super) async fn open_for_replication(&self) -> Result<Conn> {
        self.open(&[("replication", "database")]).await
    }

    pub(super) async fn select<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: &[&str],
    ) -> Result<Vec<T>> {
        let mut conn = self.borrow().await?;
        let rows = conn.select(sql, params).await;
        self.spare.put_back(conn, rows)
    }

    pub(super) async fn value<T: DeserializeOwned>(
        &self,
        expression: &str,
        params: &[&str],
    ) -> Result<T> {
        let mut conn = self.borrow().await?;
        let value = conn.value(expression, params).await;
        self.spare.put_back(conn, value)
    }

    pub(super) async fn read_catalog(&self) -> Result<Arc<Catalog>> {
        let catalog = Arc::new(Catalog::read(self).await?);
        *self.catalog.lock().expect("nothing panics here") = catalog.clone();
        Ok(catalog)
    }

    pub(super) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().expect("nothing panics here").clone()
    }

    async fn borrow(&self) -> Result<Conn> {
        match self.spare.take() {
            Some(conn) => Ok(conn),
            None => self.open(&[]).await,
        }
    }
}

async fn dial(access: &Access, database: &str, settings: &[(&str, &str)]) -> Result<(Conn, Facts)> {
    let parameters =
        [&[("user", &*access.user), ("database", database)][..], &PINNED, settings].concat();
    let mut conn = access.connect(|tcp| log_in(access, tcp, &parameters)).await?;
    let facts: Facts = conn.select(FACTS, &[]).await?.pop().ok_or_else(unexpected_answer)?;
    if facts.version < OLDEST_VERSION {
        let cause = format!(
            "the source runs PostgreSQL {}, which is not supported",
            facts.version / 10_000
        );
        return Err(Error::config(cause).with_fix("use PostgreSQL 14 or later"));
    }
    // These are known to some versions only, and an unknown one would fail the login.
    let mut sql = "SET idle_session_timeout = 0;".to_owned();
    if facts.version >= 17_00_00 {
        sql += "SET transaction_timeout = 0;";
    }
    // Such a database holds any bytes. Unconverted, a stray one is a bad row, not a broken stream.
    if facts.encoding == "SQL_ASCII" {
        sql += "SET client_encoding = SQL_ASCII;";
    }
    conn.run(&sql).await.map(|()| (conn, facts))
}

pub(super) fn quote_table(table: &TableName) -> String {
    format!("{}.{}", quote(&table.schema), quote(&table.name))
}
