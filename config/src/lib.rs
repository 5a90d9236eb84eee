//! A pipeline's settings, from a TOML file or from command-line flags.

mod cassandra;
mod cells;
mod endpoint;
mod file;
pub mod hbase;
mod known_keys;
mod secret;
mod site;
mod target;
mod tls;
mod upkeep;

use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use rowferry_model::selection::{Selection, TableRule};
use rowferry_model::{Error, Result};

pub use cassandra::{CassandraSettings, Consistency};
pub use endpoint::{Endpoint, Host, Protocol, without_password};
pub use file::load;
pub use secret::Secret;
pub use target::Target;
pub use tls::{Tls, TlsMode};
pub use upkeep::VerifySchedule;

pub const DEFAULT_NAME: &str = "rowferry";
const DEFAULT_WORKERS: usize = 4;
const MAX_NAME_CHARS: usize = 40;

/// Every problem, and the settings if they make sense in spite of those, so that a check can go
/// on to the servers.
pub type Loaded = (Option<Config>, Vec<Error>);

#[derive(Debug, Clone)]
pub struct Config {
    pub name: String,
    pub state_dir: PathBuf,
    pub source: Endpoint,
    /// PostgreSQL's publication, if it is not named after the pipeline.
    pub publication: Option<String>,
    pub target: Target,
    pub selection: Selection,
    pub workers: usize,
    pub max_rows_per_second: Option<NonZeroU64>,
    pub parks_bad_rows: bool,
    pub halts_on_schema_changes: bool,
    pub verify: Option<VerifySchedule>,
    pub metrics_listen: Option<SocketAddr>,
}

impl Config {
    /// The quick start with no file. With no `tables`, all are selected.
    pub fn from_urls(name: &str, source: &str, target: &str, tables: &[String]) -> Loaded {
        let rules = tables.iter().map(|table| TableRule::plain(table)).collect();
        match (check_name(name), Endpoint::source(source), Target::parse(target, Path::new(""))) {
            (Ok(()), Ok(source), Ok(target)) => {
                let config = Self {
                    name: name.to_owned(),
                    state_dir: default_state_dir(name),
                    source: source.with_usual_password(),
                    publication: None,
                    selection: Selection::new(rules, &[]).with_cells(target.default_cells()),
                    target,
                    workers: DEFAULT_WORKERS,
                    max_rows_per_second: None,
                    metrics_listen: None,
                    parks_bad_rows: false,
                    halts_on_schema_changes: false,
                    verify: None,
                };
                (Some(config), Vec::new())
            }
            (name, source, target) => {
                (None, [name.err(), source.err(), target.err()].into_iter().flatten().collect())
            }
        }
    }

    /// The settings that differ in `other`, among those that a running daemon cannot change.
    pub fn fixed_differences(&self, other: &Self) -> Vec<&'static str> {
        let differences = [
            ("`name`", self.name != other.name),
            ("`state_dir`", self.state_dir != other.state_dir),
            ("[source]", (&self.source, &self.publication) != (&other.source, &other.publication)),
            ("[target]", self.target != other.target),
            ("[metrics]", self.metrics_listen != other.metrics_listen),
        ];
        differences.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
    }
}

fn default_state_dir(name: &str) -> PathBuf {
    PathBuf::from(format!("{name}.state"))
}

/// A name made from a database's, that suits a pipeline, a keyspace and a namespace.
pub fn name_after(database: &str) -> String {
    database
        .chars()
        .take(MAX_NAME_CHARS)
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
        .collect()
}

fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if (1..=MAX_NAME_CHARS).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(());
    }
    Err(Error::config(format!("{name:?} cannot name a pipeline"))
        .with_fix(format!("use 1 to {MAX_NAME_CHARS} letters, digits, `_` and `-`")))
}
