//! Results go to standard output; logs, progress and errors to standard error. A closed pipe is
//! no reason to panic.

use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;

/// Drawn only on a terminal.
pub(crate) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Returns whether anyone is still reading.
pub(crate) fn result(text: &str) -> bool {
    verbatim(&without_logins(text))
}

/// For a result whose URLs are known to hold no password.
pub(crate) fn verbatim(text: &str) -> bool {
    writeln!(io::stdout(), "{text}").is_ok()
}

pub(crate) fn complaint(text: &str) {
    let _ = writeln!(io::stderr(), "{}", without_logins(text));
}

/// A misplaced URL on the command line is quoted back as a stray argument or a file's name.
pub(crate) fn without_logins(text: &str) -> String {
    let mut text = text.trim_end().to_owned();
    for argument in std::env::args_os().filter_map(|argument| argument.into_string().ok()) {
        let login = argument
            .split_once("://")
            .filter(|(_, rest)| rest.contains('@') || rest.contains("password"));
        if let Some((_, rest)) = login {
            text = text.replace(rest, "...");
        }
    }
    text
}
