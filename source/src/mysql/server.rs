//! Connections to one server.
//!
//! Every connection has the same pinned session settings, so that the server's defaults have no
//! effect, and is checked to reach the same server as the first.

use mysql_common::params::Params;
use mysql_common::prelude::FromRow;
use rowferry_config::Endpoint;
use rowferry_model::schema::TableName;
use rowferry_model::{Error, Result};

use super::charset::Charsets;
use super::conn::{Conn, one};
use super::login::log_in;
use crate::net::{Access, Spare, another_server};

const SESSION_SETTINGS: &str = "SET NAMES utf8mb4, sql_mode = 'ALLOW_INVALID_DATES', \
    time_zone = '+00:00', autocommit = 1, sql_select_limit = 18446744073709551615, \
    sql_big_selects = 1, lock_wait_timeout = 60, net_write_timeout = 60, wait_timeout = 86400";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flavor {
    Mysql,
    Mariadb,
}

impl Flavor {
    pub(super) fn name(self) -> &'static str {
        self.pick("MySQL", "MariaDB")
    }

    pub(super) fn pick<T>(self, mysql: T, mariadb: T) -> T {
        if self == Self::Mysql { mysql } else { mariadb }
    }

    /// Pins the session, and gives what tells the server from its replicas.
    async fn begin_session(self, conn: &mut Conn) -> Result<String> {
        let own = self.pick(
"max_execution_time = 0, information_schema_stats_expiry = 0",
"max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0",
        );
        conn.run(&format!("{SESSION_SETTINGS}, {own}")).await?;
        conn.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE").await?;
        one(conn.query(self.pick("SELECT @@server_uuid", "SELECT @@server_id"), ()).await?)
    }
}

pub(super) struct Server {
    access: Access,
    pub(super) flavor: Flavor,
    /// MySQL's UUID, or MariaDB's server id.
    pub(super) id: String,
    pub(super) version: [u16; 3],
    /// As the server spells it.
    pub(super) database: String,
    /// The account as GRANT names it.
    pub(super) account: String,
    pub(super) names_ignore_case: bool,
    pub(super) charsets: Charsets,
    spare: Spare<Conn>,
}

impl Server {
    pub(super) async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let access = Access::new(endpoint)?;
        let mut conn = access.connect(|tcp| log_in(&access, tcp)).await?;
        let release: String = one(conn.query("SELECT VERSION() LIMIT 1", ()).await?)?;
        let flavor = if release.contains("MariaDB") { Flavor::Mariadb } else { Flavor::Mysql };
        let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
        let version = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        if version < flavor.pick([8, 0, 26], [10, 11, 0]) {
            return Err(Error::config(format!(
                "the source runs {release}, which is not supported"
            ))
            .with_fix("use MySQL 8.0.26, MariaDB 10.11 or a later release"));
        }
        let id = flavor.begin_session(&mut conn).await?;
        let sql = "SELECT CURRENT_USER(), @@lower_case_table_names, \
            (SELECT schema_name FROM information_schema.schemata WHERE schema_name = ?)";
        let (account, case_rule, database): (String, u8, Option<String>) =
            one(conn.query(sql, (&endpoint.database,)).await?)?;
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        Ok(Self {
            access,
            flavor,
            id,
            version,
            database: database.unwrap_or_else(|| endpoint.database.clone()),
            account: format!("{}@{}", quote(user), quote(host)),
            names_ignore_case: case_rule != 0,
            charsets: Charsets::default(),
            spare: Spare::new(conn),
        })
    }

    /// A connection of the caller's own, with `settings` on top of the pinned ones.
    pub(super) async fn open(&self, settings: &[&str]) -> Result<Conn> {
        let mut conn = self.access.connect(|tcp| log_in(&self.access, tcp)).await?;
        if self.flavor.begin_session(&mut conn).await? != self.id {
            return Err(another_server());
        }
        for statement in settings {
            conn.run(statement).await?;
        }
        Ok(conn)
    }

    pub(super) async fn query<T: FromRow>(
        &self,
        sql: &str,
        params: impl Into<Params>,
    ) -> Result<Vec<T>> {
        let mut conn = match self.spare.take() {
            Some(conn) => conn,
            None => self.open(&[]).await?,
        };
        let rows = conn.query(sql, params).await;
        self.spare.put_back(conn, rows)
    }
}

pub(super) fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(super) fn quote_table(table: &TableName) -> String {
    format!("{}.{}", quote(&table.schema), quote(&table.name))
}
