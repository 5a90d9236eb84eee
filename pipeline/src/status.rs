//! What `status` shows. Its JSON form is a public contract.

use std::num::NonZeroU64;

use rowferry_model::schema::TableName;
use rowferry_model::state::{Repair, State, TableState, Upkeep};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Starting,
    Running,
    /// Waiting out an outage of either end.
    Retrying,
    Paused,
    Stopping,
    Stopped,
    Halted,
}

impl Activity {
    /// Those of a daemon that can be asked.
    pub const WHILE_UP: [Self; 5] =
        [Self::Starting, Self::Running, Self::Retrying, Self::Paused, Self::Stopping];

    pub fn label(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Retrying => "retrying",
            Self::Paused => "paused",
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
    /// Copied afresh, but its old rows are not yet removed.
    Sweeping,
    Following,
    /// Its source table is gone. Its rows stay.
    Dropped,
}

impl Phase {
    pub const ALL: [Phase; 6] = [
        Self::Pending,
        Self::Copying,
        Self::CatchingUp,
        Self::Sweeping,
        Self::Following,
        Self::Dropped,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Copying => "copying",
            Self::CatchingUp => "catching_up",
            Self::Following => "following",
            Self::Sweeping => "sweeping",
            Self::Dropped => "dropped",
        }
    }

    fn of(table: &TableState) -> Self {
        if table.upkeep.dirty.is_some() {
            Self::Pending
        } else if table.caught_up && table.upkeep.redo.is_some() {
            Self::Sweeping
        } else if table.caught_up {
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
    /// What is being done over, and why.
    #[serde(default)]
    pub redoing: Option<String>,
    #[serde(default)]
    pub parked_rows: usize,
    /// When `verify` last finished with it, in seconds since 1970.
    #[serde(default)]
    pub verified_at: Option<f64>,
    /// Wrong rows that it left as they were.
    #[serde(default)]
    pub unrepaired_rows: u64,
}

impl TableStatus {
    /// From 0 to 1. The estimate may be short, and the copy is not done until it says so.
    pub fn copied_share(&self) -> f64 {
        match self.phase {
            Phase::Pending | Phase::Copying => {
                (self.rows_copied as f64 / self.rows_estimated.max(1) as f64).min(0.99)
            }
            _ => 1.0,
        }
    }
}

/// How close the source is to giving up log that we have not read.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SourceLog {
    pub retained_bytes: u64,
    /// `None` where it sets no such limit.
    pub headroom_bytes: Option<u64>,
    pub headroom_seconds: Option<u64>,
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
    pub max_rows_per_second: Option<NonZeroU64>,
    pub source_log: Option<SourceLog>,
    /// Why the last reload was refused.
    pub reload_error: Option<String>,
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
            redoing: redoing(name, table, state),
            parked_rows: state.parked.get(name).map_or(0, |rows| rows.len()),
            verified_at: table.upkeep.verified_at.map(|time| time.0 as f64 / 1e6),
            unrepaired_rows: table.upkeep.unrepaired_rows,
        };
        let dropped = |(name, source): (&String, &TableName)| TableStatus {
            name: name.clone(),
            source: source.to_string(),
            phase: Phase::Dropped,
            rows_copied: 0,
            rows_estimated: 0,
            eta_seconds: None,
            redoing: None,
            parked_rows: 0,
            verified_at: None,
            unrepaired_rows: 0,
        };
        Self {
            name: state.identity.as_ref().map_or(name, |identity| &identity.name).to_owned(),
            activity: if state.halt.is_some() { Activity::Halted } else { Activity::Stopped },
            position: state.checkpoint.as_ref().map(|checkpoint| checkpoint.position.to_string()),
            lag_seconds: None,
            waiting_for: Vec::from_iter(state.is_paused.then(|| "`rowferry resume`".into())),
            halt: state.halt.as_ref().map(ToString::to_string),
            write_concurrency: None,
            max_rows_per_second: None,
            source_log: None,
            reload_error: None,
            tables: state
                .tables
                .iter()
                .map(table_status)
                .chain(state.dropped.iter().map(dropped))
                .collect(),
        }
    }

    /// Every table is copied and the log is being applied.
    pub fn is_ready(&self) -> bool {
        self.activity == Activity::Running
            && self
                .tables
                .iter()
                .all(|table| matches!(table.phase, Phase::Following | Phase::Dropped))
    }
}

fn redoing(name: &str, table: &TableState, state: &State) -> Option<String> {
    let Upkeep { dirty, redo, .. } = &table.upkeep;
    if let Some(reason) =
        dirty.as_ref().map(|dirty| &dirty.reason).or(redo.as_ref().map(|redo| &redo.reason))
    {
        return Some(format!("copying it afresh, since {reason}"));
    }
    let Repair { reason, keys, .. } = state.repairs.values().find(|repair| repair.table == name)?;
    Some(format!(
        "{}, since {reason}",
        if keys.is_empty() { "comparing all its rows" } else { "repairing some rows" }
    ))
}
