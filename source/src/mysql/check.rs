//! Finds everything about the server that would stop a copy or make it wrong. Read-only.

use std::collections::BTreeMap;
use std::sync::Arc;

use mysql_common::row::Row;
use rowferry_model::error::{COPY_ALL_AFRESH, Findings};
use rowferry_model::schema::SourceTable;
use rowferry_model::{Error, ErrorKind, Result};

use super::position::{self, BinlogPosition, Place};
use super::server::{Flavor, Server, quote, quote_table};
use super::{barrier, history, log};

const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', \
    'binlog_format', 'binlog_row_image', 'binlog_row_metadata', 'gtid_mode', \
    'log_replica_updates', 'log_slave_updates', 'sync_binlog', 'binlog_expire_logs_seconds', \
    'wsrep_on', 'gtid_slave_pos')";

const REQUIRED: [(&str, &str); 3] =
    [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_metadata", "FULL")];

const UNUSUAL_TABLES: &str = "SELECT table_name, engine, table_type = 'SYSTEM VERSIONED' \
    FROM information_schema.tables \
    WHERE table_schema = ? AND (engine <> 'InnoDB' OR table_type = 'SYSTEM VERSIONED')";

struct Check<'a> {
    server: &'a Server,
    variables: BTreeMap<String, String>,
    /// The databases of `binlog-do-db` and of `binlog-ignore-db`, with commas between.
    filters: [String; 2],
    findings: Findings,
}

pub(super) async fn check(
    server: &Server,
    tables: &[Arc<SourceTable>],
    checkpoint: Option<&BinlogPosition>,
) -> Result<Findings> {
    let variables = server.query(VARIABLES, ()).await?.into_iter().collect();
    let mut check =
        Check { server, variables, filters: Default::default(), findings: Findings::default() };
    check.settings();
    let sees_status = check.replication().await?;
    let uses_gtids = checkpoint
        .map_or(check.variable("gtid_mode") == "ON", |at| matches!(at.place, Place::Gtids(_)));
    if server.flavor == Flavor::Mysql && !uses_gtids {
        check.granted(barrier::check_sight(server).await, "SELECT ON performance_schema.*")?;
    }
    if let Some(checkpoint) = checkpoint.filter(|_| sees_status) {
        let broken = history::find_break(server, checkpoint).await?;
        let problem = broken.map(|cause| Error::halt(cause).with_fix(COPY_ALL_AFRESH));
        check.findings.problems.extend(problem);
    }
    check.tables(tables).await?;
    Ok(check.findings)
}

impl Check<'_> {
    fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    fn refuse(&mut self, cause: String, fix: impl Into<String>) {
        self.findings.problems.push(Error::config(cause).with_fix(fix));
    }

    /// Turns a refusal by the server into a problem that names the missing grant.
    fn granted<T>(&mut self, outcome: Result<T>, grant: &str) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind == ErrorKind::Config => {
                let fix = error.fix.unwrap_or(format!("GRANT {grant} TO {};", self.server.account));
                self.refuse(error.cause, fix);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn set_for_good(&self, name: &str, value: &str) -> String {
        match self.server.flavor {
            Flavor::Mysql => format!("SET PERSIST {name} = {value};"),
            Flavor::Mariadb => format!("/* and in its option file */ SET GLOBAL {name} = {value};"),
        }
    }

    fn is_left_out(&self, database: &str) -> bool {
        let ([only, ignored], lists) =
            (&self.filters, |list: &str| list.split(',').any(|name| name == database));
        lists(ignored) || !(only.is_empty() || lists(only))
    }

    fn settings(&mut self) {
        if self.variable("log_bin") != "ON" {
            self.refuse("the source keeps no binlog".into(), "restart the server with log_bin set");
        }
        for (name, wanted) in REQUIRED {
            // A server that has dropped one of these variables has only the behaviour we want.
            if let Some(found) = self.variables.get(name).filter(|found| *found != wanted) {
                let cause = format!("the source has {name} = {found}");
                self.refuse(cause, self.set_for_good(name, &format!("'{wanted}'")));
            }
        }
        if self.variable("sync_binlog") != "1" {
            self.findings.warnings.push(format!(
                "sync_binlog is not 1, so a crash of the source's machine can undo changes that \
                 the target already has: {}",
                self.set_for_good("sync_binlog", "1")
            ));
        }
        if let Ok(seconds @ 1..86_400) = self.variable("binlog_expire_logs_seconds").parse::<u64>()
        {
            self.findings.warnings.push(format!(
                "the source keeps its binlog for {seconds} s, so a longer stop needs a new copy: \
                 raise binlog_expire_logs_seconds"
            ));
        }
    }

    /// Returns whether the binlog and its status can be read.
    async fn replication(&mut self) -> Result<bool> {
        let server = self.server;
        let may_dump = self.granted(log::check_grant(server).await, "REPLICATION SLAVE ON *.*")?;
        let status = self.granted(position::status(server).await, "REPLICATION CLIENT ON *.*")?;
        let Some(status) = status.and_then(|rows| rows.into_iter().next()) else {
            return Ok(false);
        };
        self.filters = [2, 3].map(|at| {
            status.get_opt::<String, _>(at).and_then(|list| list.ok()).unwrap_or_default()
        });
        if self.is_left_out(&server.database) {
            let cause = format!("the source leaves {} out of its binlog", server.database);
            self.refuse(cause, "restart the server without binlog-do-db and binlog-ignore-db");
        } else if self.filters.iter().any(|list| !list.is_empty()) {
            self.findings.warnings.push(
                "with binlog-do-db or binlog-ignore-db, DDL sent from another default database \
                 is not logged, and rowferry cannot see it"
                    .into(),
            );
        }
        let relaying = server.flavor.pick("log_replica_updates", "log_slave_updates");
        if self.variable(relaying) == "OFF" && self.is_replica().await? {
            let cause = "the source is a replica that does not log what it applies";
            self.refuse(cause.into(), format!("restart the server with {relaying}=ON"));
        } else if !self.variable("gtid_slave_pos").is_empty() {
            self.findings.warnings.push(
        "the source is or was a replica: while it is one, it needs log_slave_updates=ON, and a gtid_domain_id of its own".into());
        }
        Ok(may_dump.is_some())
    }

    async fn is_replica(&self) -> Result<bool> {
        if self.variable("wsrep_on") == "ON" {
            return Ok(true);
        }
        // MariaDB wants a further grant for the replica's status.
        let sql = self.server.flavor.pick(
            "SHOW REPLICA STATUS",
            "SHOW GLOBAL STATUS WHERE variable_name = 'Slaves_running' AND value > 0",
        );
        Ok(!self.server.query::<Row>(sql, ()).await?.is_empty())
    }

    async fn tables(&mut self, tables: &[Arc<SourceTable>]) -> Result<()> {
        let server = self.server;
        let database = (&server.database,);
        let sql = "SELECT 1 FROM information_schema.schemata WHERE schema_name = ?";
        if server.query::<Row>(sql, database).await?.is_empty() {
            let (name, account) = (quote(&server.database), &server.account);
            let fix = format!("correct the URL, or GRANT SELECT ON {name}.* TO {account};");
            self.refuse(format!("the source shows no database {name}"), fix);
        }
        let by_name: BTreeMap<_, _> = tables.iter().map(|t| (&t.name.name, &t.name)).collect();
        let cascades =
            self.granted(log::unlogged_cascades(server, tables).await, "SELECT ON *.*")?;
        for parent in cascades.iter().flatten().map(|key| &key.parent) {
            if parent.schema != server.database && self.is_left_out(&parent.schema) {
                let cause = format!(
                    "changes to table {parent} cascade to ours, but the source leaves them out of its binlog"
                );
                self.refuse(cause, "restart the server without binlog-do-db and binlog-ignore-db");
            }
        }
        for row in server.query(UNUSUAL_TABLES, database).await? {
            let (name, engine, is_versioned): (String, String, bool) = row;
            let Some(table) = by_name.get(&name) else { continue };
            let (cause, change) = if is_versioned {
                (
                    "it is system-versioned, so its log mixes old rows with current ones".into(),
                    "DROP SYSTEM VERSIONING",
                )
            } else {
                (
                    format!("it uses {engine}, which cannot be read without a lock"),
                    "ENGINE = InnoDB",
                )
            };
            let fix = format!("ALTER TABLE {} {change}; or add it to `skip`", quote_table(table));
            self.refuse(format!("table {table}: {cause}"), fix);
        }
        for table in tables.iter().filter(|table| !table.columns.is_empty()) {
            let columns: Vec<_> = table.columns.iter().map(|column| quote(&column.name)).collect();
            let name = quote_table(&table.name);
            let sql = format!("SELECT {} FROM {name} LIMIT 0", columns.join(", "));
            self.granted(server.query::<Row>(&sql, ()).await, &format!("SELECT ON {name}"))?;
        }
        Ok(())
    }
}
