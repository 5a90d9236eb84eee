//! What a pipeline remembers. These types are stored as they serialise: changing one needs a new
//! format version and a migration in the `checkpoint` crate.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek, Write};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::key::Key;
use crate::log::{Imprint, Position};
use crate::scan::{Bound, Split};
use crate::schema::{TableName, Type};
use crate::stored::Part;
use crate::time::{Version, WallTime};
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    /// Marks this state's tables in the target.
    pub owner: String,
    pub source: String,
    pub target: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The target has acknowledged every change before this.
    pub position: Position,
    /// When the last of those changes was made, or found to be the last.
    pub current_at: WallTime,
}

/// Every key up to `planned_through` is copied, apart from those in `unfinished`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopyProgress {
    pub planned_through: Option<Bound>,
    pub planned_all: bool,
    pub unfinished: Vec<Split>,
    pub rows: u64,
}

impl CopyProgress {
    pub fn bounds(&self) -> impl Iterator<Item = &Bound> {
        let ends = self.unfinished.iter().flat_map(|split| match split {
            Split::Range { after, through } => [after.as_ref(), through.as_ref()],
            Split::Nulls => [None, None],
        });
        ends.flatten().chain(&self.planned_through)
    }

    pub fn is_complete(&self) -> bool {
        self.planned_all && self.unfinished.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnShape {
    pub from: String,
    pub to: String,
    pub kind: Type,
}

/// What a target table was filled from. The rows already written are right for this shape only.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub source: TableName,
    /// Sorted by source name.
    pub columns: Vec<ColumnShape>,
    pub key: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableState {
    pub shape: Shape,
    pub incarnation: String,
    /// The log's end before the source table was first described. Its copy sees all before this.
    pub since: Position,
    pub estimated_rows: u64,
    pub copy: CopyProgress,
    /// The log's end once the copy was complete.
    pub copy_end: Option<Position>,
    /// Whether the checkpoint has passed `copy_end`.
    pub caught_up: bool,
    pub imprint: Option<Imprint>,
    #[serde(default)]
    pub upkeep: Upkeep,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upkeep {
    pub dirty: Option<Dirty>,
    pub redo: Option<Redo>,
    /// Columns that we once filled, and that keep those values.
    pub retired_columns: BTreeSet<String>,
    /// It came with rows, so any column may hold values that we never wrote.
    pub came_with_rows: bool,
    pub verified_at: Option<WallTime>,
    /// Wrong rows that the last comparison left as they were.
    #[serde(default)]
    pub unrepaired_rows: u64,
}

/// The table is to be copied afresh.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dirty {
    pub reason: String,
    /// By a person. Otherwise its definition changed.
    pub is_requested: bool,
}

/// The table is being copied over its old rows. Once it has caught up, they are swept away.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redo {
    pub reason: String,
    /// Every cell that the copy or the log has written since is above this, and no other.
    pub floor: Version,
    pub swept: Vec<Part>,
}

impl TableState {
    /// Whether only the log and repairs are left to apply.
    pub fn is_settled(&self) -> bool {
        self.caught_up && self.upkeep.dirty.is_none() && self.upkeep.redo.is_none()
    }
}

/// Rows that must be read from the source again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    pub table: String,
    pub reason: String,
    /// Whole keys or their first parts, all equally many. With none, the whole table is compared.
    pub keys: Vec<Key>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct State {
    pub identity: Option<Identity>,
    /// No version in the target is above this.
    pub ceiling: Version,
    pub checkpoint: Option<Checkpoint>,
    /// By target table.
    pub tables: BTreeMap<String, TableState>,
    /// Why the last run halted.
    pub halt: Option<Error>,
    /// Target tables whose source table is gone.
    pub dropped: BTreeMap<String, TableName>,
    /// By a serial number that rises.
    pub repairs: BTreeMap<u64, Repair>,
    /// By target table and source key: why the row is not in the target.
    pub parked: BTreeMap<String, BTreeMap<Key, Error>>,
    /// When the last write that was never answered was given up. `None` while a daemon may be writing.
    pub writes_end: Option<WallTime>,
    pub is_paused: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Update {
    Identity(Identity),
    Ceiling(Version),
    Checkpoint(Checkpoint),
    /// `None` forgets the table.
    Table(String, Option<Box<TableState>>),
    Halt(Option<Error>),
    Dropped(String, Option<TableName>),
    Repair(u64, Option<Repair>),
    Parked(String, Key, Option<Error>),
    WritesEnd(Option<WallTime>),
    Paused(bool),
}

impl State {
    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Identity(identity) => self.identity = Some(identity),
            Update::Ceiling(ceiling) => self.ceiling = ceiling,
            Update::Checkpoint(checkpoint) => self.checkpoint = Some(checkpoint),
            Update::Table(name, Some(table)) => drop(self.tables.insert(name, *table)),
            Update::Table(name, None) => drop(self.tables.remove(&name)),
            Update::Halt(reason) => self.halt = reason,
            Update::Dropped(name, Some(source)) => drop(self.dropped.insert(name, source)),
            Update::Dropped(name, None) => drop(self.dropped.remove(&name)),
            Update::Repair(serial, Some(repair)) => drop(self.repairs.insert(serial, repair)),
            Update::Repair(serial, None) => drop(self.repairs.remove(&serial)),
            Update::Parked(table, key, Some(why)) => {
                drop(self.parked.entry(table).or_default().insert(key, why))
            }
            Update::Parked(table, key, None) => {
                if self
                    .parked
                    .get_mut(&table)
                    .is_some_and(|rows| rows.remove(&key).is_some() && rows.is_empty())
                {
                    self.parked.remove(&table);
                }
            }
            Update::WritesEnd(time) => self.writes_end = time,
            Update::Paused(is_paused) => self.is_paused = is_paused,
        }
    }
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Sees every save that was begun before it.
    async fn load(&self) -> Result<State>;

    /// Atomic, and synced on return. Saves land in the order in which they were begun, even those
    /// whose caller was cancelled.
    async fn save(&self, updates: Vec<Update>) -> Result<()>;

    /// An empty file, which is gone once it is dropped or the process ends.
    fn scratch(&self) -> Result<Box<dyn Scratch>>;
}

pub trait Scratch: Read + Write + Seek + Send {}
impl<T: Read + Write + Seek + Send> Scratch for T {}
