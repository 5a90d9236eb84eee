//! Finds everything that would stop a copy, make it wrong, or harm the application. Read-only.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rowferry_model::error::Findings;
use rowferry_model::log::History;
use rowferry_model::schema::SourceTable;
use rowferry_model::{Error, ErrorKind, Result};
use serde::Deserialize;

use super::catalog::{Catalog, Part, Table};
use super::publication::{self, is_streamed};
use super::server::{APPLICATION_NAME, Server, quote, quote_table};
use super::slot;
use crate::net::unexpected_answer;

const SETTINGS: &str = "SELECT pg_is_in_recovery() AS is_standby, \
    current_setting('wal_level') AS wal_level, \
    current_setting('max_wal_senders')::int AS max_wal_senders, \
    current_setting('max_replication_slots')::int AS max_slots, \
    (SELECT count(*) FROM pg_replication_slots) AS slots, \
    current_setting('max_slot_wal_keep_size') <> '-1' AS is_wal_capped, \
    current_setting('fsync')::bool AS is_synced, \
    current_setting('synchronous_standby_names') AS synchronous_standbys, \
    has_database_privilege(current_database(), 'CREATE') AS may_create";

#[derive(Deserialize)]
struct Settings {
    is_standby: bool,
    wal_level: String,
    max_wal_senders: u32,
    max_slots: u32,
    slots: u32,
    is_wal_capped: bool,
    is_synced: bool,
    synchronous_standbys: String,
    may_create: bool,
}

pub(super) async fn check(
    server: &Server,
    tables: &[Arc<SourceTable>],
    history: History<'_>,
) -> Result<Findings> {
    let settings: Settings =
        server.select(SETTINGS, &[]).await?.pop().ok_or_else(unexpected_answer)?;
    let mut findings = Findings { problems: Vec::new(), warnings: settings.warnings() };
    if settings.is_standby {
        // For a running pipeline, that is a failover under way.
        if history.position().is_some() {
            return Err(Error::retry("the source is a standby"));
        }
        findings
            .problems
            .push(Error::config("the source is a standby").with_fix("use the primary"));
        return Ok(findings);
    }
    let (catalog, slot) = (server.catalog(), slot::find(server).await?);
    let problems = &mut findings.problems;
    problems.extend(settings.problems(slot.is_some()));
    problems.extend(settings.makes_us_synchronous(history));
    if settings.max_wal_senders > 0 {
        problems.extend(replication_problem(server).await?);
    }
    problems.extend(slot::problem(server, slot.as_ref(), history).await?);
    for wanted in tables {
        let found = table_problems(server, &catalog, catalog.table(&wanted.name)?, wanted);
        problems.extend(
            found.into_iter().map(|problem| problem.at(format_args!("table {}", wanted.name))),
        );
    }
    problems.extend(publication::problems(server, &catalog, tables, settings.may_create));
    Ok(findings)
}

impl Settings {
    fn warnings(&self) -> Vec<String> {
        let uncapped = "nothing caps the WAL that our slot may hold, so a long stop of rowferry can \
            fill the source's disk: ALTER SYSTEM SET max_slot_wal_keep_size = '100GB'; with a size that it can spare";
        let unsynced = "fsync is off, so a crash of the source's machine can undo changes that the target already has";
        let warnings = [(!self.is_wal_capped, uncapped), (!self.is_synced, unsynced)];
        warnings
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, text)| text.to_owned())
            .collect()
    }

    fn problems(&self, has_slot: bool) -> Vec<Error> {
        let slots = (self.max_slots + 10).to_string();
        let needs = [
            (
                self.wal_level != "logical",
                format!("the source has wal_level = {}", self.wal_level),
                "wal_level",
                "logical",
            ),
            (
                self.max_wal_senders == 0,
                "the source allows no WAL senders".into(),
                "max_wal_senders",
                "10",
            ),
            (
                !has_slot && self.slots >= self.max_slots,
                "the source has no free replication slot".into(),
                "max_replication_slots",
                &slots,
            ),
        ];
        let problem = |(_, cause, name, value): (bool, String, &str, &str)| {
            Error::config(cause)
                .with_fix(format!("/* and restart */ ALTER SYSTEM SET {name} = {value};"))
        };
        needs.into_iter().filter(|need| need.0).map(problem).collect()
    }

    fn makes_us_synchronous(&self, history: History<'_>) -> Option<Error> {
        let mut names = self.synchronous_standbys.split([' ', '\t', ',', '(', ')', '"']);
        let name =
            names.find(|name| *name == "*" || name.eq_ignore_ascii_case(APPLICATION_NAME))?;
        let kind =
            if matches!(history, History::New) { ErrorKind::Config } else { ErrorKind::Halt };
        let cause = format!(
            "synchronous_standby_names holds {name}, so the application's commits would wait on rowferry"
        );
        Some(Error::new(kind, cause).with_fix("list the real standbys there by name"))
    }
}

async fn replication_problem(server: &Server) -> Result<Option<Error>> {
    if server.may_replicate.load(Relaxed) {
        return Ok(None);
    }
    match server.open_for_replication().await {
        Err(error) if error.kind == ErrorKind::Config => {
            let role = &server.facts.role;
            Ok(Some(error.with_fix(format!(
                "/* or, on RDS, GRANT rds_replication */ ALTER ROLE {role} REPLICATION;"
            ))))
        }
        outcome => outcome.map(|_| server.may_replicate.store(true, Relaxed)).map(|()| None),
    }
}

fn table_problems(
    server: &Server,
    catalog: &Catalog,
    table: &Table,
    wanted: &SourceTable,
) -> Vec<Error> {
    const BREAKS: &str =
        "so publishing it would make the application's own UPDATEs and DELETEs fail";
    let (name, role, mut problems) = (quote_table(&table.name), &server.facts.role, Vec::new());
    let mut refuse = |cause: &str, fix: String| problems.push(Error::config(cause).with_fix(fix));
    let or_skip = |fix: String| format!("{fix} or add {:?} to `skip`", table.name.to_string());
    if !table.may_use_schema {
        refuse(
            "we may not use its schema",
            format!("GRANT USAGE ON SCHEMA {} TO {role};", quote(&table.name.schema)),
        );
    }
    if wanted
        .columns
        .iter()
        .any(|column| table.column(&column.name).is_ok_and(|found| !found.may_select))
    {
        refuse("we may not read it", format!("GRANT SELECT ON {name} TO {role};"));
    }
    if table.hides_rows {
        refuse(
            "row-level security may hide some of its rows from us",
            format!("ALTER ROLE {role} BYPASSRLS;"),
        );
    }
    let primary_key = table.unique_keys.iter().find(|key| key.is_primary);
    if primary_key.is_some_and(|key| key.is_deferrable) && wanted.key.is_empty() {
        refuse(
            &format!("its primary key is deferrable, {BREAKS}"),
            or_skip("make the key NOT DEFERRABLE,".into()),
        );
    } else if table.is_partitioned() && primary_key.is_none_or(|key| key.is_deferrable) {
        let cause =
            format!("without a primary key its new partitions have no replica identity, {BREAKS}");
        refuse(&cause, or_skip(format!("ALTER TABLE {name} ADD PRIMARY KEY (...);")));
    }
    for part in table.leaves() {
        let it = if table.is_partitioned() {
            format!("its partition {}", part.name)
        } else {
            "it".into()
        };
        if part.kind == 'f' {
            refuse(
                &format!("{it} is a foreign table, whose changes are not logged"),
                or_skip("detach it,".into()),
            );
        } else if !part.is_logged {
            refuse(
                &format!("{it} is unlogged"),
                or_skip(format!("ALTER TABLE {} SET LOGGED;", part.name)),
            );
        } else if !part.has_full_identity && part.identity.is_empty() && !wanted.key.is_empty() {
            refuse(
                &format!("{it} has no replica identity, {BREAKS}"),
                wider_identity(server, catalog, table, part),
            );
        }
        let is_held_back = |column: &&_| !is_streamed(catalog, server.facts.version, column);
        let unstreamed = table
            .columns
            .iter()
            .filter(is_held_back)
            .find(|column| part.identifies_by(&column.name));
        if let Some(column) = unstreamed.filter(|_| server.facts.version >= 18_00_00) {
            let cause = format!(
                "the replica identity of {it} holds the unpublished generated column {}, {BREAKS}",
                column.name
            );
            let fix = "publish it with publish_generated_columns = stored, use a replica identity without it,";
            refuse(&cause, or_skip(fix.into()));
        }
    }
    problems
}

/// Fails unless an update or delete says which row of the target it is for.
pub(super) fn identity_covers(
    server: &Server,
    catalog: &Catalog,
    wanted: &SourceTable,
    key: &BTreeSet<String>,
) -> Result<()> {
    let table = catalog.table(&wanted.name)?;
    let is_via_root = catalog.publication.as_ref().is_some_and(|found| found.is_via_root);
    let senders =
        table.leaves().chain(Some(table.root()).filter(|root| is_via_root && root.kind == 'p'));
    // A part with no identity at all has its own problem.
    let lacks = |part: &&Part| {
        !part.identity.is_empty() && !key.iter().all(|name| part.identifies_by(name))
    };
    let fixes: Vec<_> =
        senders.filter(lacks).map(|part| wider_identity(server, catalog, table, part)).collect();
    let problem = if !fixes.is_empty() {
        let key = Vec::from_iter(key.iter().map(String::as_str)).join(", ");
        Error::config(format!("its replica identity does not cover the target's key ({key})"))
            .with_fix(fixes.join(" "))
    } else if let Some(column) = table
        .columns
        .iter()
        .find(|c| key.contains(&c.name) && !is_streamed(catalog, server.facts.version, c))
    {
        Error::config(format!(
            "the target's key holds the generated column {}, which is not in the log",
            column.name
        ))
        .with_fix("use a key without it, or a stored column on PostgreSQL 18 or later")
    } else {
        return Ok(());
    };
    Err(problem.at(format_args!("table {}", wanted.name)))
}

fn wider_identity(server: &Server, catalog: &Catalog, table: &Table, part: &Part) -> String {
    let version = server.facts.version;
    // From 18 on, a full identity fails every UPDATE if it holds a column that is not published.
    let is_full_safe = version < 18_00_00
        || table.columns.iter().all(|column| is_streamed(catalog, version, column));
    let identity =
        if is_full_safe { "FULL;" } else { "USING INDEX with a unique index on the target's key" };
    format!("ALTER TABLE {} REPLICA IDENTITY {identity}", part.name)
}

impl Part {
    fn identifies_by(&self, column: &str) -> bool {
        self.has_full_identity || self.identity.iter().any(|name| name == column)
    }
}
