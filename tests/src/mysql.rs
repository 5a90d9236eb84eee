//! A real MySQL server.

use std::process::Command;
use std::sync::{Arc, LazyLock};

use mysql_async::prelude::{FromValue, Queryable};
use mysql_async::{Conn, OptsBuilder};

use crate::process::{Server, free_port, scratch_folder};
use crate::{block_on, installed};

pub const WITHOUT_GTIDS: &[&str] = &["--gtid-mode=OFF"];

pub struct Mysql {
    pub server: Server,
    pub port: u16,
}

impl Mysql {
    /// One server, with GTIDs on, for all tests that leave its settings alone.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Mysql>> = LazyLock::new(|| Arc::new(Mysql::start(&[])));
        SHARED.clone()
    }

    /// A later flag overrides an earlier one, so `flags` can undo the defaults.
    pub fn start(flags: &[&str]) -> Self {
        Self::start_on(free_port(), flags)
    }

    pub fn start_on(port: u16, flags: &[&str]) -> Self {
        let folder = scratch_folder("mysql");
        let path = folder.path().display();
        let mut command = vec![
            installed("ROWFERRY_MYSQL_HOME").join("bin/mysqld").display().to_string(),
            "--no-defaults".into(),
            format!("--datadir={path}/data"),
        ];
        command.extend(rustix::process::geteuid().is_root().then(|| "--user=root".into()));
        let setup =
            Command::new(&command[0]).args(&command[1..]).arg("--initialize-insecure").output();
        let setup = setup.expect("mysqld starts");
        assert!(setup.status.success(), "{}", String::from_utf8_lossy(&setup.stderr));

        command.extend([format!("--port={port}"), format!("--server-id={port}")]);
        command.push(format!("--socket={path}/socket"));
        let defaults = "--bind-address=127.0.0.1 --mysqlx=OFF --log-bin=binlog --gtid-mode=ON \
            --enforce-gtid-consistency=ON --binlog-row-metadata=FULL --max-connections=500";
        command.extend(defaults.split(' ').chain(flags.iter().copied()).map(str::to_owned));
        let mysql = Self { server: Server::start(folder, command), port };
        mysql.await_ready();
        mysql
    }

    pub fn await_ready(&self) {
        self.server.await_ready(|| Client::connect(self.port, None).ok());
    }

    /// Applies all that `primary` has committed so far, and then stops replicating.
    pub fn replicate(&self, primary: &Mysql) {
        let executed: String = primary.root().value("SELECT @@global.gtid_executed");
        self.root().run(&format!(
            "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {},
             SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1;
             START REPLICA; DO WAIT_FOR_EXECUTED_GTID_SET('{executed}'); STOP REPLICA",
            primary.port
        ));
    }

    pub fn root(&self) -> Client {
        Client::connect(self.port, None).expect("MySQL answers")
    }
}

/// A connection as root.
pub struct Client(Option<Conn>);

impl Client {
    pub fn connect(port: u16, database: Option<&str>) -> mysql_async::Result<Self> {
        let options = OptsBuilder::default()
            .ip_or_hostname("127.0.0.1")
            .tcp_port(port)
            .user(Some("root"))
            .db_name(database)
            .prefer_socket(false)
            .max_allowed_packet(Some(1 << 30))
            .init(vec!["SET NAMES utf8mb4, cte_max_recursion_depth = 100000000"]);
        block_on(Conn::new(options)).map(|conn| Self(Some(conn)))
    }

    pub fn conn(&mut self) -> &mut Conn {
        self.0.as_mut().expect("it is open until dropped")
    }

    /// Runs one or more statements.
    pub fn try_run(&mut self, sql: &str) -> mysql_async::Result<()> {
        block_on(async {
            let mut results = self.conn().query_iter(sql).await?;
            while results.next().await?.is_some() || !results.is_empty() {}
            // The driver keeps a later statement's error for the read after the last.
            results.next().await.map(drop)
        })
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        if let Err(error) = self.try_run(sql) {
            panic!("{error}\nin: {}", sql.chars().take(2000).collect::<String>());
        }
    }

    #[track_caller]
    pub fn rows<T: mysql_async::prelude::FromRow + Send + 'static>(&mut self, sql: &str) -> Vec<T> {
        match block_on(self.conn().query(sql)) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql}"),
        }
    }

    #[track_caller]
    pub fn value<T: FromValue + Send + 'static>(&mut self, sql: &str) -> T {
        self.rows::<mysql_async::Row>(sql).remove(0).take(0).expect("there is a column")
    }

    /// Inserts the rows that `select` makes of `n`, for each `n` in `numbers`.
    pub fn fill(&mut self, table: &str, numbers: std::ops::Range<u64>, select: &str) {
        const ROWS_IN_TRANSACTION: u64 = 250_000;
        for first in numbers.clone().step_by(ROWS_IN_TRANSACTION as usize) {
            let last = (first + ROWS_IN_TRANSACTION).min(numbers.end) - 1;
            self.run(&format!(
                "INSERT INTO {table} WITH RECURSIVE numbers (n) AS (SELECT CAST({first} AS SIGNED) \
                 UNION ALL SELECT n + 1 FROM numbers WHERE n < {last}) SELECT {select} FROM numbers"
            ));
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // The driver closes a connection only if it is dropped inside a runtime.
        block_on(async { drop(self.0.take()) });
    }
}
