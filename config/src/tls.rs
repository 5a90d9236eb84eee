//! A URL's TLS parameters, in the spellings of the servers' own clients and JDBC drivers.

use std::path::{Path, PathBuf};

use crate::Protocol;
use crate::secret::locate;

/// In rising order of what is demanded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disabled,
    /// Plain text if the server has no TLS that we can speak.
    Preferred,
    /// Encrypted, to whoever answers.
    Required,
    VerifyCa,
    /// The certificate must also name the host.
    VerifyFull,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tls {
    pub mode: TlsMode,
    /// `None` stands for the system's authorities.
    pub ca_file: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// PostgreSQL's login must prove that it reached the server that ended the TLS connection.
    pub requires_channel_binding: bool,
}

impl Tls {
    pub(crate) fn resolve_paths(&mut self, folder: &Path) {
        let identity = self.identity.iter_mut().flat_map(|(certificate, key)| [certificate, key]);
        self.ca_file.iter_mut().chain(identity).for_each(|path| *path = locate(folder, path));
    }
}

#[derive(Default)]
pub(crate) struct TlsParameters {
    /// The strictest that any parameter asked for.
    mode: Option<TlsMode>,
    ca_file: Option<PathBuf>,
    trusts_system: bool,
    is_switched_on: bool,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    requires_channel_binding: bool,
}

/// Letter case, `-` and `_` differ among clients, and mean nothing.
fn folded(word: &str) -> String {
    word.replace(['-', '_'], "").to_ascii_lowercase()
}

impl TlsParameters {
    /// Gives `false` for a parameter that is not about TLS.
    pub(crate) fn take(&mut self, name: &str, value: String) -> Result<bool, &'static str> {
        use TlsMode::*;
        let mut mode = None;
        match (folded(name).as_str(), folded(&value).as_str()) {
            ("sslmode", "disable" | "disabled") | ("ssl" | "usessl", "false") => {
                mode = Some(Disabled)
            }
            ("sslmode", "allow" | "prefer" | "preferred") => mode = Some(Preferred),
            ("sslmode", "require" | "required" | "trust") => mode = Some(Required),
            ("usessl" | "requiressl", "true") => mode = Some(Required),
            ("sslmode", "verifyca") | ("verifyservercertificate", "true") => mode = Some(VerifyCa),
            ("sslmode", "verifyfull" | "verifyidentity") => mode = Some(VerifyFull),
            // PostgreSQL's JDBC driver verifies in full for this, unless a mode is given.
            ("ssl", "true") => self.is_switched_on = true,
            ("sslrootcert", "system") => self.trusts_system = true,
            ("sslmode", _) => {
                return Err(
                    "has an SSL mode other than disable, prefer, require, verify-ca, verify-full or MySQL's names for those",
                );
            }
            ("requiressl" | "verifyservercertificate", "false") => {}
            ("sslca" | "sslrootcert" | "serversslcert", _) => self.ca_file = Some(value.into()),
            ("sslcert", _) => self.certificate = Some(value.into()),
            ("sslkey", _) => self.key = Some(value.into()),
            ("channelbinding", "require") => self.requires_channel_binding = true,
            ("channelbinding", "prefer" | "disable") => {}
            _ => return Ok(false),
        }
        self.mode = self.mode.max(mode);
        Ok(true)
    }

    pub(crate) fn finish(self, protocol: Protocol) -> Result<Tls, &'static str> {
        use TlsMode::*;
        let needs_tls = self.certificate.is_some() || self.requires_channel_binding;
        let least = match () {
            // A CA file is there to be checked against, as in the servers' own clients.
            _ if self.ca_file.is_some() => VerifyCa,
            _ if needs_tls || self.is_switched_on => Required,
            _ => Disabled,
        };
        let mode = match self.mode {
            None if self.trusts_system || self.is_switched_on => VerifyFull,
            Some(mode) if self.trusts_system && mode < VerifyFull => {
                return Err("trusts the system's authorities, which needs verify-full");
            }
            Some(Disabled) if least > Disabled => return Err("both turns TLS off and sets it up"),
            // CQL has no way to ask whether the server has TLS.
            None if protocol == Protocol::Cassandra => least,
            mode => mode.unwrap_or(Preferred).max(least),
        };
        if mode == Preferred && protocol == Protocol::Cassandra {
            return Err("only prefers TLS, which for Cassandra must be on or off");
        }
        if mode == VerifyCa && self.ca_file.is_none() {
            return Err(
                "verifies the server's authority, but names no CA file in ssl-ca or sslrootcert",
            );
        }
        let identity = match (self.certificate, self.key) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err("needs both a client certificate and its key, or neither"),
        };
        let Self { ca_file, requires_channel_binding, .. } = self;
        Ok(Tls { mode, ca_file, identity, requires_channel_binding })
    }
}

#[cfg(test)]
mod tests {
    use super::TlsMode::*;
    use crate::Endpoint;

    #[test]
    fn no_spelling_gives_less_than_it_asks_for() {
        for (parameters, expected) in [
            ("", Some(Preferred)),
            ("ssl-mode=DISABLED", Some(Disabled)),
            ("useSSL=false", Some(Disabled)),
            ("sslMode=trust", Some(Required)),
            ("useSSL=true&requireSSL=false", Some(Required)),
            ("channel_binding=require", Some(Required)),
            ("sslmode=require&sslrootcert=ca.pem", Some(VerifyCa)),
            ("sslmode=prefer&ssl-ca=ca.pem", Some(VerifyCa)),
            ("ssl=true", Some(VerifyFull)),
            ("ssl=true&sslmode=require", Some(Required)),
            ("sslrootcert=system", Some(VerifyFull)),
            ("sslrootcert=system&sslmode=require", None),
            ("ssl_mode=VERIFY_IDENTITY&sslmode=disable", Some(VerifyFull)),
            ("sslmode=verify-ca", None),
            ("sslmode=disable&ssl-ca=ca.pem", None),
            ("sslmode=verify", None),
            ("sslcert=client.pem", None),
            ("tls=true", None),
        ] {
            let endpoint = Endpoint::source(&format!("postgres://db/shop?{parameters}"));
            assert_eq!(endpoint.ok().map(|endpoint| endpoint.tls.mode), expected, "{parameters}");
        }
    }
}
