//! A client for HBase's own RPC. It tries each call once, and remembers where things are until a
//! failure casts doubt on that, so the next attempt follows a split, a move or a restart.

mod admin;
mod cached;
mod cell;
mod connection;
mod errors;
mod multi;
pub(crate) mod proto;
mod regions;
mod registry;
mod sasl;
mod scan;
mod wire;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use prost::Message;
use rowferry_config::Host;
use rowferry_config::hbase::HbaseSettings;
use rowferry_model::Result;

use self::cached::Cached;
pub(crate) use self::cell::{CELL_OVERHEAD, CellKind, CellPlace};
pub(crate) use self::connection::CALL_TIMEOUT;
use self::connection::{Body, Connection, Service};
use self::errors::Fault;
pub(crate) use self::multi::{Durability, MutationKind, Mutations, RowWrites, Unwritten};
pub(crate) use self::regions::{Table, disabled};
use self::registry::Directory;
pub(crate) use self::scan::RangeScan;
pub(crate) use self::wire::MAX_FRAME_BYTES;

type Connections = HashMap<(Host, Service), Arc<Cached<Connection>>>;

/// One namespace of one cluster.
pub(crate) struct Client {
    pub(crate) settings: HbaseSettings,
    pub(crate) cluster_id: String,
    directory: Cached<Directory>,
    connections: Mutex<Connections>,
}

impl Client {
    pub(crate) async fn connect(settings: HbaseSettings) -> Result<Self> {
        let (cluster_id, directory, connections) = Default::default();
        let mut client = Self { settings, cluster_id, directory, connections };
        client.cluster_id = client.directory().await?.cluster_id.clone();
        Ok(client)
    }

    /// As HBase writes it in `hbase:meta`, and as its shell takes it.
    pub(crate) fn full_name(&self, table: &str) -> String {
        match &*self.settings.namespace {
            "default" => table.to_owned(),
            namespace => format!("{namespace}:{table}"),
        }
    }

    async fn call<M: Message, R: Message + Default>(
        &self,
        (host, service): (&Host, Service),
        method: &str,
        body: impl FnOnce() -> Body<M>,
    ) -> Result<(R, Bytes), Fault> {
        let slot = {
            let mut all = self.connections.lock().expect("nothing panics while it holds these");
            all.entry((host.clone(), service)).or_default().clone()
        };
        let open = async { Box::pin(Connection::open(host, service, &self.settings.login)).await };
        slot.get(Connection::has_failed, open).await?.call(method, body).await
    }
}
