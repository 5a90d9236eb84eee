//! Waits until what the binlog holds is visible to readers.
//!
//! MySQL writes a transaction to the binlog before it commits it, and may hold it there for any
//! length of time, as it does for a silent synchronous replica. `gtid_executed` moves only after
//! the commit. Without GTIDs there is no such mark, so every transaction that could be in that gap
//! is waited out: the open ones whose connection is not idle.
//!
//! MariaDB's GTIDs move before the commit, but a snapshot knows its own place in the binlog.

use std::time::Duration;

use mysql_common::row::Row;
use rowferry_model::{Error, Result};

use super::conn::{Conn, one};
use super::gtid::GtidSet;
use super::position::{self, FilePlace, Place};
use super::server::Server;
use crate::net::unexpected_answer;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A prepared XA transaction belongs to no connection, so its commit shows only as a statement.
const BUSY_TRANSACTIONS: &str = "SELECT t.processlist_id, e.event_id \
    FROM performance_schema.events_transactions_current AS e \
    JOIN performance_schema.threads AS t USING (thread_id) \
    WHERE e.state = 'ACTIVE' AND e.access_mode = 'READ WRITE' \
    AND t.processlist_id IS NOT NULL AND NOT t.processlist_command <=> 'Sleep' \
    UNION ALL SELECT processlist_id, CRC32(processlist_info) FROM performance_schema.threads \
    WHERE processlist_id IS NOT NULL AND processlist_info REGEXP 'XA[[:space:]]+COMMIT'";

pub(super) async fn pass(
    server: &Server,
    checkpoint: &Place,
    waiting: &(dyn Fn(String) + Sync),
) -> Result<()> {
    match checkpoint {
        Place::Gtids(set) => wait_for_gtids(server, set, waiting).await,
        Place::File(_) => wait_out_transactions(server, waiting).await,
        Place::Domains(_) => wait_for_snapshot(server, waiting).await,
    }
}

async fn wait_for_snapshot(server: &Server, waiting: &(dyn Fn(String) + Sync)) -> Result<()> {
    let end = position::file_end(server).await?;
    let mut conn =
        server.open(&["SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"]).await?;
    loop {
        conn.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await?;
        let sql = "SHOW STATUS WHERE variable_name IN ('binlog_snapshot_file', 'binlog_snapshot_position')";
        let found: Vec<(String, String)> = conn.query(sql, ()).await?;
        conn.run("ROLLBACK").await?;
        let seen = match &found[..] {
            [(_, file), (_, offset)] => offset.parse().ok().and_then(|at| FilePlace::new(file, at)),
            _ => None,
        };
        let seen = seen.ok_or_else(unexpected_answer)?;
        if seen.covers(&end) {
            return Ok(());
        }
        waiting(format!("the transaction after {}:{}", seen.name, seen.offset));
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn wait_for_gtids(
    server: &Server,
    set: &GtidSet,
    waiting: &(dyn Fn(String) + Sync),
) -> Result<()> {
    let set = set.to_string();
    loop {
        let sql = "SELECT GTID_SUBTRACT(?, @@global.gtid_executed)";
        let missing: String = one(server.query(sql, (&set,)).await?)?;
        if missing.is_empty() {
            return Ok(());
        }
        waiting(format!("transaction {missing}"));
        server.query::<Row>("DO WAIT_FOR_EXECUTED_GTID_SET(?, 5)", (&missing,)).await?;
    }
}

async fn wait_out_transactions(server: &Server, waiting: &(dyn Fn(String) + Sync)) -> Result<()> {
    let mut conn = server.open(&[]).await?;
    let mut pending = others_proving_sight(&mut conn).await?;
    while let Some((connection, _)) = pending.first() {
        waiting(format!("the transaction of the source's connection {connection}"));
        tokio::time::sleep(POLL_INTERVAL).await;
        let busy = others_proving_sight(&mut conn).await?;
        pending.retain(|transaction| busy.contains(transaction));
    }
    Ok(())
}

/// Fails unless this barrier can work.
pub(super) async fn check_sight(server: &Server) -> Result<()> {
    let mut conn = server.open(&[]).await?;
    others_proving_sight(&mut conn).await?;
    let sql = "SELECT COUNT(*) FROM performance_schema.threads \
        WHERE type = 'FOREGROUND' AND instrumented = 'NO'";
    if one::<u64>(conn.query(sql, ()).await?)? > 0 { Err(blind()) } else { Ok(()) }
}

/// With instruments off the table is merely empty, so our own transaction must show in it.
async fn others_proving_sight(conn: &mut Conn) -> Result<Vec<(u64, u64)>> {
    conn.run("START TRANSACTION").await?;
    let mut busy: Vec<(u64, u64)> = conn.query(BUSY_TRANSACTIONS, ()).await?;
    conn.run("ROLLBACK").await?;
    let ours = busy.iter().position(|&(connection, _)| connection == u64::from(conn.id));
    busy.swap_remove(ours.ok_or_else(blind)?);
    Ok(busy)
}

fn blind() -> Error {
    Error::config("GTIDs are off, and performance_schema does not show every open transaction")
        .with_fix(
            "set gtid_mode=ON and enforce_gtid_consistency=ON; or performance_schema=ON, with \
             the `transaction` instrument and the events_transactions_current consumer enabled \
             for all accounts",
        )
}
