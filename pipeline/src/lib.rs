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
mod ledger;
mod limiter;
mod lookout;
mod monitor;
mod parking;
mod plan;
mod readback;
mod repair;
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
mod upkeep;
mod verify;
mod watch;
mod window;
mod workshop;
mod writer;

use std::sync::Arc;

use async_trait::async_trait;
use rowferry_model::Result;
use rowferry_model::log::Log;
use rowferry_model::scan::Source;
use rowferry_model::selection::Selection;
use rowferry_model::sink::Sink;

pub use plan::{Plan, PlannedTable};
pub use status::{Activity, Phase, Status, TableStatus};
pub use supervisor::Pipeline;
pub use survey::{Report, check};
pub use telemetry::{describe_metrics, publish_status};
pub use verify::schedule::Schedule;
pub use verify::{Difference, Fault, Verdict};

pub struct Settings {
    pub name: String,
    pub selection: Arc<Selection>,
    pub workers: usize,
    pub parks_bad_rows: bool,
    pub halts_on_schema_changes: bool,
    /// Tables that may be taken over, as either side calls them.
    pub adopt: Vec<String>,
    pub schedule: Option<Schedule>,
}

#[async_trait]
pub trait Connector: Send + Sync {
    /// Both halves speak to the same server.
    async fn source(&self) -> Result<(Arc<dyn Source>, Arc<dyn Log>)>;

    async fn sink(&self) -> Result<Arc<dyn Sink>>;
}
