//! A keyspace's replication. One that can never reach a local quorum would look like an outage
//! with no end, so it is refused. No I/O.

use std::collections::BTreeMap;

use rowferry_model::{Error, Result};

use super::cql;

const MAX_KEYSPACE_CHARS: usize = 48;
const MOST_REPLICAS_BY_DEFAULT: u32 = 3;

/// A number for each data centre.
type Counts = BTreeMap<String, u32>;

/// The statement for a new keyspace. `wanted` may be empty.
pub(super) fn create(
    keyspace: &str,
    wanted: &Counts,
    local: &str,
    nodes: &Counts,
) -> Result<String> {
    if !cql::is_valid_name(keyspace, MAX_KEYSPACE_CHARS) {
        return Err(Error::config(format!("Cassandra cannot name a keyspace {keyspace:?}"))
            .with_fix(format!("use up to {MAX_KEYSPACE_CHARS} letters, digits and `_`")));
    }
    let usual: Counts =
        nodes.iter().map(|(name, &n)| (name.clone(), n.min(MOST_REPLICAS_BY_DEFAULT))).collect();
    let nodes_in = |name: &str| nodes.get(name).copied().unwrap_or(0);
    let cause = if wanted.is_empty() && nodes.len() == 1 {
        return Ok(cql::create_keyspace(keyspace, &usual));
    } else if wanted.is_empty() {
        format!("keyspace {keyspace} is missing, and there are several data centres")
    } else if let Some((name, count)) = wanted.iter().find(|(name, count)| **count > nodes_in(name))
    {
        format!(
            "`replication` asks for {count} replicas in {name:?}, which has {} nodes",
            nodes_in(name)
        )
    } else if !wanted.contains_key(local) {
        format!("`replication` has no replicas in {local:?}, where rowferry writes")
    } else {
        return Ok(cql::create_keyspace(keyspace, wanted));
    };
    let example: Vec<_> = usual.iter().map(|(name, count)| format!("{name:?} = {count}")).collect();
    Err(Error::config(cause)
        .with_fix(format!("under [target], set replication = {{ {} }}", example.join(", "))))
}

/// `options` is the keyspace's `replication` map.
pub(super) fn check_existing(
    keyspace: &str,
    options: &BTreeMap<String, String>,
    local: &str,
    nodes: &Counts,
) -> Result<()> {
    let factor = match options.get("class").and_then(|class| class.rsplit('.').next()) {
        Some("NetworkTopologyStrategy") => options.get(local),
        Some("SimpleStrategy") => options.get("replication_factor"),
        _ => return Ok(()),
    };
    // Transient replicas follow a slash.
    let replicas: u32 = factor.and_then(|text| text.split('/').next()?.parse().ok()).unwrap_or(0);
    let count = nodes.get(local).copied().unwrap_or(0);
    if replicas > 0 && replicas / 2 < count {
        return Ok(());
    }
    Err(Error::config(format!(
        "keyspace {keyspace} can reach no quorum in {local:?}: \
         it has {replicas} replicas there, on {count} nodes"
    ))
    .with_fix("ALTER KEYSPACE to suit the cluster, or choose another data centre with `local_dc`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(pairs: &[(&str, u32)]) -> Counts {
        pairs.iter().map(|&(name, count)| (name.to_owned(), count)).collect()
    }

    #[test]
    fn several_data_centres_need_a_setting_with_local_replicas() {
        let nodes = counts(&[("east", 5), ("west", 2)]);
        let outcome =
            |wanted| create("k", &counts(wanted), "east", &nodes).map_err(|e| e.to_string());
        assert!(outcome(&[]).unwrap_err().contains(r#"{ "east" = 3, "west" = 2 }"#));
        assert!(outcome(&[("west", 2)]).unwrap_err().contains("no replicas in \"east\""));
        assert!(outcome(&[("east", 3)]).unwrap().ends_with("'east': 3}"));
    }
}
