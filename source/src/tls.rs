//! TLS to a source. Only the preferring mode ever falls back, to plain text; no mode that
//! verifies falls back to anything.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aws_lc_rs::digest;
use rowferry_config::{Tls, TlsMode};
use rowferry_model::{Error, ErrorKind, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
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
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let trusted = match &settings.ca_file {
            Some(path) => certificates(path)?,
            None if settings.mode == TlsMode::VerifyFull => {
                rustls_native_certs::load_native_certs().certs
            }
            None => Vec::new(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let verifier = Verifier {
            mode: settings.mode,
            needs_proof_of_key: settings.mode >= TlsMode::VerifyCa
                || settings.requires_channel_binding,
            trusted,
            roots,
            algorithms: provider.signature_verification_algorithms,
        };
        let unusable = |error| Error::config(format!("cannot set up TLS to the source: {error}"));
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match &settings.identity {
            Some((chain, key)) => {
                let key = PrivateKeyDer::from_pem_slice(read_pem(key)?.as_bytes())
                    .map_err(|_| unreadable(key, "it holds no unencrypted key in PEM form"))?;
                config.with_client_auth_cert(certificates(chain)?, key).map_err(unusable)?
            }
            None => config.with_no_client_auth(),
        };
        Ok(Self {
            mode: settings.mode,
            requires_channel_binding: settings.requires_channel_binding,
            connector: Arc::new(config).into(),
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

/// The error for a failure of TLS that no retry will mend.
pub(crate) fn refusal(error: &io::Error) -> Option<Error> {
    let error = error.get_ref()?.downcast_ref::<rustls::Error>()?;
    let fix = match error {
        rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. }) => {
            "use a host that the certificate has as a subject alternative name, or the mode verify-ca"
        }
        rustls::Error::InvalidCertificate(_) => {
            "name the file of the certificate's authority in ssl-ca or sslrootcert"
        }
        rustls::Error::AlertReceived(_) | rustls::Error::PeerIncompatible(_) => {
            "check the client certificate, and that the source allows TLS 1.2 or later"
        }
        _ => return None,
    };
    Some(Error::config(format!("TLS to the source failed: {error}")).with_fix(fix))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes()).collect();
    let found = found.map_err(|error| unreadable(path, error))?;
    if found.is_empty() {
        return Err(unreadable(path, "it holds no certificate in PEM form"));
    }
    Ok(found)
}

fn read_pem(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).map_err(|error| unreadable(path, error))?;
    Ok(text.replace('\u{feff}', ""))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::config(format!("cannot read {}: {cause}", path.display()))
}

#[derive(Debug)]
struct Verifier {
    mode: TlsMode,
    /// Where any certificate will do, so will one too old in form to be read.
    needs_proof_of_key: bool,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode >= TlsMode::VerifyCa {
            let parsed = ParsedCertificate::try_from(certificate)?;
            // A self-signed certificate that is its own CA file has no chain to follow.
            if !(self.trusted.contains(certificate) && is_current(certificate, now)) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.mode == TlsMode::VerifyFull {
                verify_server_name(&parsed, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if !self.needs_proof_of_key {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if !self.needs_proof_of_key {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn is_current(certificate: &[u8], now: UnixTime) -> bool {
    Certificate::from_der(certificate).is_ok_and(|certificate| {
        let validity = certificate.tbs_certificate().validity();
        let [from, to] =
            [validity.not_before, validity.not_after].map(|time| time.to_unix_duration());
        (from.as_secs()..=to.as_secs()).contains(&now.as_secs())
    })
}
