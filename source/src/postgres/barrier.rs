//! Waits until what the WAL holds is visible to readers.
//!
//! A commit is logged before it is visible, for as long as a synchronous standby takes to answer.
//! And a transaction that wrote a table before it was published never sends those rows. So before a
//! copy, every transaction of our database that has written anything is waited out.

use std::time::Duration;

use rowferry_model::Result;
use serde::Deserialize;

use super::server::Server;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A transaction holds the lock on its id until after it has become visible.
const WRITERS: &str = "SELECT transactionid::text AS id, pid FROM pg_locks \
    WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND granted \
    AND NOT EXISTS (SELECT FROM pg_stat_activity AS a WHERE a.pid = pg_locks.pid AND a.datname <> current_database()) \
    AND transactionid NOT IN (SELECT transaction FROM pg_prepared_xacts WHERE database <> current_database())";

#[derive(Deserialize)]
struct Writer {
    id: String,
    /// `None` if it is prepared.
    pid: Option<u32>,
}

pub(super) async fn pass(server: &Server, waiting: &(dyn Fn(String) + Sync)) -> Result<()> {
    let mut pending: Vec<Writer> = server.select(WRITERS, &[]).await?;
    while let Some(Writer { id, pid }) = pending.first() {
        waiting(match pid {
            Some(pid) => format!("transaction {id} of the source's process {pid}"),
            None => format!("the prepared transaction {id}"),
        });
        tokio::time::sleep(POLL_INTERVAL).await;
        let mut open: Vec<Writer> = server.select(WRITERS, &[]).await?;
        open.retain(|writer| pending.iter().any(|earlier| earlier.id == writer.id));
        pending = open;
    }
    Ok(())
}

/// Returns once new reads see these committed transactions.
pub(super) async fn wait_until_visible(server: &Server, transactions: &[u32]) -> Result<()> {
    const SNAPSHOT: &str = "SELECT json_build_array(pg_snapshot_xmax(s)::text::int8, \
        ARRAY(SELECT pg_snapshot_xip(s)::text::int8)) FROM pg_current_snapshot() AS s";
    let mut pause = Duration::from_millis(1);
    loop {
        let (first_unseen, running): (u64, Vec<u64>) = server.value(SNAPSHOT, &[]).await?;
        // The log gives only the low half of an id, which wraps around.
        let is_visible = |&id: &u32| {
            (id.wrapping_sub(first_unseen as u32) as i32) < 0
                && running.iter().all(|&other| other as u32 != id)
        };
        let Some(unseen) = transactions.iter().find(|id| !is_visible(id)) else { return Ok(()) };
        if pause == POLL_INTERVAL {
            server.reader_waits(format!("transaction {unseen} to become visible"));
        }
        tokio::time::sleep(pause).await;
        pause = POLL_INTERVAL.min(pause * 2);
    }
}
