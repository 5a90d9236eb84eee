//! The pipeline's lock is an advisory lock. The slot would not do: it is needed before there is one.

use rowferry_model::Result;
use rowferry_model::log::Lock;
use std::time::Duration;

use super::server::Server;
use crate::lock::{LAPSE_SECONDS, PATIENCE_SECONDS, held_by, taken};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// "rowf", which tells our locks from the application's.
const CLASS: &str = "1919907686";

const HOLDER: &str = "SELECT min(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted \
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) \
    AND (classid, objid) = ($1::oid, $2::oid)";

pub(super) async fn take(server: &Server, pipeline: &str) -> Result<Box<dyn Lock>> {
    let mut conn = server.open(&[]).await?;
    conn.run(&format!("SET idle_session_timeout = '{LAPSE_SECONDS}s'")).await?;
    let number = (crc32fast::hash(server.slot.as_bytes()) >> 1).to_string();
    let deadline = tokio::time::Instant::now() + Duration::from_secs(PATIENCE_SECONDS.into());
    while !conn.value("pg_try_advisory_lock($1::int, $2::int)", &[CLASS, &number]).await? {
        if tokio::time::Instant::now() > deadline
            && let Some(holder) = conn.value::<Option<u32>>(HOLDER, &[CLASS, &number]).await?
        {
            return Err(taken(pipeline, holder));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(held_by(conn))
}
