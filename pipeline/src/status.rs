//! What `status` shows. Its JSON form is a public contract.

use rowferry_model::state::{State, TableState};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Starting,
    Running,
    /// Waiting out an outage of either end.
    Retrying,
    Stopping,
    Stopped,
    Halted,
}

impl Activity {
    pub fn label(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Retrying => "retrying",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Halted => "halted",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// No split is finished yet.
    Pending,
    Copying,
    /// Copied, but the log has not yet reached the point where the copy ended.
    CatchingUp,
    Following,
}

impl Phase {
    pub const ALL: [Phase; 4] = [Self::Pending, Self::Copying, Self::CatchingUp, Self::Following];

    pub fn label(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Copying => "copying",
            Self::CatchingUp => "catching_up",
            Self::Following => "following",
        }
    }

    fn of(table: &TableState) -> Self {
        if table.caught_up {
            Self::Following
        } else if table.copy.is_complete() {
            Self::CatchingUp
        } else if table.copy.rows > 0 {
            Self::Copying
        } else {
            Self::Pending
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableStatus {
    pub name: String,
    pub source: String,
    pub phase: Phase,
    pub rows_copied: u64,
    /// The source's estimate until the copy is complete, and never under `rows_copied`.
    pub rows_estimated: u64,
    pub eta_seconds: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    #[serde(rename = "state")]
    pub activity: Activity,
    pub position: Option<String>,
    pub lag_seconds: Option<f64>,
    pub waiting_for: Vec<String>,
    pub halt: Option<String>,
    pub write_concurrency: Option<usize>,
    pub tables: Vec<TableStatus>,
}

impl Status {
    /// All that the state alone can tell.
    pub fn stopped(name: &str, state: &State) -> Self {
        let table_status = |(name, table): (&String, &TableState)| TableStatus {
            name: name.clone(),
            source: table.shape.source.to_string(),
            phase: Phase::of(table),
            rows_copied: table.copy.rows,
            rows_estimated: if table.copy.is_complete() {
                table.copy.rows
            } else {
                table.copy.rows.max(table.estimated_rows)
            },
            eta_seconds: None,
        };
        Self {
            name: state.identity.as_ref().map_or(name, |identity| &identity.name).to_owned(),
            activity: if state.halt.is_some() { Activity::Halted } else { Activity::Stopped },
            position: state.checkpoint.as_ref().map(|checkpoint| checkpoint.position.to_string()),
            lag_seconds: None,
            waiting_for: Vec::new(),
            halt: state.halt.as_ref().map(ToString::to_string),
            write_concurrency: None,
            tables: state.tables.iter().map(table_status).collect(),
        }
    }

    /// Every table is copied and the log is being applied.
    pub fn is_ready(&self) -> bool {
        self.activity == Activity::Running
            && self.tables.iter().all(|table| table.phase == Phase::Following)
    }
}
