//! The Unix socket in the state directory, over which commands reach a running daemon. A client
//! sends one word on a line and gets one line back.

use std::convert::Infallible;
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rowferry_model::{Error, Result};
use rowferry_pipeline::{Pipeline, Status};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

const SOCKET: &str = "control.sock";
const MAX_REQUEST_BYTES: u64 = 64;
const STATUS_TIMEOUT: Duration = Duration::from_secs(10);

/// A socket's path ends at 108 bytes, so it is reached through an open handle of its directory.
fn short_path(dir: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd()).into()
}

pub(crate) struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// The caller holds the state's lock, so a socket that is there is a dead daemon's.
    pub(crate) fn bind(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(SOCKET);
        let bind = || {
            let _ = std::fs::remove_file(&path);
            let socket = UnixListener::bind(short_path(&File::open(state_dir)?))?;
            std::fs::set_permissions(&path, Permissions::from_mode(0o600)).map(|()| socket)
        };
        let socket = bind()
            .map_err(|error| Error::config(format!("cannot create {}: {error}", path.display())))?;
        Ok(Self { socket, path })
    }

    pub(crate) async fn serve(&self, pipeline: &Pipeline) -> Infallible {
        loop {
            match self.socket.accept().await {
                Ok((client, _)) => drop(tokio::spawn(answer(client, pipeline.clone()))),
                Err(_) => tokio::time::sleep(crate::http::ACCEPT_PAUSE).await,
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

async fn answer(client: UnixStream, pipeline: Pipeline) -> io::Result<()> {
    let (reader, mut writer) = client.into_split();
    let (mut reader, mut request) = (BufReader::new(reader.take(MAX_REQUEST_BYTES)), String::new());
    reader.read_line(&mut request).await?;
    let reply = match request.trim_end() {
        "status" => serde_json::to_string(&pipeline.status())?,
        "wait" => tokio::select! {
            () = pipeline.caught_up() => "caught up".to_owned(),
            _gone = reader.read_u8() => return Ok(()),
        },
        _ => return Ok(()),
    };
    writer.write_all(format!("{reply}\n").as_bytes()).await
}

pub(crate) struct Client(UnixStream);

impl Client {
    /// `None` if no daemon is running.
    pub(crate) async fn connect(state_dir: &Path) -> Result<Option<Self>> {
        let connect = async { UnixStream::connect(short_path(&File::open(state_dir)?)).await };
        match connect.await {
            Ok(stream) => Ok(Some(Self(stream))),
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Ok(None),
                _ => Err(Error::retry(format!("cannot reach {}: {error}", state_dir.display()))
                    .with_fix("run this as the daemon's user")),
            },
        }
    }

    /// `None` if the daemon ended first.
    pub(crate) async fn status(self) -> Result<Option<Status>> {
        let reply = tokio::time::timeout(STATUS_TIMEOUT, self.ask("status")).await;
        let reply = reply.map_err(|_| Error::retry("the daemon is running but does not answer"))?;
        let unreadable = |error| Error::retry(format!("the daemon is of another release: {error}"));
        reply.map(|json| serde_json::from_str(&json).map_err(unreadable)).transpose()
    }

    /// False if the daemon ended first.
    pub(crate) async fn wait(self) -> bool {
        self.ask("wait").await.is_some()
    }

    async fn ask(mut self, request: &str) -> Option<String> {
        self.0.write_all(format!("{request}\n").as_bytes()).await.ok()?;
        let mut reply = String::new();
        BufReader::new(self.0).read_line(&mut reply).await.ok()?;
        reply.ends_with('\n').then_some(reply)
    }
}
