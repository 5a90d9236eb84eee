//! What the server's errors mean.

use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::{Error, ErrorKind};

pub(super) fn is_missing_table(error: &Error) -> bool {
    error.cause.ends_with("(error 1146)")
}

pub(super) fn classify(code: u16, message: &str) -> Error {
    let cause = format!("the source says: {message} (error {code})");
    match code {
        // This has a code for each way of wording it.
        _ if message.contains("offline mode") => Error::retry(cause),
        // Denied, locked or expired.
        1044 | 1045 | 1049 | 1130 | 1142 | 1143 | 1227 | 1698 | 1820 | 1862 | 3118 | 3159
        | 4151 => Error::config(cause),
        // Full, short of memory or shutting down.
        1037 | 1040 | 1041 | 1053 | 1129 | 1135 | 1203 | 1226 | 1461 => Error::retry(cause),
        // Killed, timed out, cut off or gone.
        1094 | 1152..=1161 | 1205 | 1213 | 1317 | 1927 | 1969 | 3024 | 3169 | 4031 => {
            Error::retry(cause)
        }
        // A table changed under a scan. The next look at the catalogue says how.
        1054 | 1146 | 1412 | 1615 => Error::new(ErrorKind::Replan, cause),
        1236 => {
            Error::halt(format!("the binlog cannot be read on: {cause}")).with_fix(COPY_ALL_AFRESH)
        }
        _ => Error::halt(cause),
    }
}
