//! What the connections to all sources share: dialling, buffered reading, and time limits.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::future::join_all;
use rowferry_config::{Endpoint, Host, Secret};
use rowferry_model::{Error, ErrorKind, Result};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::TcpStream;

use crate::tls::TlsClient;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

/// Long enough for a query that must sort a large table before its first row, or for 1 GiB.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(600);

/// Neither server sends a message of 1 GiB, apart from its framing.
const MAX_MESSAGE_BYTES: usize = 1025 << 20;
const GULP_BYTES: usize = 256 << 10;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// Where a source is, and how to log in there.
pub(crate) struct Access {
    pub(crate) host: Host,
    pub(crate) user: String,
    pub(crate) password: String,
    pub(crate) tls: TlsClient,
}

impl Access {
    pub(crate) fn new(endpoint: &Endpoint) -> Result<Self> {
        let host = endpoint.hosts[0].clone();
        Ok(Self {
            user: endpoint.user.clone().unwrap_or_default(),
            password: endpoint
                .password
                .as_ref()
                .map(Secret::reveal)
                .transpose()?
                .unwrap_or_default(),
            tls: TlsClient::new(&endpoint.tls, &host.name)?,
            host,
        })
    }

    /// Dials and runs `log_in`. Whatever fails is an outage or a bad setting, never a halt.
    pub(crate) async fn connect<C, F>(&self, log_in: impl Fn(TcpStream) -> F) -> Result<C>
    where
        F: Future<Output = Result<C>>,
    {
        let attempt = || within(CONNECT_TIMEOUT, async { log_in(self.dial().await?).await });
        let used_tls = self.tls.is_wanted();
        let mut outcome = attempt().await;
        if outcome.is_err() && used_tls && !self.tls.is_wanted() {
            outcome = attempt().await;
        }
        outcome.map_err(|Error { kind, cause, fix }| {
            let usual = || format!("check the URL and password, and that {} lets us in", self.host);
            let kind = if kind == ErrorKind::Retry { kind } else { ErrorKind::Config };
            Error { kind, cause, fix: fix.or_else(|| Some(usual())) }
        })
    }

    async fn dial(&self) -> Result<TcpStream> {
        let tcp =
            TcpStream::connect((self.host.name.as_str(), self.host.port)).await.map_err(broken)?;
        let keepalive = TcpKeepalive::new().with_time(Duration::from_secs(10));
        tcp.set_nodelay(true)
            .and_then(|()| SockRef::from(&tcp).set_tcp_keepalive(&keepalive))
            .map_err(broken)?;
        Ok(tcp)
    }
}

pub(crate) struct Inbox {
    reader: ReadHalf<Box<dyn Stream>>,
    buffer: BytesMut,
}

pub(crate) struct Outbox(WriteHalf<Box<dyn Stream>>);

pub(crate) fn split(stream: impl Stream + 'static) -> (Inbox, Outbox) {
    let (reader, writer) = tokio::io::split(Box::new(stream) as Box<dyn Stream>);
    (Inbox { reader, buffer: BytesMut::new() }, Outbox(writer))
}

impl Inbox {
    /// Waits until `count` bytes have arrived, and shows all that has. Safe to cancel.
    #[inline]
    pub(crate) async fn peek(&mut self, count: usize) -> Result<&[u8]> {
        while self.buffer.len() < count {
            if count > MAX_MESSAGE_BYTES {
                return Err(unexpected_answer());
            }
            if self.buffer.capacity() < count.max(self.buffer.len() + GULP_BYTES / 4) {
                self.buffer.reserve(GULP_BYTES.max(count - self.buffer.len()));
            }
            if self.reader.read_buf(&mut self.buffer).await.map_err(broken)? == 0 {
                return Err(Error::retry("cannot reach the source: it closed the connection"));
            }
        }
        Ok(&self.buffer)
    }

    /// Takes bytes that [`Inbox::peek`] has shown.
    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Bytes {
        let taken = self.buffer.split_to(count).freeze();
        if count > GULP_BYTES {
            // Otherwise the buffer would keep the size of the largest message for ever.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        taken
    }
}

impl Outbox {
    pub(crate) async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).await.map_err(broken)?;
        self.0.flush().await.map_err(broken)
    }
}

/// Keeps one connection between queries. It is out of its slot while in use, so a cancelled query
/// just closes it.
pub(crate) struct Spare<C>(Mutex<Option<C>>);

impl<C> Spare<C> {
    pub(crate) fn new(conn: C) -> Self {
        Self(Mutex::new(Some(conn)))
    }

    pub(crate) fn take(&self) -> Option<C> {
        self.0.lock().expect("nothing panics here").take()
    }

    /// Keeps the connection, unless the `outcome` of its last use casts doubt on it.
    pub(crate) fn put_back<T>(&self, conn: C, outcome: Result<T>) -> Result<T> {
        if outcome.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Config) {
            *self.0.lock().expect("nothing panics here") = Some(conn);
        }
        outcome
    }
}

/// Opens `most` connections, or fewer if the source is full. Then it leaves room for others.
pub(crate) async fn open_up_to<C, F: Future<Output = Result<C>>>(
    most: usize,
    open: impl Fn() -> F,
) -> Result<Vec<C>> {
    let (mut conns, mut failure) = (Vec::new(), None);
    for outcome in join_all((0..most).map(|_| open())).await {
        outcome.map_or_else(|error| failure = Some(error), |conn| conns.push(conn));
    }
    match failure {
        Some(error) if conns.is_empty() || error.kind != ErrorKind::Retry => return Err(error),
        Some(error) => {
            conns.truncate(conns.len().div_ceil(2));
            tracing::warn!("reading with {} of {most} workers: {}", conns.len(), error.cause);
        }
        None => {}
    }
    Ok(conns)
}

pub(crate) async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Err(Error::retry(format!("the source was silent for {} s", limit.as_secs())));
    tokio::time::timeout(limit, call).await.unwrap_or_else(silent)
}

pub(crate) fn broken(error: io::Error) -> Error {
    rowferry_tls::refusal("source", &error)
        .unwrap_or_else(|| Error::retry(format!("cannot reach the source: {error}")))
}

/// It never quotes the answer, which may hold row values.
pub(crate) fn unexpected_answer() -> Error {
    Error::halt("the source gave an answer of an unexpected form")
}

pub(crate) fn another_server() -> Error {
    Error::retry("another server now answers at the source's address")
}
