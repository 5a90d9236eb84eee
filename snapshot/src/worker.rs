//! Carries out the planner's steps.

use std::sync::{Arc, Mutex, MutexGuard};

use rowferry_model::Result;
use rowferry_model::scan::{Scan, Scanner, Split};
use tokio::sync::Notify;

use crate::planner::{Planner, SPLIT_BYTES, Step};
use crate::{Job, Output};

/// Above a split's size, so that its transaction is over before we wait for the target. Only a
/// split of unexpectedly large rows is read in pieces.
const READ_BYTES: usize = SPLIT_BYTES as usize * 3 / 2;

pub(crate) struct Pool {
    scans: Vec<Scan>,
    planner: Mutex<Planner>,
    probe_answered: Notify,
    output: Arc<dyn Output>,
}

impl Pool {
    pub(crate) fn new(jobs: Vec<Job>, output: Arc<dyn Output>) -> Self {
        Self {
            planner: Mutex::new(Planner::new(&jobs)),
            scans: jobs.into_iter().map(|job| job.scan).collect(),
            probe_answered: Notify::new(),
            output,
        }
    }

    pub(crate) async fn work(self: Arc<Self>, mut scanner: Box<dyn Scanner>) -> Result<()> {
        while !self.output.is_stopping() {
            let answered = self.probe_answered.notified();
            let step = self.planner().next();
            match step {
                Step::Probe { job, after, rows } => {
                    let scan = &self.scans[job];
                    let through = scanner.bound_after(scan, after.as_ref(), rows).await?;
                    let split = self.planner().cut(job, through);
                    let split = split.map_err(|error| error.at(&scan.relation))?;
                    self.probe_answered.notify_waiters();
                    self.copy_split(&mut *scanner, job, &split).await?;
                }
                Step::Read { job, split } => self.copy_split(&mut *scanner, job, &split).await?,
                Step::Wait => answered.await,
                Step::Done => break,
            }
        }
        Ok(())
    }

    async fn copy_split(&self, scanner: &mut dyn Scanner, job: usize, split: &Split) -> Result<()> {
        let (mut count, mut bytes) = (0, 0);
        let mut cursor = scanner.read(&self.scans[job], split).await?;
        while let Some(rows) = cursor.next(READ_BYTES).await? {
            count += rows.len() as u64;
            bytes += rows.size_bytes() as u64;
            self.output.write(job, rows).await?;
        }
        // Recording under the planner's lock keeps the records in order.
        self.output.record(job, self.planner().finish(job, split, count, bytes));
        Ok(())
    }

    fn planner(&self) -> MutexGuard<'_, Planner> {
        self.planner.lock().expect("no worker panics while it plans")
    }
}
