//! Writing to a target that settles competing writes by version, cell by cell.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::schema::TargetTable;
use crate::stored::{Part, StoredCursor};
use crate::time::Version;
use crate::{Error, Result, Rows, Value};

/// What the target records about a table that exists.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    /// Differs once the table has been dropped and created again.
    pub incarnation: String,
    pub owner: Option<String>,
    /// A setting under which the table would not stay equal.
    pub flaw: Option<Error>,
}

/// Whether [`Sink::claim`] marks a table that now has the owner `found`.
pub fn needs_mark(table: &TargetTable, found: Option<&str>, owner: &str) -> bool {
    found.is_none_or(|found| table.may_adopt && found != owner)
}

#[derive(Debug, Default)]
pub struct Inspection {
    /// Names that the target cannot hold, and tables that do not fit.
    pub problems: Vec<Error>,
    /// The statements that would create what is missing.
    pub ddl: Vec<String>,
    /// By table: the columns that the target keys it on, which may be more than its own key.
    pub keys: BTreeMap<String, Vec<usize>>,
}

/// Keys from even distances through a source table.
pub struct KeySample {
    /// Each row holds the columns of [`TargetTable::key`].
    pub keys: Vec<Rows>,
    /// Roughly.
    pub table_rows: u64,
    pub table_bytes: u64,
}

#[async_trait]
pub trait KeySampler: Send + Sync {
    async fn sample(&self, table: &TargetTable) -> Result<KeySample>;
}

#[async_trait]
pub trait Sink: Send + Sync {
    /// What a state is bound to. Holds no address and no secret.
    fn identity(&self) -> String;

    /// The smallest step between two versions that the target tells apart.
    fn tick(&self) -> Duration;

    /// A write that was never answered lands within this time, or never.
    fn write_patience(&self) -> Duration;

    /// Read-only.
    async fn inspect(&self, tables: &[Arc<TargetTable>]) -> Result<Inspection>;

    /// Those of `tables` that exist, by name, and perhaps others. Where pipelines can share a
    /// table, this is about the part that ours fills.
    async fn claims(&self, tables: &[Arc<TargetTable>]) -> Result<BTreeMap<String, Claim>>;

    async fn has_rows(&self, table: &TargetTable) -> Result<bool>;

    /// Creates the tables and columns that are missing, and marks as `owner`'s those with no owner
    /// and those that may be adopted. A rival may win, so the caller reads [`Sink::claims`] afterwards.
    async fn claim(
        &self,
        tables: &[Arc<TargetTable>],
        owner: &str,
        sampler: &dyn KeySampler,
    ) -> Result<()>;

    async fn open(&self, tables: &[Arc<TargetTable>]) -> Result<Vec<Arc<dyn TableSink>>>;
}

/// Rows are given in the order of [`TargetTable::columns`].
#[async_trait]
pub trait TableSink: Send + Sync {
    /// Appends bytes that are equal for two rows exactly if the target takes them for one.
    /// Fails with a bad row if the target cannot hold the key, and halts if a part is unset.
    fn key(&self, row: &[Value<'_>], out: &mut Vec<u8>) -> Result<()>;

    /// `rows` and `bytes` say about how much is coming, so that buffers need not grow.
    fn encoder(self: Arc<Self>, rows: usize, bytes: usize) -> Box<dyn Encoder>;

    /// Whether a row with another source key could have this one's target key.
    fn may_collide(&self, _row: &[Value<'_>]) -> bool {
        false
    }

    /// Gives each cell that the target should hold for the row, with its slot. Fails as a put would.
    fn cells(
        &self,
        row: &[Value<'_>],
        scratch: &mut Vec<u8>,
        visit: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<()>;

    fn slot_name(&self, slot: usize) -> String;

    fn describe_key(&self, key: &[u8]) -> String;

    /// The places that each hold the whole table, the one that we write first. Never empty.
    fn sites(&self) -> Vec<String>;

    /// They hold every row once, and can be read in parallel.
    async fn parts(&self) -> Result<Vec<Part>>;

    /// Where the rows are that share the first `parts` of the source key, if they lie together.
    fn prefix(&self, row: &[Value<'_>], parts: usize) -> Option<Part>;

    /// `site` is an index into [`TableSink::sites`].
    fn read(self: Arc<Self>, site: usize, part: Part, with_versions: bool)
    -> Box<dyn StoredCursor>;
}

/// Whether a row has nothing but NULL outside its key. In some targets it then needs a marker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bare {
    No,
    Yes,
    /// It has a value now, but the target may hold it as bare.
    NoLonger,
}

/// Collects writes to distinct keys. A value that does not fit is a bad row, and adds nothing.
pub trait Encoder: Send {
    /// Makes the row exist, and writes each cell that is not unset.
    fn put(&mut self, row: &[Value<'_>], bare: Bare) -> Result<()>;

    fn delete(&mut self, row: &[Value<'_>]) -> Result<()>;

    /// Deletes the row with a key as [`TableSink::key`] writes it, or only its cells in `slots`.
    fn erase(&mut self, key: &[u8], slots: Option<&[usize]>);

    fn finish(self: Box<Self>, version: Version) -> Vec<Box<dyn Request>>;
}

/// One round trip. Requests may be sent in any order and any number of times.
#[async_trait]
pub trait Request: Send {
    /// Tries once. After a partial success, a request may keep only what is left to write.
    async fn send(&mut self) -> Result<()>;
}
