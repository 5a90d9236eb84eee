//! A real source server: MySQL, MariaDB or PostgreSQL.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use crate::client::Client;
use crate::process::{Server, free_port, scratch_folder};
use crate::rig::PASSWORD;
use crate::{installed, until};

use self::Dialect::*;

pub const WITHOUT_GTIDS: &[&str] = &["--gtid-mode=OFF"];

/// The superuser is trusted, one role shows a certificate, and every other gives its password.
const POSTGRES_LOGINS: &str = "host all postgres 127.0.0.1/32 trust
host replication postgres 127.0.0.1/32 trust
hostssl all tls_certified 127.0.0.1/32 cert
host all all 127.0.0.1/32 md5
";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Mysql,
    Mariadb,
    Postgres,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Mysql, Mariadb, Postgres];

    /// Also its URL scheme.
    pub fn name(self) -> &'static str {
        ["mysql", "mariadb", "postgres"][self as usize]
    }

    /// One of the server's own programs.
    pub fn program(self, name: &str) -> PathBuf {
        match self {
            Mysql => installed("ROWFERRY_MYSQL_HOME").join("bin").join(name),
            Mariadb => {
                Path::new(if name == "mariadbd" { "/usr/sbin" } else { "/usr/bin" }).join(name)
            }
            Postgres => installed("ROWFERRY_POSTGRES_HOME").join("bin").join(name),
        }
    }

    /// MariaDB takes MySQL's SQL.
    pub fn pick<T>(self, mysql: T, postgres: T) -> T {
        if self == Postgres { postgres } else { mysql }
    }
}

impl FromStr for Dialect {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_named = |dialect: &Self| dialect.name().eq_ignore_ascii_case(name);
        Self::ALL.into_iter().find(is_named).ok_or("the source is mysql, mariadb or postgres")
    }
}

pub struct Database {
    pub dialect: Dialect,
    pub server: Server,
    pub port: u16,
}

impl Database {
    /// One server for all tests that leave its settings alone.
    pub fn shared(dialect: Dialect) -> Arc<Self> {
        static SHARED: [OnceLock<Arc<Database>>; 3] = [const { OnceLock::new() }; 3];
        SHARED[dialect as usize].get_or_init(|| Arc::new(Self::start(dialect, &[]))).clone()
    }

    /// A later flag overrides an earlier one, so `flags` can undo the defaults.
    pub fn start(dialect: Dialect, flags: &[&str]) -> Self {
        Self::start_on(dialect, free_port(), flags)
    }

    pub fn start_on(dialect: Dialect, port: u16, flags: &[&str]) -> Self {
        let folder = scratch_folder(dialect.name());
        let mut command = match dialect {
            Postgres => install_postgres(folder.path()),
            _ => install_mysql(dialect, folder.path()),
        };
        command.push(format!("--port={port}"));
        command.extend(flags.iter().map(|&flag| flag.to_owned()));
        let database = Self { dialect, server: Server::start(folder, command), port };
        database.await_ready();
        database
    }

    pub fn await_ready(&self) {
        self.server.await_ready(|| Client::connect(self.dialect, self.port, None).ok());
    }

    /// Stops it as its service would, with clients still connected.
    pub fn shut_down(&mut self) {
        self.server.stop(self.dialect.pick("TERM", "INT"));
    }

    pub fn restart(&mut self) {
        self.shut_down();
        self.server.resume();
        self.await_ready();
    }

    /// Stops it with no chance to write anything.
    pub fn crash(&mut self) {
        // PostgreSQL's other processes would outlive a killed first one.
        self.server.stop(self.dialect.pick("KILL", "QUIT"));
    }

    pub fn root(&self) -> Client {
        Client::connect(self.dialect, self.port, None).expect("the source answers")
    }

    /// Creates a database, and an account of that name with just the grants that the manual lists.
    pub fn create(&self, name: &str) {
        let mut root = self.root();
        if self.dialect == Postgres {
            root.run(&format!(
                "CREATE ROLE {name}_app; CREATE ROLE {name} LOGIN REPLICATION PASSWORD '{PASSWORD}' IN ROLE {name}_app"
            ));
            return root.run(&format!("CREATE DATABASE {name} OWNER {name}_app"));
        }
        root.run(&format!(
            "CREATE DATABASE {name};
             CREATE USER {name} IDENTIFIED BY '{PASSWORD}';
             GRANT SELECT ON {name}.* TO {name};
             GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {name}"
        ));
        if self.dialect == Mysql && root.value::<String>("SELECT @@gtid_mode") != "ON" {
            root.run(&format!("GRANT SELECT ON performance_schema.* TO {name}"));
        }
    }

    /// Applies all that a MySQL or MariaDB `primary` has committed so far, and then stops replicating.
    pub fn replicate(&self, primary: &Database) {
        let (port, mut root) = (primary.port, self.root());
        if self.dialect == Mariadb {
            let logged: String = primary.root().value("SELECT @@gtid_binlog_pos");
            root.run(&format!(
                "SET GLOBAL server_id = 2; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port},
                 MASTER_USER = 'root', MASTER_USE_GTID = slave_pos; START SLAVE"
            ));
            until("the replica", || root.value::<String>("SELECT @@gtid_slave_pos") == logged);
            return root.run("STOP SLAVE");
        }
        let executed: String = primary.root().value("SELECT @@global.gtid_executed");
        root.run(&format!(
            "SET GLOBAL server_id = 2; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port},
             SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1;
             START REPLICA; DO WAIT_FOR_EXECUTED_GTID_SET('{executed}'); STOP REPLICA"
        ));
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn run_to_end(command: &[String]) {
    let done =
        Command::new(&command[0]).args(&command[1..]).current_dir("/").output().expect("it starts");
    assert!(done.status.success(), "{command:?}: {}", String::from_utf8_lossy(&done.stderr));
}

/// Kept beside the server, since making one takes seconds and the tests want dozens.
fn empty_mysql_data() -> &'static Path {
    static KEPT: OnceLock<PathBuf> = OnceLock::new();
    KEPT.get_or_init(|| {
        let home = installed("ROWFERRY_MYSQL_HOME");
        let kept = home.join("empty-data");
        if !kept.exists() {
            let fresh = tempfile::tempdir_in(&home).expect("the tools are ours");
            let mut command = vec![Mysql.program("mysqld").display().to_string()];
            command.extend(words("--no-defaults --initialize-insecure"));
            command.push(format!("--datadir={}", fresh.path().display()));
            command.extend(is_root().then(|| "--user=root".into()));
            run_to_end(&command);
            // Each server then makes its own UUID.
            std::fs::remove_file(fresh.path().join("auto.cnf")).expect("it was made");
            // Another process may have been first.
            let _ = std::fs::rename(fresh.path(), &kept);
        }
        kept
    })
}

/// Creates the data directory, and gives the command that serves it.
fn install_mysql(dialect: Dialect, folder: &Path) -> Vec<String> {
    let (folder, is_mysql) = (folder.display(), dialect == Mysql);
    let command = |program: &str, flags: &str| {
        let mut command =
            vec![dialect.program(program).display().to_string(), "--no-defaults".into()];
        command.extend([format!("--datadir={folder}/data"), format!("--tmpdir={folder}")]);
        command.extend(is_root().then(|| "--user=root".into()));
        [command, words(flags)].concat()
    };
    let mut serve = if is_mysql {
        run_to_end(&[
            "cp".into(),
            "-r".into(),
            empty_mysql_data().display().to_string(),
            format!("{folder}/data"),
        ]);
        command("mysqld", "--mysqlx=OFF --gtid-mode=ON --enforce-gtid-consistency=ON")
    } else {
        run_to_end(&command(
            "mariadb-install-db",
            "--auth-root-authentication-method=normal --skip-test-db",
        ));
        command(
            "mariadbd",
            "--binlog-format=ROW --character-set-server=utf8mb4 --log-slave-updates --max-allowed-packet=64M",
        )
    };
    serve.push(format!("--socket={folder}/socket"));
    [serve, words("--bind-address=127.0.0.1 --server-id=1 --log-bin=binlog --binlog-row-metadata=FULL --max-connections=500")].concat()
}

fn install_postgres(folder: &Path) -> Vec<String> {
    // PostgreSQL refuses to run as root.
    let as_nobody =
        words(if is_root() { "setpriv --reuid=nobody --regid=nogroup --clear-groups" } else { "" });
    give_to_postgres(folder);
    let command = |program: &str, flags: &str| {
        let data = format!("-D{}/data", folder.display());
        [
            as_nobody.clone(),
            vec![Postgres.program(program).display().to_string(), data],
            words(flags),
        ]
        .concat()
    };
    run_to_end(&command("initdb", "--no-sync --username=postgres --encoding=UTF8 --locale=C"));
    std::fs::write(folder.join("data/pg_hba.conf"), POSTGRES_LOGINS).expect("the folder is ours");
    // Not as a flag, so that ALTER SYSTEM can override it.
    std::fs::write(folder.join("data/postgresql.auto.conf"), "wal_level = logical\n")
        .expect("the folder is ours");
    command(
        "postgres",
        "--listen_addresses=127.0.0.1 --unix_socket_directories= --max_connections=300 \
         --max_replication_slots=200 --max_wal_senders=50 --max_prepared_transactions=10",
    )
}

/// Lets the server own a folder and all that is in it.
pub fn give_to_postgres(folder: &Path) {
    if is_root() {
        run_to_end(
            &[words("chown -R nobody:nogroup"), vec![folder.display().to_string()]].concat(),
        );
    }
}
