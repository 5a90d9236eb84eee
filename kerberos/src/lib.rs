//! Kerberos for a client, from a keytab or from the ticket cache. Logging in blocks.

mod gss;
mod renewal;

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rowferry_model::{Error, Result};

use crate::gss::{Context, Credentials, Failure};

/// No KDC answers; none can be resolved; the KDC is out of service.
const KDC_OUTAGES: [i32; 3] = [-1_765_328_228, -1_765_328_164, -1_765_328_355];

/// What the library says of a keytab that it could not use.
const NO_TICKET: i32 = -1_765_328_189;

/// Keeps a login from reading the cache while it is rewritten.
static CACHE: Mutex<()> = Mutex::new(());

/// A security context with one server.
pub struct Session(Context);

impl Session {
    /// Gives the first token for the server. With no `keytab` the ticket cache is used, and is
    /// renewed from then on.
    pub fn start(
        keytab: Option<&Path>,
        principal: Option<&str>,
        service: &str,
    ) -> Result<(Self, Vec<u8>)> {
        let _cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        let credentials = match keytab {
            Some(path) => from_keytab(path, principal)?,
            None => Credentials::acquire(principal, &[]).map_err(|failure| {
                classify(failure).with_fix("get a ticket with kinit, or give rowferry a keytab")
            })?,
        };
        if keytab.is_none() {
            renewal::start(principal);
        }
        let begin = Context::new(credentials, service).and_then(|mut context| {
            let (token, _) = context.step(&[])?;
            Ok((Self(context), token))
        });
        begin.map_err(|failure| {
            let fix = "check the service's principal, and that the host is named as in it";
            classify(failure).at(format_args!("service {service}")).with_fix(fix)
        })
    }

    /// Takes the server's proof of who it is.
    pub fn finish(&mut self, received: &[u8]) -> Result<()> {
        let (_, is_complete) = self.0.step(received).map_err(classify)?;
        is_complete.then_some(()).ok_or_else(|| refusal("the server did not prove who it is"))
    }

    pub fn seal(&mut self, plain: &[u8], encrypt: bool) -> Result<Vec<u8>> {
        protected(self.0.wrap(plain, encrypt), encrypt)
    }

    pub fn unseal(&mut self, token: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>> {
        protected(self.0.unwrap(token), must_be_encrypted)
    }
}

/// The library gets a ticket when it has none, and another when half its life is over.
fn from_keytab(path: &Path, principal: Option<&str>) -> Result<Credentials> {
    let place = format!("keytab {}", path.display());
    std::fs::File::open(path).map_err(|error| refusal(error).at(&place))?;
    let name = CString::new([b"FILE:", path.as_os_str().as_bytes()].concat()).map_err(refusal)?;
    let store = [[c"client_keytab", &name], [c"ccache", c"MEMORY:rowferry"]];
    Credentials::acquire(principal, &store).map_err(|mut failure| {
        if failure.code == NO_TICKET {
            failure.message = format!("it has no key for {}", principal.unwrap_or("any principal"));
        }
        classify(failure).at(&place)
    })
}

fn protected(outcome: Result<(Vec<u8>, bool), Failure>, encrypt: bool) -> Result<Vec<u8>> {
    match outcome.map_err(classify)? {
        (_, false) if encrypt => Err(refusal("a message was not encrypted")),
        (bytes, _) => Ok(bytes),
    }
}

fn classify(Failure { code, message }: Failure) -> Error {
    let error = refusal(message);
    if KDC_OUTAGES.contains(&code) { Error::retry(error.cause) } else { error }
}

/// The error for a login that either side turned down.
pub fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::config(format!("the Kerberos login failed: {cause}"))
}
