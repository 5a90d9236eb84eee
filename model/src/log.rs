//! Following a source's log.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::error::Findings;
use crate::key::Key;
use crate::schema::{SourceTable, TableName};
use crate::selection::Selection;
use crate::time::WallTime;
use crate::{Result, Rows};

/// A transaction boundary, in a form that only its source reads and compares.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(pub String);

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a source remembers of a table, to notice changes that its log does not show. Only the
/// source reads it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imprint(pub String);

/// What a state needs of the log's past.
#[derive(Debug, Clone, Copy)]
pub enum History<'a> {
    /// The state is new, so nothing at the source is ours yet.
    New,
    /// The log may begin at its present end.
    Unneeded,
    From(&'a Position),
}

impl<'a> History<'a> {
    pub fn position(self) -> Option<&'a Position> {
        match self {
            Self::From(position) => Some(position),
            Self::New | Self::Unneeded => None,
        }
    }
}

/// How many of a plan's tables are copied afresh, and so begin at the log's present end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NewTables {
    None,
    Some,
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Insert,
    /// Takes two rows: before, then after.
    Update,
    Delete,
}

impl Op {
    pub const ALL: [Op; 3] = [Op::Insert, Op::Update, Op::Delete];

    pub fn label(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }
}

/// Changes to one source table, in log order. Each op takes the next of `rows`. A cell of an old
/// row is unset if it is unknown, and one of a new row only if the target already has its value.
#[derive(Debug)]
pub struct TableChanges {
    /// An index into [`Subscription::tables`].
    pub table: usize,
    pub ops: Vec<Op>,
    pub rows: Rows,
}

/// Something that changed a table's rows without saying how.
#[derive(Debug)]
pub struct Doubt {
    /// An index into [`Subscription::tables`].
    pub table: usize,
    pub reason: String,
    pub extent: Extent,
}

#[derive(Debug, PartialEq)]
pub enum Extent {
    /// The rows whose keys begin with one of these, which have equally many parts. Each is as
    /// the first of the table's columns with its name delivers it.
    Keys(Vec<Key>),
    AnyRow,
    /// The table was emptied, replaced or altered. The reader delivers no more of it.
    Definition,
}

impl Extent {
    /// The rows with these keys, or any row if one of them cannot be looked up.
    pub fn of(keys: Vec<Key>) -> Self {
        let is_usable = |key: &Key| key.parts() > 0 && key.can_be_looked_up();
        if keys.iter().all(is_usable) { Self::Keys(keys) } else { Self::AnyRow }
    }
}

/// What a source says of a table, beside its log.
#[derive(Debug, Default)]
pub struct Review {
    /// To keep instead of the earlier one.
    pub imprint: Option<Imprint>,
    /// What has changed its rows unseen.
    pub unseen_change: Option<String>,
    /// Columns added since, which the log will either fill or cast doubt on.
    pub new_columns: BTreeSet<String>,
}

/// A stretch of the log. It may begin and end inside a transaction, and is empty when the source
/// only says that it has nothing new.
#[derive(Debug, Default)]
pub struct LogBatch {
    pub changes: Vec<TableChanges>,
    pub doubts: Vec<Doubt>,
    pub ends_inside_transaction: bool,
    /// The last boundary in the stretch. All changes before it are in this batch or earlier ones.
    pub boundary: Option<Position>,
    /// When the stretch's first transaction committed, by the source's clock.
    pub committed_at: Option<WallTime>,
}

impl LogBatch {
    pub fn size_bytes(&self) -> usize {
        let rows: usize = self.changes.iter().map(|changes| changes.rows.size_bytes()).sum();
        rows + self.doubts.iter().map(Doubt::size_bytes).sum::<usize>()
    }
}

impl Doubt {
    pub fn size_bytes(&self) -> usize {
        let keys = if let Extent::Keys(keys) = &self.extent { &keys[..] } else { &[] };
        size_of::<Self>()
            + self.reason.len()
            + keys.iter().map(|key| size_of::<Key>() + key.0.len()).sum::<usize>()
    }
}

#[derive(Debug, Clone)]
pub struct SubscribedTable {
    /// Rows are delivered with these columns.
    pub table: Arc<SourceTable>,
    /// The table's copy sees all that this position covers, so the reader passes over it.
    pub since: Position,
    pub imprint: Option<Imprint>,
}

pub struct Subscription {
    pub tables: Vec<SubscribedTable>,
    /// A selected table that appears after `planned_at` ends the reading with
    /// [`ErrorKind::Replan`](crate::ErrorKind::Replan).
    pub selection: Arc<Selection>,
    pub planned_at: Position,
    /// Selected tables that the plan found gone.
    pub dropped: Vec<TableName>,
    /// Whether the checkpoint has passed the end of every copy of the table with this index. Until
    /// then the target may lack a value that an update leaves alone.
    pub is_caught_up: Box<dyn Fn(usize) -> bool + Send + Sync>,
    /// While the reader waits with no time limit, it says here what for, at least every 20 s.
    pub waiting: Waiting,
}

pub type Waiting = Box<dyn Fn(String) + Send + Sync>;

/// What a source keeps of its log, and its limits for the part that we have not read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Retention {
    pub retained_bytes: u64,
    /// How much more it can log before it gives that part up.
    pub headroom_bytes: Option<u64>,
    /// How old that part may grow.
    pub longest: Option<Duration>,
}

/// One server's log. If another server answers at its address, calls fail with a retry error, so
/// that the engine checks the newcomer from the start.
#[async_trait]
pub trait Log: Send + Sync {
    /// Read-only: can `tables` be copied and followed? They are from the last reading of the
    /// catalogue, as in the calls below.
    async fn check(&self, tables: &[Arc<SourceTable>], history: History<'_>) -> Result<Findings>;

    /// Whether the log shows every change to a table's definition. If not, the engine keeps
    /// reading the catalogue and calling [`Log::review`].
    fn shows_ddl(&self) -> bool;

    /// Read-only. Fails unless the log gives the old values of the columns `key`.
    async fn review(
        &self,
        table: &SourceTable,
        key: &BTreeSet<String>,
        earlier: Option<&Imprint>,
    ) -> Result<Review>;

    /// Whether a table that the catalogue lacks is really gone, and not just hidden from us.
    async fn is_dropped(&self, _table: &TableName) -> Result<bool> {
        Ok(true)
    }

    /// Makes the source log `tables` for us, once they have passed their checks. If it had to
    /// change anything it gives `true`, and the catalogue and the log's end are read again.
    async fn provide(&self, _tables: &[Arc<SourceTable>], _new: NewTables) -> Result<bool> {
        Ok(false)
    }

    /// Takes the pipeline's lock. Waits long enough for a dead holder's to lapse, then halts.
    async fn lock(&self, pipeline: &str) -> Result<Box<dyn Lock>>;

    /// A position that covers every commit acknowledged so far, comparable with `like`.
    async fn end(&self, like: Option<&Position>) -> Result<Position>;

    /// Makes all that an earlier [`Log::end`] covers durable and readable, even on an idle source.
    async fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Whether all that lies before `other` lies before `position` too.
    fn covers(&self, position: &Position, other: &Position) -> bool;

    /// Returns once new reads see all that `checkpoint` and any earlier [`Log::end`] cover. A
    /// commit reaches the log before it is visible. `waiting` is told what holds things up.
    async fn barrier(&self, checkpoint: &Position, waiting: &(dyn Fn(String) + Sync))
    -> Result<()>;

    async fn follow(&self, from: &Position, tables: Subscription) -> Result<Box<dyn LogReader>>;

    /// `position` is synced: the source need not keep its log before it.
    async fn confirm(&self, _position: &Position) -> Result<()> {
        Ok(())
    }

    async fn retention(&self) -> Result<Retention>;

    /// Read-only. Names what [`Log::provide`] has made at the source. Unless a state `is_bound` to
    /// this source, that is only what bears a mark of ours.
    async fn provisions(&self, _is_bound: bool) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Removes those. The caller holds the lock.
    async fn remove_provisions(&self, _is_bound: bool) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
pub trait LogReader: Send {
    /// Waits for the log to move or for a sign of life, then takes what has already arrived, up
    /// to about `max_bytes`. What it cannot deliver as changes is an error, returned after all
    /// that came before and with no boundary beyond it.
    async fn next(&mut self, max_bytes: usize) -> Result<LogBatch>;
}

/// Held until dropped, if it is confirmed at least every [`LOCK_CONFIRM_INTERVAL`].
#[async_trait]
pub trait Lock: Send + Sync {
    /// Succeeds only if the lock has been ours ever since it was taken.
    async fn confirm(&self) -> Result<()>;
}

pub const LOCK_CONFIRM_INTERVAL: Duration = Duration::from_secs(2);
