//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};
use rowferry_config::{Config, DEFAULT_NAME, Loaded};
use rowferry_model::{Error, Result};

use crate::control::Address;
use crate::logging::LogFormat;

/// Copies MySQL, MariaDB and PostgreSQL tables into Cassandra or HBase, and keeps them equal from their log.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 done, 1 failed, 2 usage, 65 halted until a person \
    acts, 78 bad configuration or failed check.\n\nThe service rowferry@NAME runs \
    /etc/rowferry/NAME.toml. The package's manual begins at /usr/share/doc/rowferry/quick-start.md."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// The form of logs and errors [default: journal under systemd, otherwise text]
    #[arg(
        long,
        global = true,
        env = "ROWFERRY_LOG_FORMAT",
        value_name = "FORMAT",
        ignore_case = true,
        display_order = 100
    )]
    pub(crate) log_format: Option<LogFormat>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Look at a source, and write a commented file for it
    Init(InitArgs),
    /// List every problem with its fix, then the plan. Changes nothing
    Check {
        #[command(flatten)]
        pipeline: PipelineArgs,
        /// Check as if `run` were to adopt this table
        #[arg(long, value_name = "TABLE")]
        adopt: Vec<String>,
    },
    /// Create what is missing, copy the tables and follow the log
    Run {
        #[command(flatten)]
        pipeline: PipelineArgs,
        /// Exit once all that was committed before the start is in the target
        #[arg(long)]
        until_caught_up: bool,
        /// Take over this table, or all that match a glob, though the target has rows: copy over them, and remove the rest
        #[arg(long, value_name = "TABLE")]
        adopt: Vec<String>,
    },
    /// Compare every value with the source while writes go on. Exits with 1 if any differs
    Verify {
        #[command(flatten)]
        pipeline: PipelineArgs,
        /// Mend the rows that differ
        #[arg(long)]
        repair: bool,
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Copy tables afresh and remove their old rows, with the target readable throughout
    Recopy {
        #[command(flatten)]
        pipeline: PipelineArgs,
        /// A table, as either side calls it
        #[arg(value_name = "TABLE", required_unless_present = "all", conflicts_with = "all")]
        names: Vec<String>,
        /// Every table. This is also the way back from a lost log or slot
        #[arg(long)]
        all: bool,
    },
    /// List the bad rows that are set aside
    Parked {
        #[command(flatten)]
        pipeline: PipelineArgs,
        /// First read each from the source again. Exits with 1 if any is still bad
        #[arg(long)]
        retry: bool,
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Return once the running daemon has applied all that is committed now
    Wait {
        #[command(flatten)]
        pipeline: PipelineArgs,
        /// Give up after this long, such as 90s or 2h
        #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
        timeout: Duration,
    },
    /// Show each table's progress, the lag and the position, running or stopped
    Status {
        #[command(flatten)]
        pipeline: PipelineArgs,
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
        /// Print again every second
        #[arg(long)]
        watch: bool,
    },
    /// Finish the writes under way, and do no more until `resume`, even after a restart
    Pause(PipelineArgs),
    /// Go on after a pause
    Resume(PipelineArgs),
    /// Have the daemon read its file again, as SIGHUP does, and say whether it took it
    Reload(PipelineArgs),
    /// Remove the slot, the publication and the state. The target's data stays
    Teardown {
        #[command(flatten)]
        pipeline: PipelineArgs,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: PathBuf },
}

#[derive(Args)]
pub(crate) struct InitArgs {
    /// The source, as mysql://, mariadb:// or postgres://user:password@host:port/database
    #[arg(long, value_name = "URL")]
    pub(crate) source: String,
    /// The target, as cassandra://host1,host2:9042/keyspace or hbase://zk1,zk2:2181/namespace [default: Cassandra on this machine]
    #[arg(long, value_name = "URL")]
    pub(crate) target: Option<String>,
    /// A table's name or a glob; repeat for more [default: every table]
    #[arg(long = "table", value_name = "NAME")]
    pub(crate) tables: Vec<String>,
    /// The pipeline's name [default: the database's]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// Where the pipeline is to keep its state [default: NAME.state, or the service's own for a file in /etc/rowferry]
    #[arg(long, value_name = "DIR")]
    pub(crate) state_dir: Option<PathBuf>,
    /// The file to write, which must not exist; `-` is standard output [default: NAME.toml]
    #[arg(short, long, short_alias = 'c', alias = "config", value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
}

#[derive(Args, Clone)]
pub(crate) struct PipelineArgs {
    /// The pipeline's TOML file
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["source", "state_dir"],
          conflicts_with_all = ["source", "target", "tables", "name"])]
    config: Option<PathBuf>,
    /// With no file: the source, as mysql://, mariadb:// or postgres://user:password@host:port/database
    #[arg(long, value_name = "URL", requires = "target")]
    source: Option<String>,
    /// With no file: the target, as cassandra://host1,host2:9042/keyspace or hbase://zk1,zk2:2181/namespace
    #[arg(long, value_name = "URL", requires = "source")]
    target: Option<String>,
    /// With no file: a table's name or a glob; repeat for more [default: every table]
    #[arg(long = "table", value_name = "NAME")]
    tables: Vec<String>,
    /// With no file: the pipeline's name
    #[arg(long, default_value = DEFAULT_NAME)]
    name: String,
    /// Where the pipeline keeps its state [default: NAME.state]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Serve metrics, probes and the status page here while running, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDRESS")]
    metrics_listen: Option<SocketAddr>,
}

impl PipelineArgs {
    pub(crate) fn has_file(&self) -> bool {
        self.config.is_some()
    }

    pub(crate) fn load(self) -> Loaded {
        let (mut config, problems) = match &self.config {
            Some(path) => rowferry_config::load(path),
            None => match self.source.zip(self.target) {
                Some((source, target)) => {
                    Config::from_urls(&self.name, &source, &target, &self.tables)
                }
                None => {
                    let missing = "this command needs --config, or --source and --target";
                    Cli::command().error(ErrorKind::MissingRequiredArgument, missing).exit()
                }
            },
        };
        if let Some(config) = &mut config {
            config.state_dir = self.state_dir.unwrap_or_else(|| config.state_dir.clone());
            config.metrics_listen = self.metrics_listen.or(config.metrics_listen);
        }
        (config, problems)
    }

    /// To reach a pipeline, its state directory is enough.
    pub(crate) fn address(self) -> Result<Address> {
        match (&self.config, &self.source, &self.state_dir) {
            (None, None, Some(dir)) => Ok(Address::of_directory(&self.name, dir)),
            _ => Ok(Address::of(&self.config()?)),
        }
    }

    pub(crate) fn config(self) -> Result<Config> {
        match self.load() {
            (Some(config), problems) if problems.is_empty() => Ok(config),
            (_, problems) => Err(Error::from_all(&problems)),
        }
    }
}
