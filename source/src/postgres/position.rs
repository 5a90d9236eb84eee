//! Places in the WAL. A position covers the transactions whose commit record starts before it.

use std::fmt;
use std::time::Duration;

use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::log::Position;
use rowferry_model::{Error, Result};
use serde::Deserialize;

use super::server::Server;
use crate::net::{QUERY_TIMEOUT, unexpected_answer, within};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, Deserialize,
)]
pub(super) struct Lsn(pub(super) u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl Lsn {
    pub(super) fn to_position(self, server: &Server) -> Position {
        Position(format!("lsn={self};timeline={}", server.facts.timeline))
    }

    /// Reads the server's form.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (high, low) = text.split_once('/')?;
        let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
        Some(Self(half(high)? << 32 | half(low)?))
    }

    pub(super) fn of(position: &Position) -> Result<Self> {
        Self::with_timeline(position).map(|(lsn, _)| lsn)
    }

    pub(super) fn with_timeline(position: &Position) -> Result<(Self, u32)> {
        let parse = || {
            let (lsn, timeline) = position.0.strip_prefix("lsn=")?.split_once(";timeline=")?;
            Some((Self::parse(lsn)?, timeline.parse().ok()?))
        };
        parse().ok_or_else(|| {
            Error::halt(format!("the state's position {position} is no WAL position"))
                .with_fix(COPY_ALL_AFRESH)
        })
    }
}

const ENDS: &str = "SELECT pg_current_wal_insert_lsn() - '0/0' AS inserted, \
    pg_current_wal_flush_lsn() - '0/0' AS flushed, current_setting('wal_block_size')::int AS page_bytes, \
    pg_size_bytes(current_setting('wal_segment_size')) AS segment_bytes";

#[derive(Deserialize)]
struct Ends {
    inserted: u64,
    flushed: Lsn,
    page_bytes: u64,
    segment_bytes: u64,
}

impl Ends {
    async fn read(server: &Server) -> Result<Self> {
        server.select(ENDS, &[]).await?.pop().ok_or_else(unexpected_answer)
    }

    /// When that fills a page, the server names the place after the next page's header instead,
    /// which an idle log never reaches.
    fn of_last_record(&self) -> Lsn {
        let is_first_page = self.inserted % self.segment_bytes.max(1) < self.page_bytes;
        let header_bytes = if is_first_page { 40 } else { 24 };
        let is_after_header = self.inserted % self.page_bytes.max(1) == header_bytes;
        Lsn(self.inserted - if is_after_header { header_bytes } else { 0 })
    }
}

/// Not the flushed end, which an asynchronous commit is acknowledged ahead of.
pub(super) async fn end(server: &Server) -> Result<Lsn> {
    Ok(Ends::read(server).await?.of_last_record())
}

/// Where this server's history left an earlier timeline, if it comes from that one at all.
pub(super) async fn fork_from(server: &Server, timeline: u32) -> Result<Option<Lsn>> {
    if timeline >= server.facts.timeline {
        return Ok(None);
    }
    let mut conn = server.open_for_replication().await?;
    let command = format!("TIMELINE_HISTORY {}", server.facts.timeline);
    let file = within(QUERY_TIMEOUT, conn.rows(&command, &[])).await?.concat().pop().flatten();
    let fork =
        |line: &str| Lsn::parse(line.strip_prefix(&format!("{timeline}\t"))?.split('\t').next()?);
    Ok(String::from_utf8_lossy(&file.unwrap_or_default()).lines().find_map(fork))
}

pub(super) async fn flush(server: &Server) -> Result<()> {
    let ends = Ends::read(server).await?;
    if ends.flushed >= ends.of_last_record() {
        return Ok(());
    }
    // A commit with nothing in it, which has the server flush all before it within a moment.
    server.value::<String>("pg_current_xact_id()::text", &[]).await?;
    let flushed = async {
        while Ends::read(server).await?.flushed < ends.of_last_record() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    };
    within(QUERY_TIMEOUT, flushed).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_page_ends_before_the_next_one_s_header() {
        const SEGMENT: u64 = 16 << 20;
        for (inserted, end) in [
            (SEGMENT + 40, SEGMENT),
            (SEGMENT + 8192 + 24, SEGMENT + 8192),
            (SEGMENT + 8192 + 40, SEGMENT + 8192 + 40),
        ] {
            let ends = Ends { inserted, flushed: Lsn(0), page_bytes: 8192, segment_bytes: SEGMENT };
            assert_eq!(ends.of_last_record(), Lsn(end));
        }
        let stored = Position("lsn=1/FF;timeline=3".into());
        assert_eq!(Lsn::with_timeline(&stored), Ok((Lsn(0x1_0000_00ff), 3)));
    }
}
