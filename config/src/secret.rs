//! Passwords. They are read only when a connection needs them, and never printed.

use std::fmt;
use std::path::{Path, PathBuf};

use rowferry_model::{Error, Result};

/// A relative path starts from `folder`, unless systemd has passed the file as a credential. It
/// names those of a folder with `_` for `/`. So one setting serves the service and root's commands.
pub(crate) fn locate(folder: &Path, path: &Path) -> PathBuf {
    let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").filter(|_| path.is_relative());
    let name = path.to_string_lossy().trim_start_matches("./").replace('/', "_");
    let credential = credentials.map(|credentials| Path::new(&credentials).join(name));
    credential.filter(|file| file.exists()).unwrap_or_else(|| folder.join(path))
}

#[derive(Clone, PartialEq, Eq)]
pub enum Secret {
    Literal(String),
    File(PathBuf),
    Env(String),
}

impl Secret {
    pub fn reveal(&self) -> Result<String> {
        match self {
            Self::Literal(password) => Ok(password.clone()),
            Self::File(path) => {
                let text = std::fs::read_to_string(path).map_err(|error| {
                    Error::config(format!("cannot read password_file {}: {error}", path.display()))
                })?;
                Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
            }
            // The error of `var` would quote a value that is not Unicode.
            Self::Env(name) => std::env::var(name).map_err(|_| {
                Error::config(format!("password_env names {name}, which is unset or not UTF-8"))
            }),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
