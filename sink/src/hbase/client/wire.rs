//! A socket that carries frames, each after its length. Under Kerberos they may travel sealed.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use rowferry_config::Host;
use rowferry_kerberos::Session;
use rowferry_model::Result;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use super::errors::{malformed, outage};

/// As much as HBase takes in a request. No reply that we ask for comes near it.
pub(crate) const MAX_FRAME_BYTES: usize = 256 << 20;
const GULP_BYTES: usize = 64 << 10;

#[derive(Clone)]
struct Seal {
    session: Arc<Mutex<Session>>,
    encrypts: bool,
}

impl Seal {
    fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().expect("nothing panics while it holds the session")
    }
}

pub(super) struct Inbox {
    socket: OwnedReadHalf,
    received: BytesMut,
    seal: Option<Seal>,
    /// A sealed token need not end where a frame does.
    unsealed: BytesMut,
}

pub(super) struct Outbox {
    socket: OwnedWriteHalf,
    /// Goes out in one write with the first frame.
    pub(super) preamble: &'static [u8],
    seal: Option<Seal>,
}

pub(super) struct Wire {
    pub(super) inbox: Inbox,
    pub(super) outbox: Outbox,
}

impl Wire {
    pub(super) async fn dial(host: &Host) -> Result<Self> {
        let tcp = TcpStream::connect((host.name.as_str(), host.port)).await.map_err(outage)?;
        let keepalive = TcpKeepalive::new().with_time(Duration::from_secs(10));
        tcp.set_nodelay(true)
            .and_then(|()| SockRef::from(&tcp).set_tcp_keepalive(&keepalive))
            .map_err(outage)?;
        let (reader, writer) = tcp.into_split();
        let (received, unsealed) = Default::default();
        Ok(Self {
            inbox: Inbox { socket: reader, received, seal: None, unsealed },
            outbox: Outbox { socket: writer, preamble: &[], seal: None },
        })
    }

    /// Signs all that follows, and if `encrypts` hides it too.
    pub(super) fn seal(&mut self, session: Session, encrypts: bool) {
        self.inbox.seal = Some(Seal { session: Arc::new(Mutex::new(session)), encrypts });
        self.outbox.seal.clone_from(&self.inbox.seal);
    }
}

impl Inbox {
    pub(super) async fn frame(&mut self) -> Result<Bytes> {
        let Some(seal) = self.seal.clone() else { return self.bare_frame().await };
        loop {
            if let Some(frame) = cut_frame(&mut self.unsealed)? {
                return Ok(frame);
            }
            let token = self.bare_frame().await?;
            let plain = seal.session().unseal(&token, seal.encrypts);
            self.unsealed.extend_from_slice(&plain.map_err(outage)?);
        }
    }

    /// Shows the next four bytes, which during a login are not always a length.
    pub(super) async fn peek_number(&mut self) -> Result<i32> {
        loop {
            match self.received.first_chunk() {
                Some(bytes) => return Ok(i32::from_be_bytes(*bytes)),
                None => self.receive().await?,
            }
        }
    }

    pub(super) async fn number(&mut self) -> Result<i32> {
        self.peek_number().await.inspect(|_| self.received.advance(4))
    }

    async fn bare_frame(&mut self) -> Result<Bytes> {
        loop {
            match cut_frame(&mut self.received)? {
                Some(frame) => return Ok(frame),
                None => self.receive().await?,
            }
        }
    }

    async fn receive(&mut self) -> Result<()> {
        self.received.reserve(GULP_BYTES);
        match self.socket.read_buf(&mut self.received).await.map_err(outage)? {
            0 => Err(outage("it closed the connection")),
            _ => Ok(()),
        }
    }
}

fn cut_frame(buffer: &mut BytesMut) -> Result<Option<Bytes>> {
    let Some(length) = buffer.first_chunk().map(|bytes| u32::from_be_bytes(*bytes) as usize) else {
        return Ok(None);
    };
    if length > MAX_FRAME_BYTES {
        return Err(malformed());
    }
    Ok((buffer.len() >= 4 + length).then(|| buffer.split_to(4 + length).freeze().slice(4..)))
}

impl Outbox {
    /// Sends one frame that holds both parts.
    pub(super) async fn frame(&mut self, head: &[u8], tail: &[u8]) -> Result<()> {
        let length_of = |count: usize| (count as u32).to_be_bytes();
        let length = length_of(head.len() + tail.len());
        let sent = match &self.seal {
            None => {
                let start = Buf::chain(std::mem::take(&mut self.preamble), &length[..]);
                self.socket.write_all_buf(&mut start.chain(head).chain(tail)).await
            }
            Some(seal) => {
                let token = seal
                    .session()
                    .seal(&[&length, head, tail].concat(), seal.encrypts)
                    .map_err(outage)?;
                let length = length_of(token.len());
                self.socket.write_all_buf(&mut Buf::chain(&length[..], &token[..])).await
            }
        };
        sent.map_err(outage)
    }
}
