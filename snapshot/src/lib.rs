//! The parallel copy: cuts tables into splits and reads them with a pool of workers.
//!
//! Splits are cut one at a time, as workers need them, by asking the server for the place so many
//! rows further on. That balances any key, however sparse or skewed, and trusts no statistics.

mod planner;
mod sample;
mod worker;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use rowferry_model::runtime::Runtime;
use rowferry_model::scan::{Scan, Scanner};
use rowferry_model::state::CopyProgress;
use rowferry_model::{Result, Rows};

pub use crate::sample::sample;
use crate::worker::Pool;

pub struct Job {
    pub scan: Scan,
    /// Where an earlier copy stopped, or the default.
    pub progress: CopyProgress,
}

/// Where rows go. `job` is an index into the jobs given to [`copy`].
#[async_trait]
pub trait Output: Send + Sync {
    /// Returns once the rows are acknowledged. A split that is resumed delivers rows again.
    async fn write(&self, job: usize, rows: Rows) -> Result<()>;

    /// Called in order, each time a split is finished. A copy can resume from any of these.
    fn record(&self, job: usize, progress: &CopyProgress);

    /// Once true, the splits under way are finished and no more are begun.
    fn is_stopping(&self) -> bool;

    /// Called between splits, when no query is open. Gives the most rows to cut off next, or
    /// `None` after a pause, to be asked again.
    async fn allowance(&self) -> Option<u64> {
        Some(u64::MAX)
    }
}

/// Copies `jobs` with one worker for each scanner. The first error cancels all of them.
pub async fn copy(
    runtime: &(dyn Runtime + 'static),
    mut scanners: Vec<Box<dyn Scanner>>,
    mut jobs: Vec<Job>,
    output: Arc<dyn Output>,
) -> Result<()> {
    if let Some(scanner) = scanners.first_mut() {
        for job in &mut jobs {
            start_over_if_moved(&mut **scanner, job).await?;
        }
    }
    let pool = Arc::new(Pool::new(jobs, output));
    let workers = scanners.into_iter().map(|scanner| runtime.task(pool.clone().work(scanner)));
    workers.collect::<FuturesUnordered<_>>().try_collect().await
}

async fn start_over_if_moved(scanner: &mut dyn Scanner, job: &mut Job) -> Result<()> {
    for bound in job.progress.bounds().cloned().collect::<Vec<_>>() {
        if !scanner.still_holds(&job.scan, &bound).await? {
            job.progress = CopyProgress::default();
            break;
        }
    }
    Ok(())
}
