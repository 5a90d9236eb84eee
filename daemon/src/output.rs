//! Results go to standard output; logs, progress and errors to standard error. A closed pipe is
//! no reason to panic.

use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;
use rowferry_model::{Error, ErrorKind};
use tracing_subscriber::EnvFilter;

/// Drawn only on a terminal.
pub(crate) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// The drivers' own logs repeat what we report with more context.
const DEFAULT_LOG_FILTER: &str = "rowferry=info";

pub(crate) fn start_logging() {
    let filter =
        EnvFilter::try_from_env("ROWFERRY_LOG").unwrap_or_else(|_| DEFAULT_LOG_FILTER.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(|| AboveBars)
        .init();
}

/// Returns whether anyone is still reading.
pub(crate) fn result(text: &str) -> bool {
    writeln!(io::stdout(), "{}", without_logins(text)).is_ok()
}

pub(crate) fn error(error: &Error) {
    let is_halt = matches!(error.kind, ErrorKind::Halt | ErrorKind::BadRow);
    complaint(&format!("{}: {error}", if is_halt { "halted" } else { "error" }));
}

pub(crate) fn complaint(text: &str) {
    let _ = writeln!(io::stderr(), "{}", without_logins(text));
}

/// A misplaced URL on the command line is quoted back as a stray argument or a file's name.
fn without_logins(text: &str) -> String {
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

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write(line))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
