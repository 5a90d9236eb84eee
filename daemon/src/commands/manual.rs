//! Man pages and shell completions, made from the command line's own definition.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use rowferry_model::{Error, Result};

use crate::cli::Cli;
use crate::output;

pub(crate) fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rowferry", &mut script);
    output::result(&String::from_utf8_lossy(&script));
    Ok(())
}

pub(crate) fn man(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .map_err(|error| Error::retry(format!("cannot write {}: {error}", folder.display())))
}
