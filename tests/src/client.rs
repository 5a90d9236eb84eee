//! A connection to a source as its administrator, through drivers that rowferry does not use.
//! The server itself turns every value into text.

use std::fmt::Debug;
use std::ops::Range;
use std::str::FromStr;

use futures_util::TryStreamExt;
use mysql_async::OptsBuilder;
use mysql_async::prelude::Queryable;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use crate::block_on;
use crate::database::Dialect;

pub type Cells = Vec<Option<String>>;
type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

enum Driver {
    Mysql(mysql_async::Conn),
    Postgres(tokio_postgres::Client),
}

pub struct Client {
    pub dialect: Dialect,
    driver: Option<Driver>,
}

impl Client {
    /// In a PostgreSQL `database`, it acts as the application's role until `RESET ROLE`.
    pub fn connect(dialect: Dialect, port: u16, database: Option<&str>) -> Outcome<Self> {
        let driver = if dialect == Dialect::Postgres {
            let mut options = tokio_postgres::Config::new();
            options
                .host("127.0.0.1")
                .port(port)
                .user("postgres")
                .dbname(database.unwrap_or("postgres"));
            let (client, connection) =
                block_on(options.options("-c statement_timeout=0").connect(NoTls))?;
            block_on(async { drop(tokio::spawn(connection)) });
            Driver::Postgres(client)
        } else {
            let options = OptsBuilder::default()
                .ip_or_hostname("127.0.0.1")
                .tcp_port(port)
                .user(Some("root"))
                .db_name(database)
                .prefer_socket(false)
                .max_allowed_packet(Some(1 << 30));
            Driver::Mysql(block_on(mysql_async::Conn::new(options))?)
        };
        let mut client = Self { dialect, driver: Some(driver) };
        client.try_run(&match dialect {
            Dialect::Mysql => "SET NAMES utf8mb4, cte_max_recursion_depth = 100000000".into(),
            Dialect::Mariadb => "SET NAMES utf8mb4, max_recursive_iterations = 100000000".into(),
            Dialect::Postgres => {
                database.map_or(String::new(), |name| format!("SET ROLE {name}_app"))
            }
        })?;
        Ok(client)
    }

    /// Runs one or more statements. PostgreSQL takes them as one transaction, unless they say otherwise.
    pub fn try_for_each_row(&mut self, sql: &str, mut visit: impl FnMut(Cells)) -> Outcome<()> {
        block_on(async {
            match self.driver.as_mut().expect("it is open until dropped") {
                Driver::Mysql(conn) => {
                    let mut results = conn.query_iter(sql).await?;
                    while !results.is_empty() {
                        results
                            .for_each(|row| {
                                visit(
                                    row.unwrap().into_iter().map(mysql_async::from_value).collect(),
                                )
                            })
                            .await?;
                    }
                    // The driver keeps a later statement's error for the read after the last.
                    results.next().await?;
                }
                Driver::Postgres(client) => {
                    let mut messages = std::pin::pin!(client.simple_query_raw(sql).await?);
                    while let Some(message) = messages.try_next().await? {
                        if let SimpleQueryMessage::Row(row) = message {
                            visit(
                                (0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect(),
                            );
                        }
                    }
                }
            }
            Ok(())
        })
    }

    #[track_caller]
    pub fn for_each_row(&mut self, sql: &str, visit: impl FnMut(Cells)) {
        if let Err(error) = self.try_for_each_row(sql, visit) {
            panic!("{error:?}\nin: {sql:.2000}");
        }
    }

    pub fn try_run(&mut self, sql: &str) -> Outcome<()> {
        self.try_for_each_row(sql, drop)
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.for_each_row(sql, drop);
    }

    /// The first `N` columns, with NULL as the empty text.
    #[track_caller]
    pub fn rows<const N: usize>(&mut self, sql: &str) -> Vec<[String; N]> {
        let mut rows = Vec::new();
        self.for_each_row(sql, |mut cells| {
            rows.push(std::array::from_fn(|at| cells[at].take().unwrap_or_default()))
        });
        rows
    }

    #[track_caller]
    pub fn value<T: FromStr<Err: Debug>>(&mut self, sql: &str) -> T {
        let [text] = self.rows(sql).remove(0);
        text.parse().expect("the value is of that type")
    }

    /// Such as `[8, 4]`.
    pub fn version(&mut self) -> [u32; 2] {
        let text: String = self.value(self.dialect.pick("SELECT VERSION()", "SHOW server_version"));
        let mut numbers = text.split(['.', ' ']).map(|number| number.parse().expect("a number"));
        std::array::from_fn(|_| numbers.next().expect("two numbers"))
    }

    /// Inserts the rows that `select` makes of `n`, for each `n` in `numbers`.
    #[track_caller]
    pub fn fill(&mut self, table: &str, numbers: Range<u64>, select: &str) {
        const ROWS_IN_TRANSACTION: u64 = 250_000;
        for first in numbers.clone().step_by(ROWS_IN_TRANSACTION as usize) {
            let last = (first + ROWS_IN_TRANSACTION).min(numbers.end) - 1;
            let query = match self.dialect {
                Dialect::Postgres => {
                    format!("SELECT {select} FROM generate_series({first}::int8, {last}) AS n")
                }
                _ => format!(
                    "WITH RECURSIVE numbers (n) AS (SELECT CAST({first} AS SIGNED) + 0 * 4294967296 \
                     UNION ALL SELECT n + 1 FROM numbers WHERE n < {last}) SELECT {select} FROM numbers"
                ),
            };
            self.run(&format!("INSERT INTO {table} {query}"));
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // MySQL's driver closes a connection only if it is dropped inside a runtime.
        block_on(async { drop(self.driver.take()) });
    }
}
