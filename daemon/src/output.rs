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
    writeln!(io::stdout(), "{}", text.trim_end()).is_ok()
}

pub(crate) fn error(error: &Error) {
    let is_halt = matches!(error.kind, ErrorKind::Halt | ErrorKind::BadRow);
    let _ = writeln!(io::stderr(), "{}: {error}", if is_halt { "halted" } else { "error" });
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
