//! What the server's errors mean.

use rowferry_model::{Error, ErrorKind};

/// Takes an error message's fields. Its detail and context are left out: they may hold row values.
pub(super) fn classify(fields: &[u8]) -> Error {
    let field = |name: u8| {
        let found = fields.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[name]));
        String::from_utf8_lossy(found.unwrap_or_default())
    };
    let code = field(b'C');
    let cause = format!("the source says: {} (error {code})", field(b'M'));
    match (code.get(..2).unwrap_or_default(), &*code) {
        // Its message quotes the value.
        ("22", _) => Error::halt(format!("the source refused a value (error {code})")),
        // A bad login, no such database, or no right.
        ("28", _) | (_, "3D000" | "42501") => Error::config(cause),
        // Cut off, rolled back, short of resources, shutting down or failing at I/O.
        ("08" | "40" | "53" | "57" | "58", _) => Error::retry(cause),
        // In use, or a lock was not to be had.
        (_, "55006" | "55P03") => Error::retry(cause),
        // A table changed under a query. The next look at the catalogue says how.
        (_, "42P01" | "42703" | "42883" | "3F000") => Error::new(ErrorKind::Replan, cause),
        _ => Error::halt(cause),
    }
}
