//! What a pipeline remembers. These types are stored as they serialise: changing one needs a new
//! format version and a migration in the `checkpoint` crate.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::log::{Imprint, Position};
use crate::scan::{Bound, Split};
use crate::schema::{TableName, Type};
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
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Update {
    Identity(Identity),
    Ceiling(Version),
    Checkpoint(Checkpoint),
    /// `None` forgets the table.
    Table(String, Option<Box<TableState>>),
    Halt(Option<Error>),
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
}
