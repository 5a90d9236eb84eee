//! The driver's session.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use rowferry_config::{Endpoint, Secret};
use rowferry_model::{Error, Result};
use scylla::client::execution_profile::{ExecutionProfile, ExecutionProfileBuilder};
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::cluster::metadata::Strategy;
use scylla::deserialize::row::DeserializeRow;
use scylla::policies::load_balancing::{DefaultPolicy, LoadBalancingPolicy};
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::serialize::row::SerializeRow;
use scylla::statement::{Consistency, Statement};

use super::errors::{classify, connect_error, outage};

/// Above the server's own timeouts, so that this one is for a server that has gone silent.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const SCHEMA_CHANGE_TIMEOUT: Duration = Duration::from_secs(120);

/// A data centre, and the way to send a statement there.
pub(super) type Site = (String, Arc<dyn LoadBalancingPolicy>);

pub(super) struct Cluster {
    pub(super) session: Session,
    pub(super) keyspace: String,
    /// The one that LOCAL_QUORUM counts in.
    pub(super) data_centre: String,
}

impl Cluster {
    pub(super) async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let mut profile = profile().build().into_handle();
        let mut builder = SessionBuilder::new()
            .known_nodes(endpoint.hosts.iter().map(ToString::to_string))
            .default_execution_profile_handle(profile.clone())
            .keyspaces_to_fetch([&endpoint.database])
            .fetch_full_schema_metadata(false)
            .refresh_metadata_on_auto_schema_agreement(false)
            .schema_agreement_interval(Duration::from_millis(20))
            .keepalive_interval(Duration::from_secs(10))
            .keepalive_timeout(REQUEST_TIMEOUT);
        if let Some(user) = &endpoint.user {
            let password = endpoint.password.as_ref().map(Secret::reveal).transpose()?;
            builder = builder.user(user, password.unwrap_or_default());
        }
        let session = builder.build().await.map_err(|error| connect_error(&error, endpoint))?;
        let data_centre = local_data_centre(&session, endpoint).await?;
        let local = DefaultPolicy::builder().prefer_datacenter(data_centre.clone()).build();
        profile.map_to_another_profile(self::profile().load_balancing_policy(local).build());
        Ok(Self { session, keyspace: endpoint.database.clone(), data_centre })
    }

    pub(super) fn nodes_by_data_centre(&self) -> BTreeMap<String, u32> {
        let mut counts = BTreeMap::new();
        let state = self.session.get_cluster_state();
        for name in state.get_nodes_info().iter().filter_map(|node| node.datacenter.clone()) {
            *counts.entry(name).or_default() += 1;
        }
        counts
    }

    /// The data centres that hold the keyspace, ours first.
    pub(super) fn sites(&self) -> Vec<Site> {
        let (state, mut names) = (self.session.get_cluster_state(), vec![self.data_centre.clone()]);
        if let Some(Strategy::NetworkTopologyStrategy { datacenter_repfactors: replicas }) =
            state.get_keyspace(&self.keyspace).map(|found| &found.strategy)
        {
            names.extend(
                replicas
                    .iter()
                    .filter(|&(name, &count)| count > 0 && *name != self.data_centre)
                    .map(|(name, _)| name.clone()),
            );
        }
        names[1..].sort();
        names
            .into_iter()
            .map(|name| (name.clone(), DefaultPolicy::builder().prefer_datacenter(name).build()))
            .collect()
    }

    /// Learns the replicas of a keyspace that has just been created.
    pub(super) async fn refresh_ring(&self) -> Result<()> {
        self.session.refresh_metadata().await.map_err(outage)
    }

    pub(super) async fn select<R>(&self, cql: &str, values: impl SerializeRow) -> Result<Vec<R>>
    where
        R: for<'frame, 'metadata> DeserializeRow<'frame, 'metadata> + 'static,
    {
        let pager = self.session.query_iter(cql, values).await.map_err(classify)?;
        let rows = pager.rows_stream::<R>().map_err(|error| {
            Error::halt(format!("the target gave an answer of an unexpected form: {error}"))
        })?;
        rows.try_collect().await.map_err(classify)
    }

    pub(super) async fn change_schema(&self, cql: &str) -> Result<()> {
        let mut statement = Statement::new(cql);
        statement.set_request_timeout(Some(SCHEMA_CHANGE_TIMEOUT));
        self.session.query_unpaged(statement, ()).await.map(drop).map_err(classify)
    }
}

/// LOCAL_QUORUM must mean the same data centre for every write: that of the URL's hosts.
async fn local_data_centre(session: &Session, endpoint: &Endpoint) -> Result<String> {
    let state = session.get_cluster_state();
    let nodes = state.get_nodes_info();
    let mut chosen =
        nodes.first().filter(|first| nodes.iter().all(|node| node.datacenter == first.datacenter));
    for host in &endpoint.hosts {
        if chosen.is_none() {
            let mut addresses =
                tokio::net::lookup_host(host.to_string()).await.into_iter().flatten();
            chosen = addresses
                .find_map(|address| nodes.iter().find(|node| node.address.ip() == address.ip()));
        }
    }
    chosen.and_then(|node| node.datacenter.clone()).ok_or_else(|| {
        Error::config("the target has several data centres, and its URL names no node of one")
            .with_fix("list nodes of the nearest data centre, by the addresses that they broadcast")
    })
}

fn profile() -> ExecutionProfileBuilder {
    ExecutionProfile::builder()
        .consistency(Consistency::LocalQuorum)
        .request_timeout(Some(REQUEST_TIMEOUT))
        .retry_policy(Arc::new(FallthroughRetryPolicy))
}
