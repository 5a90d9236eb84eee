//! The pipeline's replication slot.
//!
//! Only synced checkpoints are ever confirmed to it. So a slot that is ahead of the checkpoint is
//! not the one that the state was following, or the state is an older copy.

use std::time::Duration;

use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::log::{History, Retention};
use rowferry_model::{Error, Result};
use serde::Deserialize;

use super::position::{self, Lsn};
use super::server::{Server, literal};

const SLOT: &str = "SELECT database, plugin, active_pid, confirmed_flush_lsn - '0/0' AS confirmed, \
    coalesce(wal_status = 'lost', false) OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL AS is_lost, \
    coalesce(greatest(pg_current_wal_insert_lsn() - restart_lsn, 0), 0) AS retained_bytes, \
    safe_wal_size, (SELECT nullif(setting::int8, 0) FROM pg_settings \
        WHERE name = 'idle_replication_slot_timeout' AND active_pid IS NULL) AS idle_limit_seconds \
    FROM pg_replication_slots AS s WHERE slot_name = $1";

const DROP: &str = "SELECT pg_drop_replication_slot($1)";

#[derive(Deserialize)]
pub(super) struct Slot {
    database: Option<String>,
    plugin: Option<String>,
    active_pid: Option<u32>,
    /// `None` while it is being created.
    confirmed: Option<Lsn>,
    is_lost: bool,
    retained_bytes: u64,
    /// Below zero, the next checkpoint gives the slot up.
    safe_wal_size: Option<i64>,
    idle_limit_seconds: Option<u64>,
}

impl Slot {
    fn is_foreign(&self, server: &Server) -> bool {
        self.database.as_ref() != Some(&server.database)
            || self.plugin.as_deref() != Some("pgoutput")
    }

    pub(super) fn retention(&self) -> Retention {
        let headroom = if self.is_lost { Some(0) } else { self.safe_wal_size };
        Retention {
            retained_bytes: self.retained_bytes,
            headroom_bytes: headroom.map(|bytes| bytes.max(0) as u64),
            longest: self.idle_limit_seconds.map(Duration::from_secs),
        }
    }
}

pub(super) async fn find(server: &Server) -> Result<Option<Slot>> {
    Ok(server.select(SLOT, &[&server.slot]).await?.pop())
}

/// Why the slot, or its absence, does not serve `history`.
pub(super) async fn problem(
    server: &Server,
    slot: Option<&Slot>,
    history: History<'_>,
) -> Result<Option<Error>> {
    let name = &server.slot;
    let drop_it = format!("SELECT pg_drop_replication_slot({});", literal(name));
    if slot.is_some_and(|slot| slot.is_foreign(server) || matches!(history, History::New)) {
        let cause =
            format!("the source has a replication slot {name} that this state did not make");
        let fix =
            format!("give this pipeline another `name`; or, if nothing uses the slot, {drop_it}");
        return Ok(Some(Error::config(cause).with_fix(fix)));
    }
    let Some((checkpoint, timeline)) = history.position().map(Lsn::with_timeline).transpose()?
    else {
        return Ok(None);
    };
    let cause = match slot {
        None => format!("the replication slot {name} is gone"),
        Some(Slot { is_lost: true, .. }) => {
            format!(
                "the source gave up the replication slot {name}, and removed WAL that we had not read"
            )
        }
        Some(Slot { confirmed, .. })
            if confirmed.is_none_or(|confirmed| confirmed > checkpoint) =>
        {
            format!(
                "the replication slot {name} is ahead of our checkpoint {checkpoint}: it was made again \
             or read by another client, or the state is from a backup"
            )
        }
        _ if position::end(server).await? < checkpoint => {
            format!("the source was restored: its WAL ends before our checkpoint {checkpoint}")
        }
        _ if timeline != server.facts.timeline
            && position::fork_from(server, timeline).await? < Some(checkpoint) =>
        {
            format!(
                "the source was promoted or restored from before our checkpoint {checkpoint}, and lacks changes that the target has"
            )
        }
        _ => return Ok(None),
    };
    Ok(Some(Error::halt(cause).with_fix(COPY_ALL_AFRESH)))
}

/// Gives whether it made one. The checks have refused a missing or lost slot that any table needs.
pub(super) async fn provide(server: &Server) -> Result<bool> {
    let slot = find(server).await?;
    match &slot {
        Some(Slot { is_lost: false, confirmed: Some(_), .. }) => return Ok(false),
        Some(Slot { active_pid: Some(_), .. }) => {
            evict_reader(server).await?;
            return Err(Error::retry("an earlier run was still making the replication slot"));
        }
        _ => {}
    }
    // Making it waits for every open transaction, however long that takes.
    let mut conn =
        server.open(&[("lock_timeout", "0"), ("client_connection_check_interval", "1s")]).await?;
    if slot.is_some() {
        conn.rows(DROP, &[&server.slot]).await?;
    }
    conn.rows("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", &[&server.slot]).await?;
    Ok(true)
}

pub(super) async fn could_be_ours(server: &Server) -> Result<bool> {
    Ok(find(server).await?.is_some_and(|slot| !slot.is_foreign(server)))
}

pub(super) async fn remove(server: &Server) -> Result<()> {
    evict_reader(server).await?;
    server.open(&[]).await?.rows(DROP, &[&server.slot]).await.map(drop)
}

/// We hold the pipeline's lock, so a connection of ours that still has the slot is a dead daemon's.
pub(super) async fn evict_reader(server: &Server) -> Result<()> {
    const EVICT: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
        JOIN pg_replication_slots ON pid = active_pid \
        WHERE slot_name = $1 AND usename = session_user AND application_name = current_setting('application_name')";
    while !server.select::<serde::de::IgnoredAny>(EVICT, &[&server.slot]).await?.is_empty() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}
