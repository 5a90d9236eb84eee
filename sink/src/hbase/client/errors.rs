//! What HBase's exceptions mean. One that is not known to last counts as an outage.

use std::fmt::Display;

use rowferry_model::{Error, ErrorKind};

/// A message may quote a row key of 32 KiB.
const SHOWN_CHARS: usize = 400;

/// HBase marks these as not to be retried, but gives that mark only for a whole call.
const LASTING: [&str; 8] = [
    "ConstraintException",
    "CoprocessorException",
    "DoNotRetryIOException",
    "FailedSanityCheckException",
    "QuotaExceededException",
    "RequestTooBigException",
    "SpaceLimitingException",
    "UnsupportedOperationException",
];

/// These bear that mark, but a new attempt from the start mends them.
const PASSING: [&str; 6] = [
    "ConcurrentTableModificationException",
    "LeaseException",
    "MasterStoppedException",
    "OutOfOrderScannerNextException",
    "ScannerResetException",
    "UnknownScannerException",
];

const BUSY: [&str; 4] = [
    "CallDroppedException",
    "CallQueueTooBigException",
    "RegionTooBusyException",
    "RpcThrottlingException",
];

const ABOUT_THE_CALL: [&str; 4] = [
    "AccessDeniedException",
    "QuotaExceededException",
    "RequestTooBigException",
    "SpaceLimitingException",
];

/// A call's failure, before it is put to the engine.
#[derive(Debug, Clone)]
pub(crate) struct Fault {
    /// The exception's class without its package, or empty if the server threw none.
    pub(crate) class: String,
    pub(crate) error: Error,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { class: String::new(), error }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}

impl Fault {
    /// `trace` is the message, with or without the class before it and the stack after it.
    pub(super) fn thrown(full_class: &str, trace: &str, do_not_retry: bool) -> Self {
        let class = full_class.rsplit(['.', '$']).next().unwrap_or_default();
        let line = trace.lines().next().unwrap_or_default();
        let message = line.trim_start_matches(&format!("{full_class}: "));
        let cause = format!("the target says: {class:.100}: {}", shortened(message));
        let error = match class {
            // A server that is starting has not yet read who may do what.
            _ if PASSING.contains(&class) || message.contains("not yet initialized") => {
                Error::retry(cause)
            }
            "AccessDeniedException" if message.contains("Authentication is required") => {
                Error::config("the target takes only Kerberos logins").with_fix(
                    "set HBASE_CONF_DIR, or add ?hbase.security.authentication=kerberos to its URL",
                )
            }
            "AccessDeniedException" => Error::config(cause)
                .with_fix("in the HBase shell, grant 'USER', 'RWCA', '@NAMESPACE'"),
            "NoSuchColumnFamilyException" => Error::halt("its column family is missing")
                .with_fix("start rowferry again, which prints the command that adds it"),
            "DoNotRetryIOException" if message.contains("exceeds limit of") => {
                Error::bad_row(cause).with_fix(
                    "shorten the value at the source or `exclude` its column, or raise \
                     hbase.server.keyvalue.maxsize",
                )
            }
            _ if do_not_retry || LASTING.contains(&class) => Error::halt(cause),
            _ => Error::retry(cause),
        };
        Self { class: class.to_owned(), error }
    }

    /// For a call to a region. Its messages quote keys and cells, if only in the region's name.
    pub(super) fn without_row_data(mut self) -> Self {
        let (Self { class, error }, shown) =
            (&self, format!("the target says: {:.100}", self.class));
        let is_about_the_call = self.wants_smaller_calls() || ABOUT_THE_CALL.contains(&&**class);
        if error.cause.starts_with(&shown) && error.kind != ErrorKind::BadRow && !is_about_the_call
        {
            self.error.cause = shown + "; its region server's log has the details";
        }
        self
    }

    /// Whether a call of this size may never get through, as under a tight quota.
    pub(super) fn wants_smaller_calls(&self) -> bool {
        self.class == "RpcThrottlingException" || self.error.cause.contains("Rejecting large batch")
    }

    /// Whether the call may have gone to the wrong server.
    pub(super) fn casts_doubt_on_location(&self) -> bool {
        !BUSY.contains(&&*self.class)
    }
}

/// Keeps both ends, since the cause may stand on either side of a key.
fn shortened(message: &str) -> String {
    let head = message.floor_char_boundary(SHOWN_CHARS / 2);
    let tail = message.ceil_char_boundary(message.len().saturating_sub(SHOWN_CHARS / 2));
    if tail <= head {
        message.to_owned()
    } else {
        format!("{}...{}", &message[..head], &message[tail..])
    }
}

pub(super) fn outage(cause: impl Display) -> Error {
    Error::retry(format!("cannot reach the target: {cause}"))
}

/// It never quotes the reply, which may hold row values.
pub(super) fn malformed() -> Error {
    Error::halt("the target gave a malformed reply")
        .with_fix("check that the target URL leads to HBase 2 or later, without TLS")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_of_a_good_row_is_not_quoted() {
        let trace = "Timed out waiting for lock for row: alice in region 5f1d";
        let fault = Fault::thrown("java.io.IOException", trace, false).without_row_data();
        assert!(fault.error.cause.contains("IOException") && !fault.error.cause.contains("alice"));
    }

    #[test]
    fn a_long_message_keeps_its_ends_and_loses_its_stack() {
        let class = "org.apache.hadoop.hbase.DoNotRetryIOException";
        let trace = format!("{class}: Cell[{}] exceeds limit of 9\n\tat here", "é".repeat(9000));
        let Error { kind, cause, .. } = Fault::thrown(class, &trace, false).error;
        assert_eq!(kind, ErrorKind::BadRow);
        assert!(cause.starts_with("the target says: DoNotRetryIOException: Cell[é"), "{cause}");
        assert!(cause.ends_with("é] exceeds limit of 9") && cause.len() < 500, "{cause}");
    }
}
