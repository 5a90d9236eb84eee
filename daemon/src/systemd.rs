//! Tells systemd how the pipeline is. Outside a `Type=notify` service, none of this does anything.

use std::convert::Infallible;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use rowferry_model::Error;
use rowferry_pipeline::{Activity, Pipeline};
use sd_notify::NotifyState;

use crate::{logging, phrases};

const SOCKET_VARIABLE: &str = "NOTIFY_SOCKET";

const INTERVAL: Duration = Duration::from_secs(1);
const INTERVAL_AT_START: Duration = Duration::from_millis(50);

/// `systemctl start` waits for the checks, so that it fails if they do. But making a slot or a
/// thousand tables must not hold up a boot. This outlasts the wait for another daemon's lock.
const LONGEST_START: Duration = Duration::from_secs(15);

const MOST_STATUS_BYTES: usize = 500;

/// Runs in the pipeline's own task, so that whatever blocks that starves the watchdog too.
pub(crate) async fn report(pipeline: &Pipeline) -> Infallible {
    if std::env::var_os(SOCKET_VARIABLE).is_none() {
        return std::future::pending().await;
    }
    let (started, watchdog) = (Instant::now(), sd_notify::watchdog_enabled());
    let interval = watchdog.map_or(INTERVAL, |limit| INTERVAL.min(limit / 4));
    let (mut is_ready, mut was_stuck, mut shown) = (false, false, String::new());
    loop {
        let (status, is_stuck) = (pipeline.status(), pipeline.is_stuck());
        let line = one_line(&phrases::headline(&status));
        let becomes_ready = !is_ready
            && (status.activity != Activity::Starting || started.elapsed() > LONGEST_START);
        let news = [
            becomes_ready.then_some(NotifyState::Ready),
            (line != shown).then_some(NotifyState::Status(&line)),
            (watchdog.is_some() && !is_stuck).then_some(NotifyState::Watchdog),
        ];
        tell(&Vec::from_iter(news.into_iter().flatten()));
        if is_stuck && !was_stuck {
            tracing::error!("the pipeline is stuck, so the watchdog is no longer fed");
        }
        (is_ready, was_stuck, shown) = (is_ready || becomes_ready, is_stuck, line);
        tokio::time::sleep(if is_ready { interval } else { INTERVAL_AT_START }).await;
    }
}

pub(crate) fn stopping() {
    tell(&[NotifyState::Stopping]);
}

/// `systemctl status` goes on showing this.
pub(crate) fn ended(failure: Option<&Error>) {
    tell(&[NotifyState::Status(
        &failure.map_or("stopped".into(), |error| one_line(&logging::described(error))),
    )]);
}

pub(crate) async fn while_reloading(reload: impl Future) {
    tell(&Vec::from_iter(
        [NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()),
    ));
    reload.await;
    tell(&[NotifyState::Ready]);
}

/// A line break in a table's name would begin a message of its own.
fn one_line(text: &str) -> String {
    let words =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut line = Vec::from_iter(words).join(" ");
    line.truncate(line.floor_char_boundary(MOST_STATUS_BYTES));
    line
}

/// `sd_notify` can neither reach an abstract socket, nor give up on a full one.
fn tell(news: &[NotifyState<'_>]) {
    let Some(socket) = std::env::var_os(SOCKET_VARIABLE).filter(|_| !news.is_empty()) else {
        return;
    };
    let send = || {
        let address = match socket.as_bytes() {
            [b'@', name @ ..] => SocketAddr::from_abstract_name(name)?,
            _ => SocketAddr::from_pathname(&socket)?,
        };
        let (sender, lines) =
            (UnixDatagram::unbound()?, news.iter().map(|item| format!("{item}\n")));
        sender.set_write_timeout(Some(INTERVAL))?;
        sender.send_to_addr(String::from_iter(lines).as_bytes(), &address)
    };
    if let Err(error) = send() {
        tracing::debug!("cannot tell systemd: {error}");
    }
}
