//! One connection to one service of a server, with any number of calls under way.
//!
//! A task of its own does the writing, so a caller that is cancelled cannot leave half a frame.
//! Once anything goes wrong, every call fails and the connection is never used again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use rowferry_config::Host;
use rowferry_config::hbase::Login;
use rowferry_model::Result;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::errors::{Fault, malformed, outage};
use super::wire::{Inbox, Outbox, Wire};
use super::{cell, proto, sasl};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// The server is told, and drops a call that has queued for longer.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Stands for a call's id when the server gives up on the connection.
const FATAL: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Service {
    Master,
    Regions,
    /// Either kind of server has this one.
    Registry {
        on_master: bool,
    },
}

/// A request's message, and its cell block.
pub(super) type Body<M> = (M, Vec<u8>);

/// A reply's message, and its cell block.
type Reply = Result<(Bytes, Bytes), Fault>;

#[derive(Default)]
struct Calls {
    next_id: u32,
    waiting: HashMap<u32, oneshot::Sender<Reply>>,
    failure: Option<Fault>,
}

pub(super) struct Connection {
    host: Host,
    calls: Arc<Mutex<Calls>>,
    frames: mpsc::Sender<[Vec<u8>; 2]>,
    task: JoinHandle<()>,
}

impl Connection {
    pub(super) async fn open(host: &Host, service: Service, login: &Login) -> Result<Self> {
        let greeted = timeout(CONNECT_TIMEOUT, greet(host, service, login)).await;
        let greeted = greeted.unwrap_or_else(|_| Err(silence(CONNECT_TIMEOUT)));
        let Wire { inbox, outbox } = greeted.map_err(|error| error.at(host))?;
        let (calls, (frames, queue)) = (Arc::<Mutex<Calls>>::default(), mpsc::channel(1));
        let (shared, place) = (calls.clone(), host.clone());
        let task = tokio::spawn(async move {
            // A server that hangs up says why first, so a failed write leaves the word to the reader.
            let writing = async {
                let error = write_frames(outbox, queue).await;
                tokio::time::sleep(Duration::from_millis(100)).await;
                error.into()
            };
            let Fault { class, error } = tokio::select! {
                fault = read_replies(inbox, &shared) => fault,
                fault = writing => fault,
            };
            lock(&shared).fail(Fault { class, error: error.at(place) });
        });
        Ok(Self { host: host.clone(), calls, frames, task })
    }

    pub(super) fn has_failed(&self) -> bool {
        lock(&self.calls).failure.is_some()
    }

    /// The `body` is made only when the socket is ready for it, so waiting calls cost no memory.
    pub(super) async fn call<M: Message, R: Message + Default>(
        &self,
        method: &str,
        body: impl FnOnce() -> Body<M>,
    ) -> Result<(R, Bytes), Fault> {
        let exchange = async {
            let (sender, reply) = oneshot::channel();
            let turn = self.frames.reserve().await;
            let call_id = lock(&self.calls).add(sender)?;
            if let Ok(turn) = turn {
                turn.send(frame(call_id, method, body()));
            }
            reply.await.unwrap_or_else(|_| Err(outage("the connection was closed").into()))
        };
        let (message, cells) = timeout(CALL_TIMEOUT, exchange).await.unwrap_or_else(|_| {
            let fault = Fault::from(silence(CALL_TIMEOUT).at(&self.host));
            self.task.abort();
            lock(&self.calls).fail(fault.clone());
            Err(fault)
        })?;
        Ok((R::decode_length_delimited(message).map_err(|_| malformed().at(&self.host))?, cells))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Calls {
    fn add(&mut self, caller: oneshot::Sender<Reply>) -> Result<u32, Fault> {
        self.failure.clone().map_or(Ok(()), Err)?;
        // The server takes negative ids for its own.
        self.next_id = (self.next_id + 1) % (1 << 31);
        self.waiting.insert(self.next_id, caller);
        Ok(self.next_id)
    }

    fn fail(&mut self, fault: Fault) {
        self.waiting.drain().for_each(|(_, caller)| drop(caller.send(Err(fault.clone()))));
        self.failure.get_or_insert(fault);
    }
}

fn lock(calls: &Mutex<Calls>) -> MutexGuard<'_, Calls> {
    calls.lock().expect("nothing panics while it holds the calls")
}

fn silence(limit: Duration) -> rowferry_model::Error {
    outage(format_args!("it was silent for {} s", limit.as_secs()))
}

async fn greet(host: &Host, service: Service, login: &Login) -> Result<Wire> {
    let mut wire = Wire::dial(host).await?;
    let user_info = match login {
        Login::Simple { user } => {
            wire.outbox.preamble = b"HBas\0\x50";
            Some(proto::UserInformation { effective_user: user.clone() })
        }
        // A user named beside the ticket's would be taken for one that we act for.
        Login::Kerberos(kerberos) => {
            wire.outbox.preamble = b"HBas\0\x51";
            let pattern = match service {
                Service::Master | Service::Registry { on_master: true } => {
                    &kerberos.master_principal
                }
                _ => &kerberos.region_server_principal,
            };
            sasl::log_in(&mut wire, kerberos, pattern, &host.name).await?;
            None
        }
    };
    let service_name = match service {
        Service::Master => "MasterService",
        Service::Regions => "ClientService",
        Service::Registry { .. } => "ClientMetaService",
    };
    // The version tells the server which behaviour we expect.
    let version =
        proto::VersionInfo { version: "2.6.0".into(), major: 2, minor: 6, ..Default::default() };
    let header = proto::ConnectionHeader {
        user_info,
        service_name: service_name.into(),
        cell_block_codec_class: cell::CODEC.into(),
        version_info: Some(version),
    };
    wire.outbox.frame(&header.encode_to_vec(), &[]).await?;
    Ok(wire)
}

fn frame(call_id: u32, method: &str, (message, cells): Body<impl Message>) -> [Vec<u8>; 2] {
    let header = proto::RequestHeader {
        call_id,
        method_name: method.into(),
        request_param: true,
        cell_block_meta: (!cells.is_empty())
            .then_some(proto::CellBlockMeta { length: cells.len() as u32 }),
        timeout_millis: CALL_TIMEOUT.as_millis() as u32,
    };
    let mut head = header.encode_length_delimited_to_vec();
    message.encode_length_delimited(&mut head).expect("a vector grows");
    [head, cells]
}

async fn write_frames(
    mut outbox: Outbox,
    mut queue: mpsc::Receiver<[Vec<u8>; 2]>,
) -> rowferry_model::Error {
    while let Some([head, cells]) = queue.recv().await {
        if let Err(error) = outbox.frame(&head, &cells).await {
            return error;
        }
    }
    outage("the connection was closed")
}

async fn read_replies(mut inbox: Inbox, calls: &Mutex<Calls>) -> Fault {
    loop {
        let (caller, reply) = match inbox.frame().await.and_then(parse_reply) {
            Err(error) => return error.into(),
            Ok((FATAL, Err(fault))) => return fault,
            Ok((call_id, reply)) => (lock(calls).waiting.remove(&call_id), reply),
        };
        let Some(caller) = caller else { return malformed().into() };
        let _ = caller.send(reply);
    }
}

fn parse_reply(mut frame: Bytes) -> Result<(u32, Reply)> {
    let header =
        proto::ResponseHeader::decode_length_delimited(&mut frame).map_err(|_| malformed())?;
    if let Some(thrown) = header.exception {
        let fault = Fault::thrown(&thrown.class_name, &thrown.stack_trace, thrown.do_not_retry);
        return Ok((header.call_id, Err(fault)));
    }
    let cell_bytes = header.cell_block_meta.map_or(0, |block| block.length as usize);
    let cells = frame.split_off(frame.len().checked_sub(cell_bytes).ok_or_else(malformed)?);
    Ok((header.call_id, Ok((frame, cells))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_reply_is_an_error_or_is_cut_within_its_frame() {
        let block = Some(proto::CellBlockMeta { length: 3 });
        let header = proto::ResponseHeader { call_id: 5, exception: None, cell_block_meta: block };
        let whole = [&header.encode_length_delimited_to_vec()[..], b"\0", b"abc"].concat();
        let (call_id, reply) = parse_reply(whole.clone().into()).unwrap();
        assert_eq!((call_id, reply.unwrap()), (5, ("\0".into(), "abc".into())));
        let (mut random, mut errors) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let mut damaged = whole[..random.usize(1..=whole.len())].to_vec();
            let at = random.usize(..damaged.len());
            damaged[at] = random.u8(..);
            match parse_reply(damaged.into()) {
                Ok((_, Ok((message, cells)))) => assert!(message.len() + cells.len() < whole.len()),
                _ => errors += 1,
            }
        }
        assert!(errors > 10_000);
    }
}
