//! The `rowferry` binary: commands, and the wiring of engine, adapters and store.

mod cli;
mod commands;
mod connector;
mod control;
mod errand;
mod http;
mod logging;
mod output;
mod phrases;
mod progress;
mod reload;
mod systemd;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use rowferry_model::{Error, ErrorKind};

use crate::cli::{Cli, Command};

/// The MySQL driver allocates for each cell, and rows are freed on other threads than made them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXIT_FAILED: u8 = 1;
const EXIT_USAGE: u8 = 2;
const EXIT_HALTED: u8 = 65;
const EXIT_BAD_CONFIG: u8 = 78;

fn main() -> ExitCode {
    let Cli { command, log_format } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(usage) => {
            output::complaint(&usage.to_string());
            return ExitCode::from(EXIT_USAGE);
        }
    };
    logging::start(log_format);
    let outcome = match tokio::runtime::Runtime::new() {
        Ok(runtime) => {
            let outcome = runtime.block_on(dispatch(command));
            runtime.shutdown_timeout(Duration::from_secs(1));
            outcome
        }
        Err(error) => Err(Error::retry(format!("cannot start threads: {error}"))),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    logging::last_words(&error);
    ExitCode::from(match error.kind {
        ErrorKind::Retry | ErrorKind::Replan => EXIT_FAILED,
        ErrorKind::Halt | ErrorKind::BadRow => EXIT_HALTED,
        ErrorKind::Config => EXIT_BAD_CONFIG,
    })
}

async fn dispatch(command: Command) -> rowferry_model::Result<()> {
    match command {
        Command::Init(arguments) => commands::init(arguments).await,
        Command::Check { pipeline, adopt } => commands::check(pipeline.load(), adopt).await,
        Command::Run { pipeline, adopt, until_caught_up } => {
            commands::run(pipeline, adopt, until_caught_up).await
        }
        Command::Verify { pipeline, repair, json } => {
            commands::verify(pipeline.config()?, repair, json).await
        }
        Command::Recopy { pipeline, names, all: _ } => {
            commands::recopy(pipeline.config()?, names).await
        }
        Command::Parked { pipeline, retry: true, json } => {
            commands::retry_parked(pipeline.config()?, json).await
        }
        Command::Parked { pipeline, retry: false, json } => {
            commands::list_parked(&pipeline.address()?.state_dir, json).map(drop)
        }
        Command::Wait { pipeline, timeout } => commands::wait(&pipeline.address()?, timeout).await,
        Command::Status { pipeline, json, watch } => {
            commands::status(&pipeline.address()?, json, watch).await
        }
        Command::Pause(pipeline) => commands::set_paused(&pipeline.address()?, true).await,
        Command::Resume(pipeline) => commands::set_paused(&pipeline.address()?, false).await,
        Command::Reload(pipeline) => commands::reload(&pipeline.address()?).await,
        Command::Teardown { pipeline, yes } => commands::teardown(&pipeline.config()?, yes).await,
        Command::Completions { shell } => commands::completions(shell),
        Command::Man { folder } => commands::man(&folder),
    }
}
