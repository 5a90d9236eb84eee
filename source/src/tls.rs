//! TLS to a source. Only the preferring mode ever falls back, to plain text; no mode that
//! verifies falls back to anything.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aws_lc_rs::digest;
use rowferry_config::{Tls, TlsMode};
use rowferry_model::{Error, ErrorKind, Result};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use crate::net::broken;

pub(crate) struct TlsClient {
    mode: TlsMode,
    pub(crate) requires_channel_binding: bool,
    connector: TlsConnector,
    host: String,
    /// TLS was only preferred, and the server's cannot be spoken.
    has_given_up: AtomicBool,
}

impl TlsClient {
    pub(crate) fn new(settings: &Tls, host: &str) -> Result<Self> {
        Ok(Self {
            mode: settings.mode,
            requires_channel_binding: settings.requires_channel_binding,
            connector: rowferry_tls::client_config("source", settings, &[])?.into(),
            host: host.to_owned(),
            has_given_up: AtomicBool::new(false),
        })
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.mode > TlsMode::Disabled && !self.has_given_up.load(Relaxed)
    }

    /// Whether to go on with TLS. Fails if it is required but not offered.
    pub(crate) fn agree(&self, is_offered: bool) -> Result<bool> {
        if self.mode >= TlsMode::Required && !is_offered {
            return Err(Error::config("the URL requires TLS, but the source does not offer it")
                .with_fix("turn TLS on at the source"));
        }
        Ok(is_offered && self.is_wanted())
    }

    pub(crate) async fn upgrade(&self, tcp: TcpStream) -> Result<TlsStream<TcpStream>> {
        let handshake = async {
            let name = ServerName::try_from(self.host.clone());
            let name = name.map_err(|_| Error::config("TLS cannot name the source's host"))?;
            self.connector.connect(name, tcp).await.map_err(broken)
        };
        handshake.await.inspect_err(|error| {
            if self.mode == TlsMode::Preferred && error.kind == ErrorKind::Config {
                tracing::warn!(
                    "going on in plain text, since the URL does not require TLS: {}",
                    error.cause
                );
                self.has_given_up.store(true, Relaxed);
            }
        })
    }
}

/// What binds a login to this connection: the hash of the server's certificate, as in RFC 5929.
pub(crate) fn server_end_point(stream: &TlsStream<TcpStream>) -> Option<Vec<u8>> {
    let certificate = stream.get_ref().1.peer_certificates()?.first()?;
    let signed_with = Certificate::from_der(certificate).ok()?.signature_algorithm().oid;
    let algorithm = match signed_with.to_string().as_str() {
        // RSA and ECDSA, with each hash.
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" => &digest::SHA384,
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" => &digest::SHA512,
        _ => &digest::SHA256,
    };
    Some(digest::digest(algorithm, certificate).as_ref().to_vec())
}
