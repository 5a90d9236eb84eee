//! Finds everything about the server that would stop a copy or make it wrong. Read-only.

use std::collections::BTreeMap;
use std::sync::Arc;

use mysql_async::Row;
use rowferry_model::error::{COPY_ALL_AFRESH, Findings};
use rowferry_model::schema::SourceTable;
use rowferry_model::{Error, ErrorKind, Result};

use super::barrier;
use super::gtid::GtidSet;
use super::position::{self, BinlogPosition, Place};
use super::server::{Server, one, quote, quote_table, unexpected_answer};

const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', \
    'binlog_format', 'binlog_row_image', 'binlog_row_metadata', 'binlog_row_value_options', \
    'gtid_mode', 'log_replica_updates', 'sync_binlog', 'binlog_expire_logs_seconds', \
    'binlog_transaction_compression')";

const REQUIRED: [(&str, &str); 4] = [
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
    ("binlog_row_value_options", ""),
];

const CASCADES: &str = "SELECT table_name, constraint_name \
    FROM information_schema.referential_constraints WHERE constraint_schema = ? \
    AND (update_rule IN ('CASCADE', 'SET NULL') OR delete_rule IN ('CASCADE', 'SET NULL'))";

const OTHER_ENGINES: &str = "SELECT table_name, engine FROM information_schema.tables \
    WHERE table_schema = ? AND engine <> 'InnoDB'";

struct Check<'a> {
    server: &'a Server,
    variables: BTreeMap<String, String>,
    findings: Findings,
}

pub(super) async fn check(
    server: &Server,
    tables: &[Arc<SourceTable>],
    checkpoint: Option<&BinlogPosition>,
) -> Result<Findings> {
    let variables = server.query(VARIABLES, ()).await?.into_iter().collect();
    let mut check = Check { server, variables, findings: Findings::default() };
    check.settings();
    let sees_status = check.replication().await?;
    let uses_gtids = checkpoint
        .map_or(check.variable("gtid_mode") == "ON", |at| matches!(at.place, Place::Gtids(_)));
    if !uses_gtids {
        check.granted(barrier::check_sight(server).await, "SELECT ON performance_schema.*")?;
    }
    if let Some(checkpoint) = checkpoint.filter(|_| sees_status) {
        let broken = check.break_in_history(checkpoint).await?;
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

    fn settings(&mut self) {
        if self.variable("log_bin") != "ON" {
            self.refuse("the source keeps no binlog".into(), "restart MySQL with log_bin set");
        }
        for (name, wanted) in REQUIRED {
            // A server that has dropped one of these variables has only the behaviour we want.
            if let Some(found) = self.variables.get(name).filter(|found| *found != wanted) {
                let cause = format!("the source has {name} = {found}");
                self.refuse(cause, format!("SET PERSIST {name} = '{wanted}';"));
            }
        }
        if self.variable("sync_binlog") != "1" {
            self.findings.warnings.push(
                "sync_binlog is not 1, so a crash of the source's machine can undo changes that \
                 the target already has: SET PERSIST sync_binlog = 1;"
                    .into(),
            );
        }
        if self.variable("binlog_transaction_compression") == "ON" {
            let warning = "binlog_transaction_compression is ON, and rowferry holds each \
                compressed transaction in memory whole";
            self.findings.warnings.push(warning.into());
        }
        if let Ok(seconds @ 1..86_400) = self.variable("binlog_expire_logs_seconds").parse::<u64>()
        {
            self.findings.warnings.push(format!(
                "the source keeps its binlog for {seconds} s, so a longer stop needs a new copy: \
                 raise binlog_expire_logs_seconds"
            ));
        }
    }

    /// Returns whether the binlog's status can be read.
    async fn replication(&mut self) -> Result<bool> {
        let server = self.server;
        self.granted(server.query::<Row>("SHOW REPLICAS", ()).await, "REPLICATION SLAVE ON *.*")?;
        let status = self.granted(position::status(server).await, "REPLICATION CLIENT ON *.*")?;
        let Some(status) = status.and_then(|rows| rows.into_iter().next()) else {
            return Ok(false);
        };
        let [only, ignored] = [2, 3].map(|at| {
            status.get_opt::<String, _>(at).and_then(|list| list.ok()).unwrap_or_default()
        });
        let lists_ours = |list: &str| list.split(',').any(|name| name == server.database);
        if lists_ours(&ignored) || !(only.is_empty() || lists_ours(&only)) {
            let cause = format!("the source leaves {} out of its binlog", server.database);
            self.refuse(cause, "restart MySQL without binlog-do-db and binlog-ignore-db");
        } else if !(only.is_empty() && ignored.is_empty()) {
            self.findings.warnings.push(
                "with binlog-do-db or binlog-ignore-db, DDL sent from another default database \
                 is not logged, and rowferry cannot see it"
                    .into(),
            );
        }
        if self.variable("log_replica_updates") == "OFF"
            && !server.query::<Row>("SHOW REPLICA STATUS", ()).await?.is_empty()
        {
            let cause = "the source is a replica that does not log what it applies";
            self.refuse(cause.into(), "restart MySQL with log_replica_updates=ON");
        }
        Ok(true)
    }

    /// Why the log cannot be read on from `checkpoint`, if it cannot.
    async fn break_in_history(&self, checkpoint: &BinlogPosition) -> Result<Option<String>> {
        let server = self.server;
        if let Some(uuid) = checkpoint.server.as_ref().filter(|uuid| **uuid != server.uuid) {
            let found = &server.uuid;
            return Ok(Some(format!("the source is another server: {found}, not {uuid}")));
        }
        let ours = match &checkpoint.place {
            Place::Gtids(ours) => ours,
            Place::File(file) => {
                let name = &file.name;
                let files = position::files(server).await?;
                return Ok(match files.iter().find(|(found, _)| found == name) {
                    None => Some(format!("the binlog {name} was purged before we had read it")),
                    Some((_, size)) => (*size < file.offset)
                        .then(|| format!("the binlog {name} is shorter than when we read it")),
                });
            }
        };
        if self.variable("gtid_mode") != "ON" {
            return Ok(Some("the state holds a GTID position, but gtid_mode is not ON".into()));
        }
        // A logged transaction is owned until its commit ends, and executed from then on.
        let owned: String = one(server.query("SELECT @@global.gtid_owned", ()).await?)?;
        let sql = "SELECT @@global.gtid_executed, @@global.gtid_purged";
        let (executed, purged): (String, String) = one(server.query(sql, ()).await?)?;
        let parse = |set: &str| GtidSet::parse(set).ok_or_else(unexpected_answer);
        let logged = parse(&format!("{executed},{}", without_owners(&owned)))?;
        Ok(if !logged.covers(ours) {
            Some(format!(
                "the source is another server, or was restored or reset: it lacks transactions \
                 that the target has (we are at {ours}, and it is at {logged})"
            ))
        } else if !ours.covers(&parse(&purged)?) {
            Some(format!(
                "the binlog was purged before we had read it \
                 (we are at {ours}, and {purged} is gone)"
            ))
        } else {
            None
        })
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
        for (name, constraint) in server.query::<(String, String)>(CASCADES, database).await? {
            let Some(table) = by_name.get(&name) else { continue };
            self.refuse(
                format!(
                    "table {table}: its foreign key {constraint} cascades, and MySQL does not \
                     log the rows that a cascade changes"
                ),
                format!("make it ON DELETE RESTRICT ON UPDATE RESTRICT, or add {name:?} to `skip`"),
            );
        }
        for (name, engine) in server.query::<(String, String)>(OTHER_ENGINES, database).await? {
            let Some(table) = by_name.get(&name) else { continue };
            self.refuse(
                format!("table {table}: it uses {engine}, which cannot be read without a lock"),
                format!("ALTER TABLE {} ENGINE = InnoDB; or add it to `skip`", quote_table(table)),
            );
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

/// `uuid:5#12:6#13` names the thread that owns each transaction.
fn without_owners(owned: &str) -> String {
    let mut pieces = owned.split('#');
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_digit()));
    std::iter::once(first).chain(rest).collect()
}
