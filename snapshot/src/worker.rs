//! Carries out the planner's steps.

use std::sync::{Arc, Mutex, MutexGuard};

use rowferry_model::scan::{Cursor, Scan, Scanner, Split};
use rowferry_model::{Result, Rows};
use tokio::sync::Notify;

use crate::planner::{Planner, SPLIT_BYTES, Step, rows_in_split};
use crate::{Job, Output};

/// Above a split's size, so that its transaction is over before we wait for the target.
const READ_BYTES: usize = SPLIT_BYTES as usize * 3 / 2;

pub(crate) struct Pool {
    scans: Vec<Scan>,
    planner: Mutex<Planner>,
    more_work: Notify,
    output: Arc<dyn Output>,
}

impl Pool {
    pub(crate) fn new(jobs: Vec<Job>, output: Arc<dyn Output>) -> Self {
        Self {
            planner: Mutex::new(Planner::new(&jobs)),
            scans: jobs.into_iter().map(|job| job.scan).collect(),
            more_work: Notify::new(),
            output,
        }
    }

    pub(crate) async fn work(self: Arc<Self>, mut scanner: Box<dyn Scanner>) -> Result<()> {
        while !self.output.is_stopping() {
            let Some(most_rows) = self.output.allowance().await else { continue };
            let more_work = self.more_work.notified();
            let step = self.planner().next();
            match step {
                Step::Probe { job, after, rows } => {
                    let scan = &self.scans[job];
                    let through =
                        scanner.bound_after(scan, after.as_ref(), rows.min(most_rows)).await?;
                    let split = self.planner().cut(job, through);
                    let split = split.map_err(|error| error.at(&scan.relation))?;
                    self.more_work.notify_waiters();
                    self.copy_split(&mut *scanner, job, &split).await?;
                }
                Step::Read { job, split } => self.copy_split(&mut *scanner, job, &split).await?,
                Step::Wait => more_work.await,
                Step::Done => break,
            }
        }
        Ok(())
    }

    async fn copy_split(&self, scanner: &mut dyn Scanner, job: usize, split: &Split) -> Result<()> {
        let scan = &self.scans[job];
        let (Split::Range { after, .. }, true) = (split, scan.is_indexed()) else {
            return self.copy_whole(scanner, job, split).await;
        };
        let mut cursor = scanner.read(scan, split).await?;
        let first = cursor.next(READ_BYTES).await?;
        let Some(overfull) = first.as_ref().filter(|rows| rows.size_bytes() >= READ_BYTES) else {
            return self.deliver(first, cursor, job, split).await;
        };
        // Its rows are larger than those that sized it. Reading on would hold its transaction open
        // for as long as the target takes, so a head that fits is cut off instead.
        let rows = rows_in_split((overfull.size_bytes() / overfull.len()) as u64);
        drop(first);
        cursor.abandon().await?;
        let head = match scanner.bound_after(scan, after.as_ref(), rows).await? {
            Some(bound) => self.planner().divide(job, split, bound),
            None => split.clone(),
        };
        self.more_work.notify_waiters();
        self.copy_whole(scanner, job, &head).await
    }

    async fn copy_whole(&self, scanner: &mut dyn Scanner, job: usize, split: &Split) -> Result<()> {
        let mut cursor = scanner.read(&self.scans[job], split).await?;
        let first = cursor.next(READ_BYTES).await?;
        self.deliver(first, cursor, job, split).await
    }

    async fn deliver(
        &self,
        mut batch: Option<Rows>,
        mut cursor: Box<dyn Cursor + '_>,
        job: usize,
        split: &Split,
    ) -> Result<()> {
        let (mut count, mut bytes) = (0, 0);
        while let Some(rows) = batch {
            count += rows.len() as u64;
            bytes += rows.size_bytes() as u64;
            self.output.write(job, rows).await?;
            batch = cursor.next(READ_BYTES).await?;
        }
        // Recording under the planner's lock keeps the records in order.
        self.output.record(job, self.planner().finish(job, split, count, bytes));
        self.more_work.notify_waiters();
        Ok(())
    }

    fn planner(&self) -> MutexGuard<'_, Planner> {
        self.planner.lock().expect("no worker panics while it plans")
    }
}
