//! The engine. It sees sources, sinks and the store only through `model`'s traits.
//!
//! `docs/architecture.md` states the protocol. [`Pipeline::run`] runs one *session* after another:
//! each connects, takes the lock, checks everything anew, and then copies and follows until the
//! source fails or its tables change.

mod admission;
mod backoff;
mod clock;
mod context;
mod copy;
mod doubts;
mod enrol;
mod errands;
mod follow;
mod gauges;
mod health;
mod ledger;
mod limiter;
mod lookout;
mod monitor;
mod orders;
mod parking;
mod plan;
mod readback;
mod repair;
mod retention;
mod sample;
mod session;
mod status;
mod stop;
mod supervisor;
mod survey;
mod sweep;
mod telemetry;
#[cfg(test)]
mod testing;
mod throttle;
mod upkeep;
mod verify;
mod watch;
mod window;
mod workshop;
mod writer;

use std::num::NonZeroU64;
use std::sync::Arc;

use async_trait::async_trait;
use rowferry_model::Result;
use rowferry_model::log::Log;
use rowferry_model::scan::Source;
use rowferry_model::selection::Selection;
use rowferry_model::sink::Sink;

pub use gauges::{Process, gauges};
pub use plan::{Plan, PlannedTable};
pub use status::{Activity, Phase, SourceLog, Status, TableStatus};
pub use supervisor::Pipeline;
pub use survey::{Report, check};
pub use telemetry::describe_metrics;
pub use verify::schedule::Schedule;
pub use verify::{Difference, Fault, Verdict};

#[derive(Clone)]
pub struct Settings {
    pub name: String,
    pub selection: Arc<Selection>,
    pub workers: usize,
    /// For all scans of the source together.
    pub max_rows_per_second: Option<NonZeroU64>,
    pub parks_bad_rows: bool,
    pub halts_on_schema_changes: bool,
    /// Tables that may be taken over, as either side calls them.
    pub adopt: Vec<String>,
    pub schedule: Option<Schedule>,
}

impl Settings {
    /// Whether a session that began under one can go on under the other.
    fn plans_like(&self, other: &Self) -> bool {
        (&self.selection, self.halts_on_schema_changes, self.schedule)
            == (&other.selection, other.halts_on_schema_changes, other.schedule)
    }
}

#[async_trait]
pub trait Connector: Send + Sync {
    /// Both halves speak to the same server.
    async fn source(&self) -> Result<(Arc<dyn Source>, Arc<dyn Log>)>;

    async fn sink(&self) -> Result<Arc<dyn Sink>>;
}
