//! Finds the master and `hbase:meta`, through ZooKeeper or by asking a server.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use prost::Message;
use rowferry_config::Host;
use rowferry_config::hbase::Registry;
use rowferry_model::{Error, ErrorKind, Result};

use super::cached::Stale;
use super::connection::Service;
use super::errors::{malformed, outage};
use super::{Client, proto};

const ZOOKEEPER_TIMEOUT: Duration = Duration::from_secs(10);

/// What comes before a protocol buffer that HBase stores.
pub(super) const STORED_MESSAGE: &[u8] = b"PBUF";

pub(super) struct Directory {
    pub(super) cluster_id: String,
    /// Writes go on while there is no master.
    pub(super) master: Option<Host>,
    pub(super) meta: Option<Host>,
    pub(super) stale: Stale,
}

impl Client {
    pub(super) async fn directory(&self) -> Result<Arc<Directory>> {
        let fetch = async {
            let found = match &self.settings.registry {
                Registry::Zookeeper { parent } => {
                    Box::pin(from_zookeeper(&self.settings.hosts, parent)).await?
                }
                Registry::Rpc => Box::pin(self.ask_servers()).await?,
            };
            // The next session compares it with the state.
            if !self.cluster_id.is_empty() && found.cluster_id != self.cluster_id {
                return Err(Error::halt(
                    "another HBase cluster now answers at the target's address",
                ));
            }
            Ok(found)
        };
        self.directory.get(|directory| directory.stale.is_set(), fetch).await
    }

    async fn ask_servers(&self) -> Result<Directory> {
        let ask = |host| {
            Box::pin(async move {
                match self.ask_server(host, true).await {
                    // It may be a region server, with another Kerberos principal.
                    Err(first) if first.cause.contains("Kerberos login") => {
                        self.ask_server(host, false).await.map_err(|_| first)
                    }
                    outcome => outcome,
                }
            })
        };
        let mut answers = FuturesUnordered::from_iter(self.settings.hosts.iter().map(ask));
        let mut lesser = Vec::new();
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(found) if found.master.is_some() && found.meta.is_some() => return Ok(found),
                answer => lesser.push(answer),
            }
        }
        // One dead host must not hide what the others say.
        let rank =
            |answer: &Result<_>| answer.as_ref().err().map(|error| error.kind == ErrorKind::Retry);
        lesser.into_iter().min_by_key(rank).expect("a registry has a host")
    }

    async fn ask_server(&self, host: &Host, on_master: bool) -> Result<Directory> {
        let (place, nothing) =
            ((host, Service::Registry { on_master }), || (proto::Empty {}, Vec::new()));
        let (cluster, _): (proto::ClusterId, _) = self.call(place, "GetClusterId", nothing).await?;
        let (master, _): (proto::AtServer, _) =
            self.call(place, "GetActiveMaster", nothing).await?;
        let (meta, _): (proto::MetaLocations, _) =
            self.call(place, "GetMetaRegionLocations", nothing).await?;
        let is_primary =
            |at: &proto::RegionLocation| at.region.as_ref().is_some_and(|r| r.replica_id == 0);
        let meta = meta.locations.into_iter().find(is_primary).and_then(|at| at.server);
        directory(cluster.id, master.server, meta).ok_or_else(|| outage("HBase is still starting"))
    }
}

fn directory(
    cluster_id: String,
    master: Option<proto::ServerName>,
    meta: Option<proto::ServerName>,
) -> Option<Directory> {
    let host = |server: proto::ServerName| {
        Some(Host { name: server.host_name, port: server.port.try_into().ok()? })
    };
    let (master, meta) = (master.and_then(host), meta.and_then(host));
    (!cluster_id.is_empty()).then(|| Directory {
        cluster_id,
        master,
        meta,
        stale: Stale::default(),
    })
}

async fn from_zookeeper(hosts: &[Host], parent: &str) -> Result<Directory> {
    let quorum = Vec::from_iter(hosts.iter().map(Host::to_string)).join(",");
    let look_up = async {
        let connector =
            zookeeper_client::Client::connector().with_session_timeout(ZOOKEEPER_TIMEOUT);
        let zookeeper =
            connector.with_fail_eagerly().connect(&quorum).await.map_err(zookeeper_error)?;
        let path = |name: &str| format!("{}/{name}", parent.trim_end_matches('/'));
        let cluster: proto::ClusterId = znode(&zookeeper, path("hbaseid")).await?;
        let master: proto::AtServer = znode(&zookeeper, path("master")).await?;
        let meta: proto::AtServer = znode(&zookeeper, path("meta-region-server")).await?;
        directory(cluster.id, master.server, meta.server).ok_or_else(|| {
            outage(format_args!("no HBase has registered under {parent}"))
                .with_fix("start HBase, or set zookeeper.znode.parent as its hbase-site.xml does")
        })
    };
    let found = tokio::time::timeout(2 * ZOOKEEPER_TIMEOUT, look_up).await;
    let found = found.unwrap_or_else(|_| Err(zookeeper_error(zookeeper_client::Error::Timeout)));
    found.map_err(|error| error.at(format_args!("ZooKeeper at {quorum}")))
}

/// A node that is missing reads as an empty message.
async fn znode<M: Message + Default>(
    zookeeper: &zookeeper_client::Client,
    path: String,
) -> Result<M> {
    match zookeeper.get_data(&path).await {
        Err(zookeeper_client::Error::NoNode) => Ok(M::default()),
        Err(error) => Err(zookeeper_error(error)),
        Ok((data, _)) if data.is_empty() => Ok(M::default()),
        Ok((data, _)) => {
            M::decode(znode_message(&data).ok_or_else(malformed)?).map_err(|_| malformed())
        }
    }
}

/// HBase may put a mark and the writer's name in front.
fn znode_message(data: &[u8]) -> Option<&[u8]> {
    let Some(named) = data.strip_prefix(b"\xff") else { return data.strip_prefix(STORED_MESSAGE) };
    let (length, rest) = named.split_first_chunk()?;
    rest.get(u32::from_be_bytes(*length) as usize..)?.strip_prefix(STORED_MESSAGE)
}

fn zookeeper_error(error: zookeeper_client::Error) -> Error {
    use zookeeper_client::Error::{AuthFailed, BadArguments, NoAuth};
    match error {
        NoAuth | AuthFailed => Error::config("it lets no anonymous client read HBase's nodes")
            .with_fix("ask HBase itself instead, with hbase+rpc://master:16000/namespace"),
        BadArguments(_) => {
            Error::new(ErrorKind::Config, format!("zookeeper.znode.parent: {error}"))
        }
        _ => outage(error).with_fix("check that HBase's ZooKeeper takes clients there"),
    }
}
