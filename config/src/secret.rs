//! Passwords. They are read only when a connection needs them, and never printed.

use std::fmt;
use std::path::PathBuf;

use rowferry_model::{Error, Result};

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
