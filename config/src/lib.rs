//! A pipeline's settings, from a TOML file or from command-line flags.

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
use std::path::{Path, PathBuf};

use rowferry_model::selection::{Selection, TableRule};
use rowferry_model::{Error, Result};

pub use endpoint::{Endpoint, Host, Protocol};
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
}

fn default_state_dir(name: &str) -> PathBuf {
    PathBuf::from(format!("{name}.state"))
}

fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if (1..=MAX_NAME_CHARS).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(());
    }
    Err(Error::config(format!("{name:?} cannot name a pipeline"))
        .with_fix(format!("use 1 to {MAX_NAME_CHARS} letters, digits, `_` and `-`")))
}
