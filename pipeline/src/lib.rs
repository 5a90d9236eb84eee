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
mod enrol;
mod follow;
mod ledger;
mod limiter;
mod lookout;
mod monitor;
mod plan;
mod sample;
mod session;
mod status;
mod stop;
mod supervisor;
mod survey;
mod telemetry;
#[cfg(test)]
mod testing;
mod upkeep;
mod window;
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

pub struct Settings {
    pub name: String,
    pub selection: Arc<Selection>,
    pub workers: usize,
}

#[async_trait]
pub trait Connector: Send + Sync {
    /// Both halves speak to the same server.
    async fn source(&self) -> Result<(Arc<dyn Source>, Arc<dyn Log>)>;

    async fn sink(&self) -> Result<Arc<dyn Sink>>;
}
