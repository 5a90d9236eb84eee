//! The driver's session.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use rowferry_config::{CassandraSettings, Secret, TlsMode};
use rowferry_model::{Error, ErrorKind, Result};
use scylla::client::execution_profile::{ExecutionProfile, ExecutionProfileBuilder};
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::cluster::metadata::Strategy;
use scylla::deserialize::row::DeserializeRow;
use scylla::policies::load_balancing::{DefaultPolicy, LoadBalancingPolicy};
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::serialize::row::SerializeRow;
use scylla::statement::{Consistency, Statement};

use super::errors::{classify, connect_error, outage, while_schema_settles};
use super::probe;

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
    pub(super) write_consistency: Consistency,
}

impl Cluster {
    pub(super) async fn connect(settings: &CassandraSettings) -> Result<Self> {
        let endpoint = &settings.endpoint;
        let [write_consistency, read_consistency] = levels(settings.consistency);
        // The driver dials each node by its address.
        let tls = (endpoint.tls.mode > TlsMode::Disabled)
            .then(|| rowferry_tls::client_config("target", &endpoint.tls, &endpoint.hosts))
            .transpose()?;
        let mut profile = profile(read_consistency).build().into_handle();
        let mut builder = SessionBuilder::new()
            .known_nodes(endpoint.hosts.iter().map(ToString::to_string))
            .tls_context(tls.clone())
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
        let session = match builder.build().await.map_err(|error| connect_error(&error, endpoint)) {
            Err(error) if error.kind == ErrorKind::Retry => {
                return Err(probe::tls_problem(endpoint, tls).await.unwrap_or(error));
            }
            session => session?,
        };
        let data_centre = local_data_centre(&session, settings).await?;
        let local = DefaultPolicy::builder().prefer_datacenter(data_centre.clone()).build();
        profile.map_to_another_profile(
            self::profile(read_consistency).load_balancing_policy(local).build(),
        );
        Ok(Self { session, keyspace: endpoint.database.clone(), data_centre, write_consistency })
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
        self.session
            .query_unpaged(statement, ())
            .await
            .map(drop)
            .map_err(classify)
            .map_err(while_schema_settles)
    }
}

/// LOCAL_QUORUM must mean the same data centre for every write.
async fn local_data_centre(session: &Session, settings: &CassandraSettings) -> Result<String> {
    let state = session.get_cluster_state();
    let nodes = state.get_nodes_info();
    let known = BTreeSet::from_iter(nodes.iter().filter_map(|node| node.datacenter.as_ref()));
    let choose = format!("under [target], set local_dc to one of {known:?}");
    match &settings.local_dc {
        Some(name) if known.contains(name) => return Ok(name.clone()),
        Some(name) => {
            return Err(
                Error::config(format!("the target has no data centre {name:?}")).with_fix(choose)
            );
        }
        None => {}
    }
    let (mut named, mut failure) = (BTreeSet::new(), None);
    for host in settings.endpoint.hosts.iter().filter(|_| known.len() > 1) {
        let found = tokio::net::lookup_host(host.to_string()).await;
        for address in found.map_err(|error| failure = Some(outage(error))).into_iter().flatten() {
            let node = nodes.iter().find(|node| node.address.ip() == address.ip());
            named.extend(node.and_then(|node| node.datacenter.as_ref()));
        }
    }
    // Taking the first of several would choose another whenever its host had no address.
    match (&Vec::from_iter(if known.len() > 1 { named } else { known })[..], failure) {
        ([only], _) => Ok(only.to_string()),
        ([], Some(failure)) => Err(failure),
        _ => Err(Error::config(
            "the target has several data centres, and its URL does not name nodes of just one",
        )
        .with_fix(choose)),
    }
}

/// For writes and for reads. A read must meet every write, or a sweep could miss a stale row.
fn levels(setting: rowferry_config::Consistency) -> [Consistency; 2] {
    use rowferry_config::Consistency as Setting;
    match setting {
        Setting::One => [Consistency::One, Consistency::All],
        Setting::LocalOne => [Consistency::LocalOne, Consistency::All],
        Setting::LocalQuorum => [Consistency::LocalQuorum; 2],
        Setting::Quorum => [Consistency::Quorum; 2],
        Setting::EachQuorum => [Consistency::EachQuorum, Consistency::LocalQuorum],
        Setting::All => [Consistency::All, Consistency::LocalQuorum],
    }
}

fn profile(consistency: Consistency) -> ExecutionProfileBuilder {
    ExecutionProfile::builder()
        .consistency(consistency)
        .request_timeout(Some(REQUEST_TIMEOUT))
        .retry_policy(Arc::new(FallthroughRetryPolicy))
}
