//! How far back this server's binlog reaches, and whether it goes on from a checkpoint. Read-only.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use rowferry_model::Result;
use rowferry_model::log::Retention;

use super::conn::one;
use super::domains::Domains;
use super::gtid::GtidSet;
use super::log::file_begun;
use super::position::{self, BinlogPosition, FilePlace, Place};
use super::server::{Flavor, Server};
use crate::net::unexpected_answer;

/// The server purges by age, whether or not we have read that far.
pub(super) async fn retention(server: &Server) -> Result<Retention> {
    let sql = "SHOW GLOBAL VARIABLES WHERE variable_name IN \
        ('binlog_expire_logs_seconds', 'expire_logs_days', 'binlog_expire_logs_auto_purge')";
    let variables: BTreeMap<String, String> = server.query(sql, ()).await?.into_iter().collect();
    let number = |name| variables.get(name)?.parse::<u64>().ok().filter(|&number| number > 0);
    let seconds = number("binlog_expire_logs_seconds")
        .or_else(|| Some(number("expire_logs_days")? * 86_400))
        .filter(|_| {
            variables.get("binlog_expire_logs_auto_purge").is_none_or(|purge| purge == "ON")
        });
    Ok(Retention {
        retained_bytes: position::files(server).await?.iter().map(|file| file.offset).sum(),
        headroom_bytes: None,
        longest: seconds.map(Duration::from_secs),
    })
}

/// Why the log cannot be read on from `checkpoint`, if it cannot.
pub(super) async fn find_break(
    server: &Server,
    checkpoint: &BinlogPosition,
) -> Result<Option<String>> {
    let other_id = checkpoint.server.as_ref().filter(|id| **id != server.id);
    match (&checkpoint.place, other_id, server.flavor) {
        (Place::Domains(ours), _, Flavor::Mariadb)
            if other_id.is_none() || *ours != Domains::default() =>
        {
            in_domains(server, ours, checkpoint.witness.as_ref().filter(|_| other_id.is_none()))
                .await
        }
        (Place::Gtids(ours), None, Flavor::Mysql) => in_gtids(server, ours).await,
        (Place::File(file), None, Flavor::Mysql) => in_files(server, file).await,
        _ => Ok(Some(format!("the source is another server: {}", server.id))),
    }
}

async fn in_files(server: &Server, ours: &FilePlace) -> Result<Option<String>> {
    let name = &ours.name;
    Ok(match position::files(server).await?.iter().find(|file| file.name == *name) {
        None => Some(format!("the binlog {name} was purged before we had read it")),
        Some(end) => (end.offset < ours.offset)
            .then(|| format!("the binlog {name} is shorter than when we read it")),
    })
}

async fn in_gtids(server: &Server, ours: &GtidSet) -> Result<Option<String>> {
    // A logged transaction is owned until its commit ends, and executed from then on.
    let (mode, owned): (String, String) =
        one(server.query("SELECT @@global.gtid_mode, @@global.gtid_owned", ()).await?)?;
    if mode != "ON" {
        return Ok(Some("the state holds a GTID position, but gtid_mode is not ON".into()));
    }
    let sql = "SELECT @@global.gtid_executed, @@global.gtid_purged";
    let (executed, purged): (String, String) = one(server.query(sql, ()).await?)?;
    let parse = |set: &str| GtidSet::parse(set).ok_or_else(unexpected_answer);
    let logged = parse(&format!("{executed},{}", without_owners(&owned)))?;
    Ok(if !logged.covers(ours) {
        Some(lacks(ours, logged))
    } else {
        (!ours.covers(&parse(&purged)?)).then(|| was_purged(ours, purged))
    })
}

/// A server with another id is taken for a replica, if its dump finds our very GTIDs.
async fn in_domains(
    server: &Server,
    ours: &Domains,
    witness: Option<&FilePlace>,
) -> Result<Option<String>> {
    let files = position::files(server).await?;
    let oldest = files.first().ok_or_else(unexpected_answer)?;
    if let Some(witness) = witness.filter(|witness| witness.sequence >= oldest.sequence) {
        let is_listed = files.iter().any(|file| file.name == witness.name);
        if !is_listed || file_begun(server, witness).await? != witness.begun {
            return Ok(Some(format!(
                "the source is another server, or its binlog was reset: {} is not the file that we read",
                witness.name
            )));
        }
    }
    let sql = "SELECT @@global.gtid_binlog_pos, BINLOG_GTID_POS(?, 4)";
    let (logged, purged): (String, Option<String>) =
        one(server.query(sql, (&*oldest.name,)).await?)?;
    let parse = |list: &str| Domains::parse(list).ok_or_else(unexpected_answer);
    let purged = purged.unwrap_or_default();
    Ok(if !parse(&logged)?.covers(ours) {
        Some(lacks(ours, logged))
    } else {
        (!ours.covers(&parse(&purged)?)).then(|| was_purged(ours, purged))
    })
}

fn lacks(ours: impl Display, logged: impl Display) -> String {
    format!(
        "the source is another server, or was restored or reset: it lacks transactions that the \
         target has (we are at {ours}, and it is at {logged})"
    )
}

fn was_purged(ours: impl Display, purged: String) -> String {
    format!("the binlog was purged before we had read it (we are at {ours}, and {purged} is gone)")
}

/// `uuid:5#12:6#13` names the thread that owns each transaction.
fn without_owners(owned: &str) -> String {
    let mut pieces = owned.split('#');
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_digit()));
    std::iter::once(first).chain(rest).collect()
}
