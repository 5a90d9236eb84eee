//! A Cassandra target's settings.

use std::collections::BTreeMap;

use rowferry_model::{Error, Result};

use crate::Endpoint;

#[derive(Debug, Clone, PartialEq)]
pub struct CassandraSettings {
    pub endpoint: Endpoint,
    /// Replicas in each data centre, for a keyspace that has to be created.
    pub replication: BTreeMap<String, u32>,
    /// By default, that of the URL's hosts.
    pub local_dc: Option<String>,
    pub consistency: Consistency,
}

/// How many replicas must take a write.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Consistency {
    One,
    LocalOne,
    #[default]
    LocalQuorum,
    Quorum,
    EachQuorum,
    All,
}

impl Consistency {
    /// Not ANY, under which a write that no replica has would be checkpointed.
    const NAMES: [(&str, Self); 6] = [
        ("ONE", Self::One),
        ("LOCAL_ONE", Self::LocalOne),
        ("LOCAL_QUORUM", Self::LocalQuorum),
        ("QUORUM", Self::Quorum),
        ("EACH_QUORUM", Self::EachQuorum),
        ("ALL", Self::All),
    ];

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let found = Self::NAMES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|(_, level)| level).ok_or_else(|| {
            let names = Self::NAMES.map(|(name, _)| name).join(", ");
            Error::config(format!("`consistency` must be one of {names}"))
        })
    }
}
