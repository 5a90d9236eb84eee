//! Reads the WAL through the slot. Messages are queued a little ahead of their delivery, so that
//! look-ups can be made in bulk. A transaction of any size passes through that queue in pieces.

mod feedback;
mod look_up;
mod message;
mod pending;
mod relations;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::log::{Extent, History, LogBatch, LogReader, Op, Subscription};
use rowferry_model::time::WallTime;
use rowferry_model::{Error, ErrorKind, Result};

pub(super) use self::feedback::Feedback;
use self::feedback::Heartbeat;
use self::look_up::LookUps;
use self::message::{Message, Transaction};
use self::pending::Pending;
use self::relations::Relations;
use super::conn::{Conn, receive, tag};
use super::decode::Scratch;
use super::position::Lsn;
use super::server::{Server, quote};
use super::slot;
use crate::batch::Batcher;
use crate::net::{Inbox, QUERY_TIMEOUT, unexpected_answer, within};
use crate::wire::malformed;

const QUEUE_BYTES: usize = 256 << 10;

/// The sender answers our heartbeat each second, unless it is busy with a large transaction.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);

enum Item {
    Begin(WallTime),
    Change(Pending),
    Boundary(Lsn),
}

pub(super) struct WalReader {
    server: Arc<Server>,
    inbox: Inbox,
    sender_pid: u32,
    _heartbeat: Heartbeat,
    relations: Relations,
    is_caught_up: Box<dyn Fn(usize) -> bool + Send + Sync>,
    /// At the queue's back: the transaction that is arriving, and the last boundary.
    arriving: Option<Transaction>,
    reached: Lsn,
    /// Where to go on with a new sender, since this one may have come to skip an added table.
    restart_at: Option<Lsn>,
    /// Every enum label that was in use before this is in our catalogue, unless it was renamed.
    planned_at: Lsn,
    queue: VecDeque<Item>,
    /// Held back until the queue has been delivered.
    failure: Option<Error>,
    /// At the queue's front: when the transaction being delivered committed.
    delivering: Option<WallTime>,
    look_ups: LookUps,
    scratch: Scratch,
    batcher: Batcher,
}

pub(super) async fn open(
    server: &Arc<Server>,
    from: Lsn,
    subscription: Subscription,
) -> Result<(WalReader, Arc<Feedback>)> {
    let relations = Relations::new(
        &server.catalog(),
        &subscription.tables,
        Lsn::of(&subscription.planned_at)?,
    )?;
    within(QUERY_TIMEOUT, slot::evict_reader(server)).await?;
    let mut conn = server.open_for_replication().await?;
    let sender_pid = conn.value("pg_backend_pid()", &[]).await?;
    // The replication grammar has no escapes but the doubled quote.
    let (slot, publication) = (quote(&server.slot), quote(&server.publication).replace('\'', "''"));
    let start = format!(
        "START_REPLICATION SLOT {slot} LOGICAL {from} (proto_version '1', publication_names '{publication}')"
    );
    conn.start(&start, &[]).await?;
    let started = within(QUERY_TIMEOUT, conn.next(tag::COPY_BOTH)).await;
    // The server starts silently at the slot's own position if that is later. Now it cannot move.
    let found = slot::find(server).await?;
    if let Some(problem) =
        slot::problem(server, found.as_ref(), History::From(&from.to_position(server))).await?
    {
        return Err(problem);
    }
    started?.ok_or_else(unexpected_answer)?;

    let starts = subscription
        .tables
        .iter()
        .map(|table| Lsn::of(&table.since))
        .collect::<Result<Vec<_>>>()?;
    let first_added = starts.into_iter().filter(|&since| since > from).min();
    let Conn { inbox, outbox } = conn;
    let (feedback, heartbeat) = Feedback::start(outbox);
    let _ = server.reader_waiting.set(subscription.waiting);
    let reader = WalReader {
        server: server.clone(),
        inbox,
        sender_pid,
        _heartbeat: heartbeat,
        relations,
        is_caught_up: subscription.is_caught_up,
        arriving: None,
        reached: from,
        restart_at: first_added.filter(|_| server.facts.forgets_added_tables()),
        planned_at: Lsn::of(&subscription.planned_at)?,
        queue: VecDeque::new(),
        failure: None,
        delivering: None,
        look_ups: LookUps::default(),
        scratch: Scratch::default(),
        batcher: Batcher::default(),
    };
    Ok((reader, feedback))
}

impl WalReader {
    /// Waits for one message, and takes those that have already arrived behind it.
    async fn fill_queue(&mut self) -> Result<()> {
        let (mut message, mut bytes) = (Some(self.wait_for_message().await?), 0);
        while let Some((tag, data)) = message {
            if tag != tag::COPY_DATA {
                return Err(Error::retry("the source ended the WAL stream"));
            }
            bytes += data.len();
            self.enqueue(Message::read(&data)?).await?;
            message = (bytes < QUEUE_BYTES)
                .then(|| receive(&mut self.inbox).now_or_never())
                .flatten()
                .transpose()?;
        }
        Ok(())
    }

    /// A sender that no longer hears us gives up, so one that is still there is only busy.
    async fn wait_for_message(&mut self) -> Result<(u8, Bytes)> {
        const IS_THERE: &str = "EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = $1)";
        loop {
            if let Ok(message) = tokio::time::timeout(SILENCE_LIMIT, receive(&mut self.inbox)).await
            {
                return message;
            }
            if !self.server.value(IS_THERE, &[&self.sender_pid.to_string()]).await? {
                return Err(Error::retry("the source's WAL stream went silent"));
            }
            self.server.reader_waits("the source to decode its WAL".into());
        }
    }

    async fn enqueue(&mut self, message: Message) -> Result<()> {
        if let (Message::Begin(Transaction { commit: next, .. }) | Message::Keepalive(next), None) =
            (&message, self.arriving)
            && let Some(restart_at) = self.restart_at.filter(|restart_at| next >= restart_at)
        {
            self.queue.push_back(Item::Boundary(restart_at.max(self.reached)));
            return Err(Error::new(
                ErrorKind::Replan,
                "the log has reached an added table, which needs a new WAL sender on this minor release",
            ));
        }
        match (message, self.arriving) {
            (Message::Begin(transaction), None) => {
                self.arriving = Some(transaction);
                self.queue.push_back(Item::Begin(transaction.committed_at));
            }
            (Message::Commit(end), Some(_)) | (Message::Keepalive(end), None) => {
                // The sender first reads its way up to where we asked it to start.
                (self.arriving, self.reached) = (None, self.reached.max(end));
                self.queue.push_back(Item::Boundary(self.reached));
            }
            (Message::Relation(relation), _) => self.relations.describe(relation),
            (Message::Change(change), Some(transaction)) => {
                if let Some(layout) =
                    self.relations.layout(&self.server, change.relation, transaction).await?
                {
                    let table = layout.followed.index;
                    let pending =
                        Pending::new(layout, transaction, change, || (self.is_caught_up)(table))?;
                    self.queue.push_back(Item::Change(pending));
                }
            }
            (Message::Truncate(ids), Some(transaction)) => {
                self.relations.truncate(&self.server, &ids, transaction).await?
            }
            (Message::Keepalive(_) | Message::Note, _) => {}
            _ => return Err(malformed()),
        }
        Ok(())
    }

    fn deliver(&mut self, change: &Pending) -> Result<()> {
        let followed = &change.layout.followed;
        let unknown = self.batcher.append(followed.index, followed.readings.len(), |changes| {
            change.deliver(&mut self.scratch, changes);
            followed
                .unknown_label(&changes.rows)
                .filter(|_| changes.ops.last() != Some(&Op::Delete))
        });
        let Some(column) = unknown else { return Ok(()) };
        let is_logged = change.found.iter().all(|(looked_up, _)| *looked_up != column);
        if is_logged && change.transaction.commit < self.planned_at {
            self.relations.redefine(followed.index, "an enum's label was added, used and renamed");
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Replan,
            format!("table {} uses a new enum label", followed.table.name),
        ))
    }

    /// Completes the queue's first change, if it needs that, and later ones of its table.
    async fn look_up_first(&mut self) -> Result<()> {
        let table = match self.queue.front() {
            Some(Item::Change(first)) if !first.missing.is_empty() => first.layout.followed.index,
            _ => return Ok(()),
        };
        let incomplete = self.queue.iter_mut().filter_map(|item| match item {
            Item::Change(change)
                if !change.missing.is_empty() && change.layout.followed.index == table =>
            {
                Some(change)
            }
            _ => None,
        });
        self.look_ups.complete(&self.server, incomplete).await
    }
}

#[async_trait]
impl LogReader for WalReader {
    async fn next(&mut self, max_bytes: usize) -> Result<LogBatch> {
        if self.queue.is_empty() && self.failure.is_none() {
            self.failure = self.fill_queue().await.err();
        }
        if let Some(failure) = self.failure.take_if(|_| self.queue.is_empty()) {
            let is_final = failure.kind == ErrorKind::Halt && failure.fix.is_none();
            return Err(if is_final { failure.with_fix(COPY_ALL_AFRESH) } else { failure });
        }
        let mut boundary = None;
        while self.batcher.size_bytes() < max_bytes {
            self.look_up_first().await?;
            match self.queue.pop_front() {
                Some(Item::Begin(committed_at)) => {
                    self.delivering = Some(committed_at);
                    self.batcher.include(committed_at);
                }
                Some(Item::Change(change)) => {
                    if let Err(failure) = self.deliver(&change) {
                        self.queue.clear();
                        self.failure = Some(failure);
                    }
                }
                Some(Item::Boundary(end)) => (self.delivering, boundary) = (None, Some(end)),
                None => break,
            }
        }
        // These may be ahead of their place in the log, which does no harm.
        for (table, reason) in self.relations.doubts.drain(..) {
            self.batcher.doubt(table, &reason, Extent::Definition);
        }
        Ok(self
            .batcher
            .take(boundary.map(|end: Lsn| end.to_position(&self.server)), self.delivering))
    }
}
