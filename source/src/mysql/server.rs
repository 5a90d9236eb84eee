//! Connections to one server, and what its errors mean.
//!
//! Every connection has the same pinned session settings, so that the server's defaults have no
//! effect, and is checked to reach the same server as the first.

use std::sync::Mutex;
use std::time::Duration;

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, DriverError, Opts, OptsBuilder, Params, Row};
use rowferry_config::{Endpoint, Secret};
use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::{Error, ErrorKind, Result};

const OLDEST_VERSION: (u16, u16, u16) = (8, 0, 26);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

const SESSION_SETTINGS: &str = "SET NAMES utf8mb4, sql_mode = 'ALLOW_INVALID_DATES', \
    time_zone = '+00:00', autocommit = 1, transaction_isolation = 'READ-COMMITTED', \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, max_execution_time = 0, \
    lock_wait_timeout = 60, net_write_timeout = 60, wait_timeout = 86400, \
    information_schema_stats_expiry = 0, transaction_read_only = 0";

pub(super) struct Server {
    options: Opts,
    pub(super) uuid: String,
    pub(super) version: (u16, u16, u16),
    /// As the server spells it.
    pub(super) database: String,
    /// The account as GRANT names it.
    pub(super) account: String,
    pub(super) names_ignore_case: bool,
    idle: Mutex<Option<Conn>>,
}

impl Server {
    pub(super) async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let host = &endpoint.hosts[0];
        let options: Opts = OptsBuilder::default()
            .ip_or_hostname(host.name.as_str())
            .tcp_port(host.port)
            .user(endpoint.user.as_deref())
            .pass(endpoint.password.as_ref().map(Secret::reveal).transpose()?)
            .prefer_socket(false)
            .tcp_keepalive(Some(Duration::from_secs(10)))
            .max_allowed_packet(Some(1 << 30))
            .wait_timeout(Some(86400))
            .into();
        let mut conn = dial(&options).await?;
        let release: String = one(run(&mut conn, "SELECT VERSION()", ()).await?)?;
        if release.contains("MariaDB") || conn.server_version() < OLDEST_VERSION {
            return Err(Error::config(format!(
                "the source runs {release}, which is not supported"
            ))
            .with_fix("use MySQL 8.0.26 or later"));
        }
        run::<Row>(&mut conn, SESSION_SETTINGS, ()).await?;
        let sql = "SELECT @@server_uuid, CURRENT_USER(), @@lower_case_table_names, \
            (SELECT schema_name FROM information_schema.schemata WHERE schema_name = ?)";
        let (uuid, account, case_rule, database): (String, String, u8, Option<String>) =
            one(run(&mut conn, sql, (&endpoint.database,)).await?)?;
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        Ok(Self {
            options,
            uuid,
            version: conn.server_version(),
            database: database.unwrap_or_else(|| endpoint.database.clone()),
            account: format!("{}@{}", quote(user), quote(host)),
            names_ignore_case: case_rule != 0,
            idle: Mutex::new(Some(conn)),
        })
    }

    /// A connection of the caller's own, with `settings` on top of the pinned ones.
    pub(super) async fn open(&self, settings: &[&str]) -> Result<Conn> {
        let mut conn = dial(&self.options).await?;
        let uuid: String = one(run(&mut conn, "SELECT @@server_uuid", ()).await?)?;
        if uuid != self.uuid {
            return Err(Error::retry("another server now answers at the source's address"));
        }
        for statement in [SESSION_SETTINGS].iter().chain(settings) {
            run::<Row>(&mut conn, statement, ()).await?;
        }
        Ok(conn)
    }

    pub(super) async fn query<T: FromRow>(
        &self,
        sql: &str,
        params: impl Into<Params>,
    ) -> Result<Vec<T>> {
        // The connection is out of its slot while in use, so a cancelled query just closes it.
        let idle = self.idle.lock().expect("nothing panics here").take();
        let mut conn = match idle {
            Some(conn) => conn,
            None => self.open(&[]).await?,
        };
        let rows = run(&mut conn, sql, params).await;
        if !rows.as_ref().is_err_and(|error| error.kind == ErrorKind::Retry) {
            *self.idle.lock().expect("nothing panics here") = Some(conn);
        }
        rows
    }
}

async fn dial(options: &Opts) -> Result<Conn> {
    within(CONNECT_TIMEOUT, Conn::new(options.clone())).await.map_err(|error| {
        let fix = format!(
            "check the URL and password, and that MySQL at {}:{} lets us in",
            options.ip_or_hostname(),
            options.tcp_port()
        );
        let kind = if error.kind == ErrorKind::Retry { error.kind } else { ErrorKind::Config };
        Error { kind, ..error.with_fix(fix) }
    })
}

pub(super) async fn run<T: FromRow>(
    conn: &mut Conn,
    sql: &str,
    params: impl Into<Params>,
) -> Result<Vec<T>> {
    let rows: Vec<Row> = match params.into() {
        Params::Empty => within(QUERY_TIMEOUT, conn.query(sql)).await?,
        params => within(QUERY_TIMEOUT, conn.exec(sql, params)).await?,
    };
    rows.into_iter().map(|row| T::from_row_opt(row).map_err(|_| unexpected_answer())).collect()
}

pub(super) fn one<T>(rows: Vec<T>) -> Result<T> {
    rows.into_iter().next().ok_or_else(unexpected_answer)
}

pub(super) fn unexpected_answer() -> Error {
    Error::halt("the source gave an answer of an unexpected form")
}

pub(super) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = mysql_async::Result<T>>,
) -> Result<T> {
    match tokio::time::timeout(limit, call).await {
        Ok(outcome) => outcome.map_err(classify),
        Err(_) => Err(Error::retry(format!("the source was silent for {} s", limit.as_secs()))),
    }
}

pub(super) fn classify(error: mysql_async::Error) -> Error {
    let server = match error {
        mysql_async::Error::Server(server) => server,
        mysql_async::Error::Driver(
            driver @ (DriverError::UnknownAuthPlugin { .. }
            | DriverError::CleartextPluginDisabled
            | DriverError::MysqlOldPasswordDisabled),
        ) => return Error::config(format!("cannot log in to the source: {driver}")),
        mysql_async::Error::Io(mysql_async::IoError::Io(error)) => {
            return Error::retry(format!("cannot reach the source: {error}"));
        }
        // The driver's other messages may quote a packet, which holds row values.
        _ => return Error::retry("the connection to the source broke"),
    };
    let cause = format!("the source says: {} (error {})", server.message, server.code);
    match server.code {
        // This has a code for each way of wording it.
        _ if server.message.contains("offline mode") => Error::retry(cause),
        // Denied, locked or expired.
        1044 | 1045 | 1049 | 1130 | 1142 | 1143 | 1227 | 1820 | 1862 | 3118 | 3159 => {
            Error::config(cause)
        }
        // Full, short of memory or shutting down.
        1037 | 1040 | 1041 | 1053 | 1129 | 1135 | 1203 | 1226 | 1461 => Error::retry(cause),
        // Killed, timed out, cut off or gone.
        1094 | 1152..=1161 | 1205 | 1213 | 1317 | 3024 | 3169 | 4031 => Error::retry(cause),
        // A table changed under a scan. The next look at the catalogue says how.
        1054 | 1146 | 1412 | 1615 => Error::retry(cause),
        1236 => {
            Error::halt(format!("the binlog cannot be read on: {cause}")).with_fix(COPY_ALL_AFRESH)
        }
        _ => Error::halt(cause),
    }
}

pub(super) fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(super) fn quote_table(table: &rowferry_model::schema::TableName) -> String {
    format!("{}.{}", quote(&table.schema), quote(&table.name))
}
