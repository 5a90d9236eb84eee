//! Reading back what a target holds, as its own bytes.

use async_trait::async_trait;

use crate::Result;
use crate::key::Key;
use crate::time::Version;

/// The slot of the cell that only keeps a bare row in being.
pub const MARKER_SLOT: usize = usize::MAX;

#[derive(Debug, Clone, Copy)]
pub struct StoredCell<'a> {
    /// The sink's own number for the column. One column of the source may fill several.
    pub slot: usize,
    pub value: &'a [u8],
    /// The oldest possible, unless versions were asked for.
    pub version: Version,
}

pub struct StoredRow<'a> {
    /// As [`TableSink::key`](crate::sink::TableSink::key) writes it.
    pub key: &'a [u8],
    /// Those that are not NULL, in any order.
    pub cells: &'a [StoredCell<'a>],
    /// Whether it may be a row that we wrote with no cell, and holds values in columns that we do
    /// not fill. Known only if versions were asked for.
    pub may_be_bare_with_others: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Its ends are in a form private to the sink.
    Range(Key, Key),
    /// The rows whose keys begin so.
    Prefix(Key),
    Row(Key),
}

#[async_trait]
pub trait StoredCursor: Send {
    /// Visits the next few rows, and gives `false` after the last. After an error it can be called
    /// again, and goes on where it was. A row may come twice.
    async fn next(&mut self, visit: &mut (dyn for<'a> FnMut(StoredRow<'a>) + Send))
    -> Result<bool>;
}
