//! TLS as a URL asks for it, the same for sources and for Cassandra. `peer` says which of those it is.

mod verifier;

use std::io;
use std::path::Path;
use std::sync::Arc;

use rowferry_config::{Host, Tls, TlsMode};
use rowferry_model::{Error, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CertificateError, ClientConfig};

use crate::verifier::Verifier;

/// A certificate may name the host that is dialled, or any of `aliases`.
pub fn client_config(peer: &str, settings: &Tls, aliases: &[Host]) -> Result<Arc<ClientConfig>> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let trusted = match &settings.ca_file {
        Some(path) => certificates(path)?,
        None if settings.mode == TlsMode::VerifyFull => {
            rustls_native_certs::load_native_certs().certs
        }
        None => Vec::new(),
    };
    let verifier =
        Verifier::new(settings, trusted, aliases, provider.signature_verification_algorithms);
    let unusable = |error| Error::config(format!("cannot set up TLS to the {peer}: {error}"));
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some((chain, key)) = &settings.identity else {
        return Ok(Arc::new(config.with_no_client_auth()));
    };
    let key = PrivateKeyDer::from_pem_slice(read_pem(key)?.as_bytes())
        .map_err(|_| unreadable(key, "it holds no unencrypted key in PEM form"))?;
    let config = config.with_client_auth_cert(certificates(chain)?, key).map_err(|error| {
        unusable(error)
            .with_fix("name a client certificate and its own key in ssl-cert and ssl-key")
    })?;
    Ok(Arc::new(config))
}

/// The error for a failure of TLS that no retry will mend.
pub fn refusal(peer: &str, error: &io::Error) -> Option<Error> {
    use CertificateError::*;
    let error = error.get_ref()?.downcast_ref::<rustls::Error>()?;
    let fix = match error {
        rustls::Error::InvalidCertificate(NotValidForNameContext { .. }) => {
            "use a host that the certificate has as a subject alternative name, or the mode verify-ca".into()
        }
        rustls::Error::InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }) => {
            format!("renew the {peer}'s certificate, or set this machine's clock")
        }
        rustls::Error::InvalidCertificate(_) => {
            "name the file of the certificate's authority in ssl-ca or sslrootcert".into()
        }
        rustls::Error::AlertReceived(_) | rustls::Error::PeerIncompatible(_) => {
            format!("check the client certificate, and that the {peer} allows TLS 1.2 or later")
        }
        _ => return None,
    };
    Some(Error::config(format!("TLS to the {peer} failed: {error}")).with_fix(fix))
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
