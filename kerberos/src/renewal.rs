//! Renews the ticket in the cache with `kinit -R`, as Hadoop's clients do, since GSS-API cannot.

use std::process::{Command, Stdio};
use std::sync::{Once, PoisonError};
use std::time::Duration;

use crate::CACHE;
use crate::gss::Credentials;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// Somebody may put a shorter ticket into the cache meanwhile.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const PAUSE_WITHOUT_TICKET: Duration = Duration::from_secs(10);

/// Runs for the rest of the process, so that the ticket outlives an outage of either end.
pub(crate) fn start(principal: Option<&str>) {
    static STARTED: Once = Once::new();
    let principal = principal.map(str::to_owned);
    STARTED.call_once(|| {
        let started =
            std::thread::Builder::new().spawn(move || renew_for_ever(principal.as_deref()));
        if let Err(error) = started {
            tracing::warn!("the Kerberos ticket will not be renewed: {error}");
        }
    });
}

fn renew_for_ever(principal: Option<&str>) {
    let mut last_failure = None;
    loop {
        let pause = time_left(principal).map_or(PAUSE_WITHOUT_TICKET, |left| left / 2);
        std::thread::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        let failure = renew(principal).err();
        if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::warn!(
                "cannot renew the Kerberos ticket, so run kinit before it ends: {cause}"
            );
        }
        last_failure = failure;
    }
}

fn time_left(principal: Option<&str>) -> Option<Duration> {
    Credentials::acquire(principal, &[]).map(|ticket| ticket.time_left).ok()
}

fn renew(principal: Option<&str>) -> Result<(), String> {
    let before = time_left(principal);
    let _cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    let kinit =
        Command::new("kinit").args(["-R", "--"]).args(principal).stdin(Stdio::null()).output();
    match kinit.map_err(|error| format!("kinit: {error}"))? {
        output if output.status.success() && time_left(principal) > before => Ok(()),
        output if output.status.success() => Err("it is at the end of its renewable life".into()),
        output => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
    }
}
