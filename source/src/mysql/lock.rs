//! The pipeline's lock: a named lock, held by a connection of its own.

use std::time::Duration;

use async_trait::async_trait;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use rowferry_model::log::Lock;
use rowferry_model::{Error, Result};
use tokio::sync::Mutex;

use super::server::{Server, one, run, within};

/// The server ends a silent holder's connection within the time that a successor waits.
const LAPSE: &str = "SET wait_timeout = 8";
const PATIENCE_SECONDS: u32 = 10;
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct NamedLock {
    /// The driver never reconnects, so while this answers, the lock has been ours throughout.
    conn: Mutex<Conn>,
}

pub(super) async fn take(server: &Server, pipeline: &str) -> Result<NamedLock> {
    let mut conn = server.open(&[LAPSE]).await?;
    // Lock names are server-wide and end at 64 characters, so the database goes in as a checksum.
    let sql = "SELECT GET_LOCK(name, ?), IS_USED_LOCK(name) \
        FROM (SELECT CONCAT('rowferry/', ?, '/', HEX(CRC32(?))) AS name) AS pipeline";
    let answer = run(&mut conn, sql, (PATIENCE_SECONDS, pipeline, &server.database)).await?;
    match one::<(Option<u8>, Option<u64>)>(answer)? {
        (Some(1), _) => Ok(NamedLock { conn: Mutex::new(conn) }),
        (Some(_), Some(holder)) => Err(Error::halt(format!(
            "another rowferry is already running the pipeline {pipeline}: the source's \
             connection {holder} holds its lock"
        ))
        .with_fix("stop that one, or give this pipeline another name")),
        _ => Err(Error::retry("the wait for the pipeline's lock was interrupted")),
    }
}

#[async_trait]
impl Lock for NamedLock {
    async fn confirm(&self) -> Result<()> {
        let mut conn = self.conn.lock().await;
        within(CONFIRM_TIMEOUT, conn.ping()).await
    }
}
