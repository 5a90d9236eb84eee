//! Reads both sides once, and records a digest of each row and the key of each write meanwhile.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use rowferry_model::key::Key;
use rowferry_model::scan::Isolation;
use rowferry_model::state::CopyProgress;
use rowferry_model::stored::{MARKER_SLOT, Part, StoredRow};
use rowferry_model::time::WallTime;
use rowferry_model::{Error, ErrorKind, Result, Rows};
use rowferry_snapshot::{Job, Output};
use twox_hash::XxHash3_64;

use super::Options;
use super::report::{Difference, Fault, Verdict};
use super::spill::{Record, Spill, USUAL_SIZES};
use crate::readback::next_page;
use crate::watch::{Touch, Watcher};
use crate::window::project_all;
use crate::workshop::{OpenTable, Workshop};

pub(super) const SOURCE: u8 = 0;
pub(super) const WRITTEN: u8 = 1;
/// Each site has an origin, from this one on.
pub(super) const FIRST_SITE: u8 = 2;

pub(super) fn cell_digest(slot: usize, value: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(slot as u64, value)
}

pub(super) struct Tally {
    pub(super) spill: Spill,
    /// With the rows whose keys the target cannot hold, which no record can stand for.
    pub(super) verdict: Verdict,
    /// Those of them that are parked.
    pub(super) parked: BTreeSet<Key>,
    failure: Option<Error>,
}

pub(super) struct Scans {
    shop: Arc<Workshop>,
    table: usize,
    options: Options,
    /// `None` once it has been handed over.
    tally: Mutex<Option<Tally>>,
    started: WallTime,
    rows_read: AtomicU64,
}

impl Scans {
    /// Every write from now on is recorded.
    pub(super) fn begin(shop: &Arc<Workshop>, table: &OpenTable, options: Options) -> Arc<Self> {
        let spill = Spill::new(shop.context.ledger.store(), USUAL_SIZES);
        let verdict = Verdict { table: table.target.name.clone(), ..Verdict::default() };
        let tally =
            Mutex::new(Some(Tally { spill, verdict, parked: BTreeSet::new(), failure: None }));
        let (started, rows_read) = (shop.context.runtime.now(), AtomicU64::new(0));
        let scans = Arc::new(Self {
            shop: shop.clone(),
            table: table.index,
            options,
            tally,
            started,
            rows_read,
        });
        shop.watches.add(table, &scans);
        scans
    }

    pub(super) async fn read_both(self: &Arc<Self>, sites: usize) -> Result<()> {
        let (context, table) = (&self.shop.context, self.table());
        let workers = context.settings().workers;
        let source = async {
            // The target is the slower side.
            let scanners =
                self.shop.source.scanners(workers.div_ceil(2), Isolation::PerSplit).await?;
            let job = Job { scan: table.scan(), progress: CopyProgress::default() };
            rowferry_snapshot::copy(&*context.runtime, scanners, vec![job], self.clone()).await
        };
        let target = async {
            let parts = table.sink.parts().await?;
            let each: Vec<_> = (0..sites)
                .flat_map(|site| parts.iter().map(move |part| (site, part.clone())))
                .collect();
            let read = |(site, part)| context.runtime.task(self.clone().read_target(site, part));
            stream::iter(each).map(read).boxed().buffer_unordered(workers).try_collect::<()>().await
        };
        futures_util::try_join!(source, target).map(drop)
    }

    pub(super) fn end(&self) -> Result<Tally> {
        let mut tally = self.tally().take().expect("it is ended once");
        tally.failure.take().map_or(Ok(tally), Err)
    }

    fn table(&self) -> &OpenTable {
        &self.shop.tables[self.table]
    }

    fn tally(&self) -> MutexGuard<'_, Option<Tally>> {
        self.tally.lock().expect("nothing panics while it holds the tally")
    }

    fn record(&self, records: &[u8]) -> Result<()> {
        let Some(tally) = &mut *self.tally() else { return Ok(()) };
        tally.spill.add(records).inspect_err(|error| tally.failure = Some(error.clone()))
    }

    /// Each side counts for half of a row.
    async fn pace(&self, rows: usize) {
        let Some(rate) = self.options.max_rows_per_second else { return };
        let runtime = &self.shop.context.runtime;
        let read = self.rows_read.fetch_add(rows as u64, Relaxed) + rows as u64;
        let due = Duration::from_secs_f64(read as f64 / 2.0 / rate.get() as f64);
        runtime.sleep(due.saturating_sub(runtime.now().since(self.started))).await;
    }

    async fn read_target(self: Arc<Self>, site: usize, part: Part) -> Result<()> {
        let (mut cursor, mut records) =
            (self.table().sink.clone().read(site, part, false), Vec::new());
        loop {
            let mut rows = 0;
            let mut visit = |StoredRow { key, cells, .. }: StoredRow<'_>| {
                let values = cells.iter().filter(|cell| cell.slot != MARKER_SLOT);
                let digest = values
                    .fold(0, |sum: u64, cell| sum.wrapping_add(cell_digest(cell.slot, cell.value)));
                Record { origin: FIRST_SITE + site as u8, digest, key, source_key: &[] }
                    .write(&mut records);
                rows += 1;
            };
            let has_more =
                next_page(&self.shop.context, &mut *cursor, self.options.patience, &mut visit)
                    .await?;
            self.record(&records)?;
            records.clear();
            if !has_more {
                return Ok(());
            }
            self.pace(rows).await;
        }
    }

    fn digest_source(&self, rows: &Rows) -> Result<()> {
        let OpenTable { target, sink, .. } = self.table();
        let (mut records, mut row, mut key, mut source_key, mut scratch) =
            (Vec::new(), Vec::new(), Vec::new(), Key::default(), Vec::new());
        for index in 0..rows.len() {
            project_all(rows, index, &mut row);
            source_key.fill(target.key.iter().map(|&column| row[column]));
            key.clear();
            if let Err(error) = sink.key(&row, &mut key) {
                self.bad_key(&row, error)?;
                continue;
            }
            let mut digest = 0_u64;
            // A bad row gets a digest that no row has, and so is looked at again.
            if sink
                .cells(&row, &mut scratch, &mut |slot, value| {
                    digest = digest.wrapping_add(cell_digest(slot, value))
                })
                .is_err()
            {
                digest = u64::MAX;
            }
            Record { origin: SOURCE, digest, key: &key, source_key: &source_key.0 }
                .write(&mut records);
        }
        self.tally().iter_mut().for_each(|tally| tally.verdict.rows += rows.len() as u64);
        self.record(&records)
    }

    fn bad_key(&self, row: &[rowferry_model::Value<'_>], error: Error) -> Result<()> {
        let bad = Difference {
            kind: Fault::BadRow,
            key: error.cause.clone(),
            columns: Vec::new(),
            data_centres: Vec::new(),
        };
        let must_act = self.options.is_unattended || error.kind != ErrorKind::BadRow;
        if must_act {
            self.shop.park(self.table(), row, error, None, &mut Vec::new())?;
        }
        if let Some(tally) = &mut *self.tally() {
            tally.verdict.add(bad);
            tally.parked.extend(must_act.then(|| self.table().target.key_of(row)));
        }
        Ok(())
    }
}

#[async_trait]
impl Output for Scans {
    async fn write(&self, _: usize, rows: Rows) -> Result<()> {
        let count = rows.len();
        self.shop.context.throttle.charge(count);
        self.digest_source(&rows)?;
        drop(rows);
        self.pace(count).await;
        Ok(())
    }

    fn record(&self, _: usize, _: &CopyProgress) {}

    /// A scan that ended early would pass for a whole one. It is cancelled instead.
    fn is_stopping(&self) -> bool {
        false
    }

    async fn allowance(&self) -> Option<u64> {
        self.shop.context.allowance().await
    }
}

impl Watcher for Scans {
    fn note(&self, key: &[u8], touch: &Touch<'_>) {
        let source_key = match touch {
            Touch::Put(row) | Touch::Delete(row) => self.table().target.key_of(row),
            Touch::Erase => Key::default(),
        };
        let mut record = Vec::new();
        Record { origin: WRITTEN, digest: 0, key, source_key: &source_key.0 }.write(&mut record);
        // The tally keeps the failure.
        let _ = Self::record(self, &record);
    }
}
