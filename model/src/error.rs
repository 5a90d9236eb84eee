//! The one error type. Adapters choose the kind; the engine alone acts on it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::schema::TableName;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// An outage or overload. The same call may succeed later.
    Retry,
    /// The source's tables changed, so the plan must be made again.
    Replan,
    /// One row cannot be carried to the target.
    BadRow,
    /// Going on could leave the target wrong. A person must act.
    Halt,
    /// A setting, grant or schema does not suit.
    Config,
}

impl ErrorKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::Replan => "replan",
            Self::BadRow => "bad_row",
            Self::Halt => "halt",
            Self::Config => "config",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: String,
    pub fix: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), fix: None }
    }

    pub fn retry(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Retry, cause)
    }

    pub fn bad_row(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::BadRow, cause)
    }

    pub fn halt(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Halt, cause)
    }

    pub fn config(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, cause)
    }

    pub fn new_table(table: &TableName) -> Self {
        Self::new(ErrorKind::Replan, format!("table {table} is new"))
    }

    pub fn with_fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }

    /// Puts the place where it happened in front of the cause.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.cause = format!("{place}: {}", self.cause);
        self
    }

    /// One error that lists all of `problems`. It halts if any of them does.
    pub fn from_all(problems: &[Error]) -> Self {
        if let [only] = problems {
            return only.clone();
        }
        let halts = problems.iter().any(|problem| problem.kind == ErrorKind::Halt);
        let list: String = problems.iter().map(|problem| format!("\n- {problem}")).collect();
        let kind = if halts { ErrorKind::Halt } else { ErrorKind::Config };
        Self::new(kind, format!("{} problems:{list}", problems.len()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.fix.iter().try_for_each(|fix| write!(f, "\n  fix: {fix}"))
    }
}

impl std::error::Error for Error {}

/// The way out when one table's copy can no longer be trusted.
pub const COPY_TABLE_AFRESH: &str = "run `rowferry recopy` on the table";

/// The way out when the log no longer connects the state to the source.
pub const COPY_ALL_AFRESH: &str = "run `rowferry recopy --all`";

/// The way out when a target table cannot take its source's rows as it is.
pub const REMAKE_TABLE: &str = "drop the table in the target (in a shared HBase table, only its \
    family) and start rowferry again, which copies it afresh";

/// What a read-only check found.
#[derive(Debug, Default)]
pub struct Findings {
    /// Each of these stops `run`.
    pub problems: Vec<Error>,
    /// Risks that an operator should know of.
    pub warnings: Vec<String>,
}

impl Findings {
    pub fn merge(&mut self, other: Findings) {
        self.problems.extend(other.problems);
        self.warnings.extend(other.warnings);
    }
}
