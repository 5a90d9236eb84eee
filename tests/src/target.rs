//! What the tests that suit any target need of one.

use std::sync::Arc;

use crate::process::Server;
use crate::reader::Stored;

/// A client of a target.
pub trait Target: Clone + Send + Sync {
    type Cluster: Cluster<Client = Self>;

    /// Its URL scheme.
    const SCHEME: &'static str;

    /// As rowferry's messages call it.
    const TITLE: &'static str;

    /// `space` is a keyspace or a namespace.
    fn tables(&self, space: &str) -> Vec<String>;

    fn drop_table(&self, space: &str, table: &str);

    /// Behind rowferry's back, in a table keyed by `id`. `None` deletes the row.
    fn set_note(&self, space: &str, table: &str, id: u64, note: Option<&str>);

    fn stored(&self) -> Stored<'_>;
}

/// A target's servers.
pub trait Cluster {
    type Client: Target;

    /// One for all tests that leave it running.
    fn shared() -> Arc<Self>;

    /// As a URL has it.
    fn address(&self) -> String;

    fn client(&self) -> Self::Client;

    fn server(&self) -> &Server;
}
