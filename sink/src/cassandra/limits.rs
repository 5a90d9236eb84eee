//! The cluster's own thresholds for a write.

use rowferry_model::{ErrorKind, Result};

use super::cluster::Cluster;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Limits {
    /// A batch over several partitions is logged with a warning past either of these.
    pub(super) batch_bytes: usize,
    pub(super) batch_partitions: usize,
    pub(super) mutation_bytes: usize,
}

impl Limits {
    /// Cassandra's defaults, for a cluster that does not show its settings to our role.
    pub(super) const DEFAULT: Self =
        Self { batch_bytes: 5 << 10, batch_partitions: 10, mutation_bytes: 16 << 20 };

    pub(super) async fn read(cluster: &Cluster) -> Result<Self> {
        let cql = "SELECT name, value FROM system_views.settings WHERE name IN \
            ('batch_size_warn_threshold', 'unlogged_batch_across_partitions_warn_threshold', \
            'max_mutation_size')";
        let settings: Vec<(String, Option<String>)> = match cluster.select(cql, ()).await {
            Err(error) if error.kind != ErrorKind::Retry => Vec::new(),
            settings => settings?,
        };
        let setting = |wanted: &str, default: usize| {
            let value = settings.iter().find(|(name, _)| name == wanted);
            value.and_then(|(_, value)| quantity(value.as_deref()?)).unwrap_or(default)
        };
        Ok(Self {
            batch_bytes: setting("batch_size_warn_threshold", Self::DEFAULT.batch_bytes),
            batch_partitions: setting(
                "unlogged_batch_across_partitions_warn_threshold",
                Self::DEFAULT.batch_partitions,
            ),
            mutation_bytes: setting("max_mutation_size", Self::DEFAULT.mutation_bytes),
        })
    }
}

fn quantity(text: &str) -> Option<usize> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = ["B", "KiB", "MiB", "GiB"].iter().position(|unit| text[number.len()..] == **unit);
    number.parse::<usize>().ok()?.checked_mul(1 << (10 * unit.unwrap_or(0)))
}
