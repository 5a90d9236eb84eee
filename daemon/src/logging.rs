//! Logs on standard error: for a person, for the journal, or as JSON.

use std::io::{self, Write};
use std::sync::OnceLock;

use clap::ValueEnum;
use indicatif::ProgressDrawTarget;
use rowferry_model::{Error, ErrorKind};
use tracing::{Level, Metadata};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

use crate::output::{self, BARS};

/// The drivers' own logs repeat what we report with more context.
const DEFAULT_FILTER: &str = "rowferry=info";

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum LogFormat {
    /// With a time and a level
    Text,
    /// With a syslog priority, as <4>, and no time
    Journal,
    /// One object a line
    Json,
}

pub(crate) fn start(format: Option<LogFormat>) {
    let usual = if goes_to_journal() { LogFormat::Journal } else { LogFormat::Text };
    let format = *FORMAT.get_or_init(|| format.unwrap_or(usual));
    if format != LogFormat::Text {
        BARS.set_draw_target(ProgressDrawTarget::hidden());
    }
    let lines = fmt::layer().with_target(false).log_internal_errors(false).with_writer(format);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Journal => lines.without_time().with_level(false).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let chosen = EnvFilter::try_from_env("ROWFERRY_LOG").unwrap_or_else(|_| DEFAULT_FILTER.into());
    let last_words = concat!(module_path!(), "=error").parse().expect("it is a directive");
    // The CQL driver puts keys in its spans, and quotes the server's warnings, which hold queries.
    let holds_no_keys =
        filter_fn(|about| about.is_event() && about.fields().field("warning").is_none());
    tracing_subscriber::registry()
        .with(lines)
        .with(holds_no_keys)
        .with(chosen.add_directive(last_words))
        .init();
}

/// Such as `halted: the binlog was purged`.
pub(crate) fn described(error: &Error) -> String {
    let is_halt = matches!(error.kind, ErrorKind::Halt | ErrorKind::BadRow);
    output::without_logins(&format!("{}: {error}", if is_halt { "halted" } else { "error" }))
}

/// Reports the error that the process ends with.
pub(crate) fn last_words(error: &Error) {
    match FORMAT.get() {
        Some(LogFormat::Journal | LogFormat::Json) => tracing::error!("{}", described(error)),
        _ => output::complaint(&described(error)),
    }
}

/// A child inherits the variable, even if its output goes elsewhere.
fn goes_to_journal() -> bool {
    let ours =
        rustix::fs::fstat(io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    ours.is_ok_and(|ours| std::env::var("JOURNAL_STREAM") == Ok(ours))
}

impl MakeWriter<'_> for LogFormat {
    type Writer = Lines;

    fn make_writer(&self) -> Lines {
        Lines { prefix: "" }
    }

    fn make_writer_for(&self, about: &Metadata<'_>) -> Lines {
        let prefix = match *about.level() {
            _ if *self != Self::Journal => "",
            Level::ERROR => "<3>",
            Level::WARN => "<4>",
            Level::INFO => "<6>",
            _ => "<7>",
        };
        Lines { prefix }
    }
}

/// Is given a whole event at a time. The journal makes an entry of each line.
pub(crate) struct Lines {
    prefix: &'static str,
}

impl Write for Lines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let lines = event.split_inclusive(|&byte| byte == b'\n');
        let text = Vec::from_iter(lines.flat_map(|line| [self.prefix.as_bytes(), line])).concat();
        BARS.suspend(|| io::stderr().write_all(&text)).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
