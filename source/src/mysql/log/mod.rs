//! Reads the binlog as a replica does. The driver frames events; their contents are decoded here.

mod decimal;
mod decode;
mod interpreter;
mod json;
mod progress;
mod scope;
mod statement;
mod status_vars;
mod table_map;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use mysql_async::binlog::events::Event;
use mysql_async::{BinlogStream, BinlogStreamRequest, GnoInterval, Sid};
use rowferry_model::log::{LogBatch, LogReader, Subscription};
use rowferry_model::{Error, Result};

use self::interpreter::Interpreter;
use self::scope::Scope;
use super::gtid::GtidSet;
use super::position::{BinlogPosition, Place};
use super::server::{QUERY_TIMEOUT, Server, classify, unexpected_answer, within};

/// A heartbeat each second. While the target is stalled we read nothing, and the server must wait.
const DUMP_SETTINGS: &str = "SET @source_heartbeat_period = 1000000000, \
    @master_heartbeat_period = 1000000000, net_write_timeout = 86400";

const SILENCE_LIMIT: Duration = Duration::from_secs(20);

/// Inside a transaction, one event of up to 1 GiB may be on its way.
const EVENT_LIMIT: Duration = Duration::from_secs(600);

/// Ends a batch that only passes over other tables, so that the checkpoint keeps moving.
const MOST_EVENTS_IN_BATCH: usize = 10_000;

pub(super) struct BinlogReader {
    stream: BinlogStream,
    interpreter: Interpreter,
    /// Held back until the changes before it have been delivered.
    failure: Option<Error>,
}

pub(super) async fn open(
    server: &Server,
    from: BinlogPosition,
    subscription: Subscription,
) -> Result<BinlogReader> {
    let sql = "SELECT id, collation_name FROM information_schema.collations";
    let collations = server.query(sql, ()).await?.into_iter().collect();
    // The server drops an earlier reader with the same id, so ours is unlike any replica's.
    let request = BinlogStreamRequest::new(fastrand::u32(1 << 31..));
    let request = match &from.place {
        Place::Gtids(set) => request.with_gtid().with_gtid_set(sids(set)?),
        Place::File(file) => request.with_filename(file.name.as_bytes()).with_pos(file.offset),
    };
    let conn = server.open(&[DUMP_SETTINGS]).await?;
    let stream = within(QUERY_TIMEOUT, conn.get_binlog_stream(request)).await?;
    let interpreter = Interpreter::new(from, Scope::new(server, subscription)?, collations);
    Ok(BinlogReader { stream, interpreter, failure: None })
}

fn sids(set: &GtidSet) -> Result<Vec<Sid<'static>>> {
    let mut sids = Vec::new();
    for (origin, ranges) in set.iter() {
        let intervals =
            ranges.iter().map(|range| GnoInterval::new(*range.start(), range.end() + 1));
        let sid = Sid::new(origin.uuid.to_be_bytes()).with_intervals(intervals.collect());
        sids.push(match origin.tag.as_str() {
            "" => sid,
            tag => sid.with_tag(tag.to_owned().try_into().map_err(|_| unexpected_answer())?),
        });
    }
    Ok(sids)
}

impl BinlogReader {
    fn take(&mut self, item: Option<mysql_async::Result<Event>>) -> Result<()> {
        let item = item.ok_or_else(|| Error::retry("the source ended the binlog stream"))?;
        self.interpreter.interpret(&item.map_err(classify)?)
    }
}

#[async_trait]
impl LogReader for BinlogReader {
    async fn next(&mut self, max_bytes: usize) -> Result<LogBatch> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let limit = if self.interpreter.is_in_transaction() { EVENT_LIMIT } else { SILENCE_LIMIT };
        let first = within(limit, self.stream.next().map(Ok)).await?;
        self.take(first)?;
        for _ in 0..MOST_EVENTS_IN_BATCH {
            if self.interpreter.batch_bytes() >= max_bytes {
                break;
            }
            let Some(item) = self.stream.next().now_or_never() else { break };
            if let Err(failure) = self.take(item) {
                self.failure = Some(failure);
                break;
            }
        }
        Ok(self.interpreter.take_batch())
    }
}
