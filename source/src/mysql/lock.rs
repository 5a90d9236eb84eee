//! The pipeline's lock is a named lock.

use rowferry_model::log::Lock;
use rowferry_model::{Error, Result};

use super::conn::one;
use super::server::Server;
use crate::lock::{LAPSE_SECONDS, PATIENCE_SECONDS, held_by, taken};

pub(super) async fn take(server: &Server, pipeline: &str) -> Result<Box<dyn Lock>> {
    let mut conn = server.open(&[&format!("SET wait_timeout = {LAPSE_SECONDS}")]).await?;
    // Lock names are server-wide and end at 64 characters, so the database goes in as a checksum.
    let sql = "SELECT GET_LOCK(name, ?), IS_USED_LOCK(name) \
        FROM (SELECT CONCAT('rowferry/', ?, '/', HEX(CRC32(?))) AS name) AS pipeline";
    let answer = conn.query(sql, (PATIENCE_SECONDS, pipeline, &server.database)).await?;
    match one::<(Option<u8>, Option<u64>)>(answer)? {
        (Some(1), _) => Ok(held_by(conn)),
        (Some(_), Some(holder)) => Err(taken(pipeline, holder)),
        _ => Err(Error::retry("the wait for the pipeline's lock was interrupted")),
    }
}
