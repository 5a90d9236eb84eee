//! Reading a source's rows. A scan needs no log, state or key.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::schema::{Column, KeyPart, SourceTable, TableName};
use crate::{Result, Rows};

#[derive(Debug, Clone)]
pub enum Relation {
    Table(TableName),
    /// A SELECT in the source's dialect, written by the user.
    Query(String),
}

impl std::fmt::Display for Relation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Table(name) => write!(f, "table {name}"),
            Self::Query(_) => f.write_str("the query"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Scan {
    pub relation: Relation,
    pub columns: Vec<Column>,
    /// What splits are cut by. It need not be unique, and with none there is one split.
    pub split_key: Vec<KeyPart>,
    pub estimated_rows: u64,
    pub estimated_row_bytes: u64,
}

impl Scan {
    /// Whether an index gives the split key's order.
    pub fn is_indexed(&self) -> bool {
        !self.split_key.is_empty() && self.split_key.iter().all(|part| part.indexed_whole)
    }

    /// How many rows to cut off, where `wanted` would do. With no index to give the key's order,
    /// each cut sorts what is left, so there are few of them.
    pub fn rows_in_cut(&self, wanted: u64) -> u64 {
        const MOST_UNINDEXED_SPLITS: u64 = 32;
        wanted
            .max(if self.is_indexed() { 0 } else { self.estimated_rows / MOST_UNINDEXED_SPLITS })
            .max(1)
    }
}

impl From<&SourceTable> for Scan {
    fn from(table: &SourceTable) -> Self {
        Self {
            relation: Relation::Table(table.name.clone()),
            columns: table.columns.clone(),
            split_key: table.key.clone(),
            estimated_rows: table.estimated_rows,
            estimated_row_bytes: table.estimated_row_bytes,
        }
    }
}

/// A value of the split key, or a place on disk, in a form private to the source. Only the server
/// compares bounds, since only it knows its collations.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound(pub Vec<String>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    /// Keys above `after`, up to and including `through`. `None` leaves that end open.
    Range { after: Option<Bound>, through: Option<Bound> },
    /// Rows with a NULL in the split key, which no range holds.
    Nulls,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// Each read is a short transaction of its own.
    PerSplit,
    /// All scanners see one snapshot, held until they are dropped.
    SharedSnapshot,
}

#[async_trait]
pub trait Source: Send + Sync {
    /// What a state is bound to, beside its log position. Holds no address and no secret.
    fn identity(&self) -> String;

    /// Every table that could be selected.
    async fn tables(&self) -> Result<Vec<SourceTable>>;

    /// Opens one to `most` scanners: fewer if the server is full, or cannot share a snapshot.
    async fn scanners(&self, most: usize, isolation: Isolation) -> Result<Vec<Box<dyn Scanner>>>;
}

/// One connection. After an error it is dropped.
#[async_trait]
pub trait Scanner: Send {
    /// The key about `rows` rows above `after`, or `None` if fewer are left.
    async fn bound_after(
        &mut self,
        scan: &Scan,
        after: Option<&Bound>,
        rows: u64,
    ) -> Result<Option<Bound>>;

    /// Whether a bound of an earlier copy still lies among the same rows. If one stops doing so
    /// while this scanner works, it fails with [`ErrorKind::Replan`](crate::ErrorKind::Replan).
    async fn still_holds(&mut self, _scan: &Scan, _bound: &Bound) -> Result<bool> {
        Ok(true)
    }

    async fn read<'a>(&'a mut self, scan: &Scan, split: &Split) -> Result<Box<dyn Cursor + 'a>>;

    /// Reads the rows whose split key begins with one of `keys`, as the server compares them. Each
    /// part is as `scan`'s first column of that name delivers it.
    async fn look_up<'a>(&'a mut self, scan: &Scan, keys: &Rows) -> Result<Box<dyn Cursor + 'a>>;
}

#[async_trait]
pub trait Cursor: Send {
    /// The next rows, in the order of [`Scan::columns`], ending once they fill `max_bytes`.
    /// A smaller batch means that the source's transaction is over.
    async fn next(&mut self, max_bytes: usize) -> Result<Option<Rows>>;

    /// Ends the read without fetching the rest. The scanner stays usable.
    async fn abandon(self: Box<Self>) -> Result<()>;
}
