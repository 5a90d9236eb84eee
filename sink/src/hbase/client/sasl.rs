//! A Kerberos login, by SASL's GSSAPI mechanism (RFC 4752).

use std::collections::BTreeSet;
use std::sync::Mutex;

use bytes::Bytes;
use rowferry_config::hbase::{Kerberos, Protection};
use rowferry_kerberos::{Session, refusal};
use rowferry_model::{Error, ErrorKind, Result};
use tokio::sync::Semaphore;

use super::errors::{malformed, outage};
use super::wire::{Inbox, Wire};

/// Stands for a token's length when the server has no Kerberos.
const SWITCH_TO_SIMPLE: i32 = -88;

/// The largest token that we take. HBase holds neither side to it.
const MAX_TOKEN_BYTES: [u8; 3] = [0xff; 3];

/// The servers' principals, as configured, to which a login has worked.
static PROVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A login that is abandoned goes on blocking its thread, so those behind it must not start.
static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);

/// A login that has never worked is a bad setting. Once it has, a failure counts as an outage,
/// since a new ticket or keytab mends it without a restart.
pub(super) async fn log_in(
    wire: &mut Wire,
    login: &Kerberos,
    pattern: &str,
    host: &str,
) -> Result<()> {
    let outcome = negotiate(wire, login, pattern.replace("_HOST", &host.to_lowercase())).await;
    let mut proven = PROVEN.lock().expect("nothing panics while it holds these");
    match outcome {
        Ok(()) => {
            proven.insert(pattern.into());
            Ok(())
        }
        Err(error) if proven.contains(pattern) => Err(Error { kind: ErrorKind::Retry, ..error }),
        Err(error) => Err(error),
    }
}

async fn negotiate(wire: &mut Wire, login: &Kerberos, service: String) -> Result<()> {
    let Kerberos { keytab, principal, .. } = login.clone();
    let turn = ONE_AT_A_TIME.acquire().await.map_err(outage)?;
    let start = move || {
        let _turn = turn;
        Session::start(keytab.as_deref(), principal.as_deref(), &service)
    };
    let (mut session, token) = tokio::task::spawn_blocking(start).await.map_err(outage)??;
    wire.outbox.frame(&token, &[]).await?;
    session.finish(&challenge(&mut wire.inbox).await?)?;
    wire.outbox.frame(&[], &[]).await?;

    let [offered, _, _, _] = session.unseal(&challenge(&mut wire.inbox).await?, false)?[..] else {
        return Err(malformed());
    };
    let bit = |level: Protection| 1 << level as u8;
    let is_offered = |level: &Protection| offered & bit(*level) != 0;
    let Some(chosen) = login.protections.iter().copied().find(is_offered) else {
        let offered = Protection::STRONGEST_FIRST.into_iter().filter(is_offered);
        let offered = Vec::from_iter(offered.map(Protection::name)).join(",");
        return Err(Error::config(format!("the target offers only the protection {offered}"))
            .with_fix("give hbase.rpc.protection a level that both sides allow"));
    };
    let is_sealed = chosen != Protection::Authentication;
    let [a, b, c] = if is_sealed { MAX_TOKEN_BYTES } else { [0; 3] };
    wire.outbox.frame(&session.seal(&[bit(chosen), a, b, c], false)?, &[]).await?;
    if is_sealed {
        wire.seal(session, chosen == Protection::Privacy);
    }
    Ok(())
}

async fn challenge(inbox: &mut Inbox) -> Result<Bytes> {
    match inbox.number().await? {
        // Going on would let anybody pose as the cluster.
        0 if inbox.peek_number().await? == SWITCH_TO_SIMPLE => {
            Err(Error::config("Kerberos is configured, but the target does not use it")
                .with_fix("set hbase.security.authentication to simple, or check the target URL"))
        }
        0 => inbox.frame().await,
        1 => {
            let class = inbox.frame().await?;
            let message =
                if inbox.peek_number().await? < 0 { class } else { inbox.frame().await? };
            Err(refusal(format_args!(
                "the target says: {:.400}",
                String::from_utf8_lossy(&message)
            ))
            .with_fix(
                "check hbase.master.kerberos.principal and hbase.regionserver.kerberos.principal",
            ))
        }
        _ => Err(malformed()),
    }
}
