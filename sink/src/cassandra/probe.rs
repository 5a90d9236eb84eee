//! Tells a disagreement about TLS from an outage. The driver reports both as a broken connection.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rowferry_config::{Endpoint, Host, Tls, TlsMode};
use rowferry_model::{Error, ErrorKind};
use rustls::ClientConfig;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

const TIMEOUT: Duration = Duration::from_secs(5);

/// An OPTIONS request in version 4 of the protocol, which needs no login.
const OPTIONS: [u8; 9] = [4, 0, 0, 0, 5, 0, 0, 0, 0];

/// `tls` is what the driver was given.
pub(super) async fn tls_problem(
    endpoint: &Endpoint,
    tls: Option<Arc<ClientConfig>>,
) -> Option<Error> {
    let probe = async |host| match &tls {
        Some(config) => refusal(host, config.clone()).await,
        None => demand(host, &endpoint.tls).await,
    };
    let each = endpoint.hosts.iter().map(|host| tokio::time::timeout(TIMEOUT, probe(host)));
    let problems = Vec::from_iter(join_all(each).await.into_iter().flatten().flatten());
    // A host that is only down may take us once it is back.
    let kind =
        if problems.len() < endpoint.hosts.len() { ErrorKind::Retry } else { ErrorKind::Config };
    problems.into_iter().next().map(|problem| Error { kind, ..problem })
}

async fn refusal(host: &Host, config: Arc<ClientConfig>) -> Option<Error> {
    let error = greet_over_tls(host, config).await.err()?;
    if let Some(refusal) = rowferry_tls::refusal("target", &error) {
        return Some(refusal);
    }
    greet_in_plain_text(host).await.ok()?;
    Some(
        Error::config(format!("the URL requires TLS, but the target does not offer it at {host}"))
            .with_fix("turn on client_encryption_options in cassandra.yaml"),
    )
}

/// Whether the node hangs up on plain text but answers in TLS, if only to ask for a certificate.
async fn demand(host: &Host, settings: &Tls) -> Option<Error> {
    greet_in_plain_text(host).await.err()?;
    let any_certificate = Tls { mode: TlsMode::Required, ..settings.clone() };
    let config = rowferry_tls::client_config("target", &any_certificate, &[]).ok()?;
    if let Err(error) = greet_over_tls(host, config).await {
        rowferry_tls::refusal("target", &error)?;
    }
    Some(
        Error::config(format!("the target requires TLS at {host}"))
            .with_fix("add ?sslmode=verify-full&ssl-ca=FILE to the target URL"),
    )
}

async fn greet_in_plain_text(host: &Host) -> io::Result<()> {
    let mut tcp = TcpStream::connect((host.name.as_str(), host.port)).await?;
    tcp.write_all(&OPTIONS).await?;
    // A response has its version's high bit set, and no TLS record does.
    match tcp.read_u8().await? {
        0x80.. => Ok(()),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// In TLS 1.3 a client's certificate is refused only after the handshake.
async fn greet_over_tls(host: &Host, config: Arc<ClientConfig>) -> io::Result<()> {
    let tcp = TcpStream::connect((host.name.as_str(), host.port)).await?;
    let name = host.name.clone().try_into().map_err(io::Error::other)?;
    let mut stream = TlsConnector::from(config).connect(name, tcp).await?;
    // If this fails, the reason is still there to be read.
    let _ = stream.write_all(&OPTIONS).await;
    stream.read_u8().await.map(drop)
}
