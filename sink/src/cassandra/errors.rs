//! What the driver's errors mean. All but a refusal by the server count as an outage.

use std::fmt::Display;

use rowferry_config::Endpoint;
use rowferry_model::{Error, ErrorKind};
use scylla::errors::{
    DbError, ExecutionError, NewSessionError, NextPageError, NextRowError, PagerExecutionError,
    PrepareError, RequestAttemptError, RequestError,
};

/// With the replicas that hold a role down, Cassandra reports the outage as a refusal.
const ROLES_UNAVAILABLE: &str = "Unable to perform auth";

/// The driver wraps the server's answer differently for each kind of call.
pub(super) trait DriverError: Display {
    fn attempt(&self) -> Option<&RequestAttemptError>;
}

impl DriverError for PrepareError {
    fn attempt(&self) -> Option<&RequestAttemptError> {
        let Self::AllAttemptsFailed { first_attempt } = self else { return None };
        Some(first_attempt)
    }
}

impl DriverError for ExecutionError {
    fn attempt(&self) -> Option<&RequestAttemptError> {
        let Self::LastAttemptError(attempt) = self else { return None };
        Some(attempt)
    }
}

impl DriverError for NextPageError {
    fn attempt(&self) -> Option<&RequestAttemptError> {
        let Self::RequestFailure(RequestError::LastAttemptError(attempt)) = self else {
            return None;
        };
        Some(attempt)
    }
}

impl DriverError for NextRowError {
    fn attempt(&self) -> Option<&RequestAttemptError> {
        let Self::NextPageError(page) = self else { return None };
        page.attempt()
    }
}

impl DriverError for PagerExecutionError {
    fn attempt(&self) -> Option<&RequestAttemptError> {
        match self {
            Self::PrepareError(prepare) => prepare.attempt(),
            Self::NextPageError(page) => page.attempt(),
            _ => None,
        }
    }
}

pub(super) fn classify(error: impl DriverError) -> Error {
    let Some(RequestAttemptError::DbError(kind, message)) = error.attempt() else {
        return outage(error);
    };
    // The refusal of a large batch goes on to list its keys.
    let message = message.split("Top keys").next().unwrap_or_default().trim_end();
    let cause = format!("the target says: {message}");
    match kind {
        _ if message.contains(ROLES_UNAVAILABLE) => Error::retry(cause),
        DbError::Unauthorized | DbError::AuthenticationError => Error::config(cause)
            .with_fix("GRANT CREATE, ALTER, SELECT and MODIFY on the keyspace to rowferry's role"),
        DbError::ConfigError => Error::config(cause),
        DbError::Invalid | DbError::SyntaxError | DbError::ProtocolError => Error::halt(cause),
        _ => Error::retry(cause),
    }
}

/// For a statement made from the catalogue as it was just read. A killed daemon's last change may
/// be there before a node has applied it, or the other way round. The next session reads it again.
pub(super) fn while_schema_settles(error: Error) -> Error {
    const SIGNS: [&str; 5] = [
        "Undefined column",
        "does not exist",
        "unconfigured table",
        "already exists",
        "conflicts with an existing column",
    ];
    match error.kind {
        ErrorKind::Halt if SIGNS.iter().any(|sign| error.cause.contains(sign)) => {
            Error::retry(error.cause)
        }
        _ => error,
    }
}

/// Whether a replica gave up on a read for the tombstones that it met.
pub(super) fn is_read_refused(error: &ExecutionError) -> bool {
    matches!(error.attempt(), Some(RequestAttemptError::DbError(DbError::ReadFailure { .. }, message)) if message.contains("TOMBSTONES"))
}

pub(super) fn outage(cause: impl Display) -> Error {
    // The driver's later lines are about its own insides.
    Error::retry(format!(
        "cannot reach the target: {}",
        cause.to_string().lines().next().unwrap_or_default()
    ))
}

pub(super) fn connect_error(error: &NewSessionError, endpoint: &Endpoint) -> Error {
    // A refused login lies several layers down, in types that the driver does not export.
    let text = error.to_string();
    let is_refused =
        text.contains("Authentication failed") || text.contains("Authentication is required");
    if is_refused && !text.contains(ROLES_UNAVAILABLE) {
        return Error::config(format!("cannot log in to the target: {text}"))
            .with_fix("put the role in the target URL, and its password in password_file");
    }
    let hosts: Vec<_> = endpoint.hosts.iter().map(ToString::to_string).collect();
    outage(text).with_fix(format!("check that Cassandra takes clients at {}", hosts.join(", ")))
}
