//! The Unix socket in the state directory, over which commands reach a running daemon. The
//! daemon says on a line what it replicates. A client sends a word, an order or an errand on a line, and gets a line back.

use std::convert::Infallible;
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rowferry_config::Config;
use rowferry_model::{Error, Result};
use rowferry_pipeline::{Activity, Pipeline, Status};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::errand::Errand;
use crate::reload::Reloader;

const SOCKET: &str = "control.sock";
const MAX_REQUEST_BYTES: u64 = 8 << 20;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// A socket's path ends at 108 bytes, so it is reached through an open handle of its directory.
fn short_path(dir: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd()).into()
}

/// Where a pipeline is.
pub(crate) struct Address {
    pub(crate) name: String,
    pub(crate) state_dir: PathBuf,
    /// Quick starts in one folder share a state directory, so a client may mean another daemon.
    greeting: Option<String>,
}

impl Address {
    pub(crate) fn of(config: &Config) -> Self {
        Self {
            greeting: Some(greeting(config)),
            ..Self::of_directory(&config.name, &config.state_dir)
        }
    }

    pub(crate) fn of_directory(name: &str, state_dir: &Path) -> Self {
        Self { name: name.to_owned(), state_dir: state_dir.to_owned(), greeting: None }
    }
}

fn greeting(config: &Config) -> String {
    format!("{:?} into {:?}\n", config.source.database, config.target.space())
}

/// What only the daemon itself can do.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Pause,
    Resume,
    Reload,
}

pub(crate) struct Listener {
    greeting: String,
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// The caller holds the state's lock, so a socket that is there is a dead daemon's.
    pub(crate) fn bind(config: &Config) -> Result<Self> {
        let state_dir = &config.state_dir;
        let path = state_dir.join(SOCKET);
        let bind = || {
            remove_socket(state_dir);
            let socket = UnixListener::bind(short_path(&File::open(state_dir)?))?;
            std::fs::set_permissions(&path, Permissions::from_mode(0o600)).map(|()| socket)
        };
        let socket = bind()
            .map_err(|error| Error::config(format!("cannot create {}: {error}", path.display())))?;
        Ok(Self { greeting: greeting(config), socket, path })
    }

    pub(crate) async fn serve(&self, pipeline: &Pipeline, reloader: &Arc<Reloader>) -> Infallible {
        loop {
            match self.socket.accept().await {
                Ok((client, _)) => drop(tokio::spawn(answer(
                    client,
                    self.greeting.clone(),
                    pipeline.clone(),
                    reloader.clone(),
                ))),
                Err(_) => tokio::time::sleep(crate::http::ACCEPT_PAUSE).await,
            }
        }
    }
}

/// Removes what a killed daemon left. The caller holds the state's lock.
pub(crate) fn remove_socket(state_dir: &Path) {
    let _ = std::fs::remove_file(state_dir.join(SOCKET));
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

async fn answer(
    client: UnixStream,
    greeting: String,
    pipeline: Pipeline,
    reloader: Arc<Reloader>,
) -> io::Result<()> {
    let (reader, mut writer) = client.into_split();
    writer.write_all(greeting.as_bytes()).await?;
    let (mut reader, mut request) = (BufReader::new(reader.take(MAX_REQUEST_BYTES)), String::new());
    reader.read_line(&mut request).await?;
    if request != "status\n" {
        // What is asked after a SIGHUP is meant for the new settings.
        reloader.outlast_reloads().await;
    }
    let reply = match request.trim_end() {
        "status" => serde_json::to_string(&pipeline.status())?,
        // A daemon that is draining leaves the answer to its successor, whose tables may differ.
        "wait" if pipeline.status().activity != Activity::Stopping => tokio::select! {
            () = pipeline.caught_up() => "caught up".to_owned(),
            _gone = reader.read_u8() => return Ok(()),
        },
        "wait" => return Ok(()),
        other if let Ok(order) = serde_json::from_str(other) => {
            serde_json::to_string(&match order {
                Order::Pause => pipeline.pause().await,
                Order::Resume => pipeline.resume().await,
                Order::Reload => reloader.reload(&pipeline).await,
            })?
        }
        other => {
            let errand: Errand = serde_json::from_str(other)?;
            let perform = async {
                errand.begin(&pipeline).await?;
                errand.finish(&pipeline).await
            };
            tokio::select! {
                outcome = perform => serde_json::to_string(&outcome)?,
                _gone = reader.read_u8() => return Ok(()),
            }
        }
    };
    writer.write_all(format!("{reply}\n").as_bytes()).await
}

pub(crate) struct Client(BufReader<UnixStream>);

impl Client {
    /// `None` if no daemon is running.
    pub(crate) async fn connect(address: &Address) -> Result<Option<Self>> {
        let state_dir = address.state_dir.display();
        let connect =
            async { UnixStream::connect(short_path(&File::open(&address.state_dir)?)).await };
        let mut client = match connect.await {
            Ok(stream) => Self(BufReader::new(stream)),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
                ) =>
            {
                return Ok(None);
            }
            Err(error) => {
                return Err(Error::retry(format!("cannot reach {state_dir}: {error}"))
                    .with_fix("run this as the daemon's user"));
            }
        };
        match promptly(client.line()).await? {
            Some(found) if address.greeting.as_ref().is_some_and(|meant| *meant != found) => {
                let cause = format!("the daemon on {state_dir} replicates {}", found.trim_end());
                Err(Error::config(cause).with_fix("give each pipeline its own state directory"))
            }
            found => Ok(found.map(|_| client)),
        }
    }

    /// `None` if the daemon ended first.
    pub(crate) async fn status(self) -> Result<Option<Status>> {
        let reply = promptly(self.ask("status")).await?;
        reply.map(|json| serde_json::from_str(&json).map_err(unreadable)).transpose()
    }

    /// False if the daemon ended first.
    pub(crate) async fn wait(self) -> bool {
        self.ask("wait").await.is_some()
    }

    /// `None` if the daemon ended first.
    pub(crate) async fn perform<T: DeserializeOwned>(
        self,
        errand_or_order: &impl Serialize,
    ) -> Option<Result<T>> {
        let reply = self.ask(&serde_json::to_string(errand_or_order).ok()?).await?;
        Some(serde_json::from_str(&reply).unwrap_or_else(|error| Err(unreadable(error))))
    }

    async fn ask(mut self, request: &str) -> Option<String> {
        self.0.write_all(format!("{request}\n").as_bytes()).await.ok()?;
        self.line().await
    }

    async fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.0.read_line(&mut line).await.ok()?;
        line.ends_with('\n').then_some(line)
    }
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::retry(format!("the daemon is of another release: {error}"))
}

async fn promptly<T>(answer: impl Future<Output = T>) -> Result<T> {
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, answer).await;
    answer.map_err(|_| Error::retry("the daemon is running but does not answer"))
}
