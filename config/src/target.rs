//! The store that a pipeline writes.

use std::path::Path;

use rowferry_model::Result;
use rowferry_model::cells::CellLayout;

use crate::CassandraSettings;
use crate::endpoint::{CASSANDRA, Scheme, UrlParts, split_scheme};
use crate::hbase::{self, HbaseUrl, MASTER_PORT, URL_PARAMETERS, ZOOKEEPER_PORT};

const HBASE: Scheme = Scheme {
    names: &["hbase"],
    default_port: ZOOKEEPER_PORT,
    example: "hbase://zk1,zk2:2181/namespace",
    ..CASSANDRA
};

const HBASE_RPC: Scheme = Scheme {
    names: &["hbase+rpc"],
    default_port: MASTER_PORT,
    example: "hbase+rpc://master1,master2:16000/namespace",
    ..CASSANDRA
};

#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    Cassandra(CassandraSettings),
    Hbase(HbaseUrl),
}

impl Target {
    /// Relative paths start from `folder`.
    pub(crate) fn parse(url: &str, folder: &Path) -> Result<Self> {
        let (scheme, rest) = split_scheme(url, &[CASSANDRA, HBASE, HBASE_RPC])?;
        if scheme.names == CASSANDRA.names {
            let mut endpoint = scheme.parse(rest)?;
            endpoint.tls.resolve_paths(folder);
            return Ok(Self::Cassandra(CassandraSettings {
                endpoint,
                replication: [].into(),
                local_dc: None,
                consistency: Default::default(),
            }));
        }
        parse_hbase(rest, scheme.names == HBASE_RPC.names, folder).map(Self::Hbase)
    }

    /// The keyspace or namespace.
    pub fn space(&self) -> &str {
        match self {
            Self::Cassandra(settings) => &settings.endpoint.database,
            Self::Hbase(url) => &url.namespace,
        }
    }

    pub(crate) fn default_cells(&self) -> Option<CellLayout> {
        matches!(self, Self::Hbase(_)).then(CellLayout::default)
    }
}

pub(crate) fn parse_hbase(rest: &str, is_rpc: bool, folder: &Path) -> Result<HbaseUrl> {
    let scheme = if is_rpc { HBASE_RPC } else { HBASE };
    let UrlParts { user, password, hosts, path, parameters } = scheme.cut(rest)?;
    if password.is_some() {
        return Err(scheme.error("has a password, and HBase takes none"));
    }
    if parameters.iter().any(|(name, _)| !URL_PARAMETERS.contains(name)) {
        let known = URL_PARAMETERS.join(", ");
        return Err(scheme.error(&format!("has a parameter other than user, {known}")));
    }
    Ok(HbaseUrl {
        is_rpc,
        hosts: if hosts.is_empty() { Vec::new() } else { scheme.hosts(hosts)? },
        namespace: hbase::namespace(path)?,
        folder: folder.to_owned(),
        user,
        parameters: parameters.into_iter().map(|(name, value)| (name.into(), value)).collect(),
    })
}
