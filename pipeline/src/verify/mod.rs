//! Compares a table with its source while writes go on.
//!
//! Each side is read once. A key that nothing wrote from before the scans until the log had passed
//! them stood still on both sides, so a row that only the target has is certainly extra. Every other
//! mismatch has a source key, from the scan or from the write, and is looked at again.

mod recheck;
mod report;
mod scans;
pub(crate) mod schedule;
mod spill;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use rowferry_model::Result;
use rowferry_model::key::Key;
use rowferry_model::time::Version;

use self::recheck::{Confirmed, recheck};
pub use self::report::{Difference, Fault, Verdict};
use self::scans::{FIRST_SITE, SOURCE, Scans, Tally, WRITTEN};
use self::spill::Record;
use crate::repair::{MOST_KEYS, Repairer, Suspect};
use crate::telemetry;
use crate::workshop::{OpenTable, Workshop};

/// How long another data centre is given to catch up, each time.
const REMOTE_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

/// A data centre that is down is reported, not waited for.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(crate) struct Options {
    repairs: bool,
    max_rows_per_second: Option<NonZeroU64>,
    /// Nobody reads the verdict: every suspect is repaired, and a bad row halts or is parked.
    is_unattended: bool,
    patience: Duration,
}

impl Options {
    pub(crate) fn new(repairs: bool, max_rows_per_second: Option<NonZeroU64>) -> Self {
        Self { repairs, max_rows_per_second, is_unattended: false, patience: PATIENCE }
    }
}

pub(crate) async fn verify_table(
    shop: &Arc<Workshop>,
    table: &OpenTable,
    options: Options,
) -> Result<Verdict> {
    shop.catch_up(Some(table)).await?;
    let (mut tally, floor) = scan(shop, table, options).await?;
    let mut repairer = Repairer::new(shop, table);
    let mut suspects = Suspects::new(table.sink.sites().len());
    while let Some(batch) = suspects.next_batch(&mut tally)? {
        let confirmed = confirm(&mut repairer, batch, options).await?;
        let can_mend =
            |fault: &&Confirmed| options.repairs && fault.difference.kind != Fault::BadRow;
        let mendable =
            Vec::from_iter(confirmed.iter().filter(can_mend).map(|fault| fault.suspect.clone()));
        if !mendable.is_empty() {
            mend(&mut repairer, mendable.clone(), floor).await?;
            // Another client's later timestamp hides a repair.
            tally.verdict.repaired +=
                (mendable.len() - confirm(&mut repairer, mendable, options).await?.len()) as u64;
        }
        confirmed.into_iter().for_each(|fault| tally.verdict.add(fault.difference));
    }
    let now = shop.context.runtime.now();
    let Verdict { missing, extra, different, repaired, .. } = tally.verdict;
    shop.context.ledger.edit(&table.target.name, |record| {
        record.upkeep.verified_at = Some(now);
        record.upkeep.unrepaired_rows = (missing + extra + different).saturating_sub(repaired);
    });
    telemetry::publish_verdict(&tally.verdict);
    Ok(tally.verdict)
}

async fn confirm(
    repairer: &mut Repairer<'_>,
    suspects: Vec<Suspect>,
    options: Options,
) -> Result<Vec<Confirmed>> {
    let mut confirmed = recheck(repairer, suspects, options).await?;
    for pause in REMOTE_PAUSES {
        let remote = Vec::from_iter(
            confirmed.extract_if(.., |fault| fault.is_remote).map(|fault| fault.suspect),
        );
        if !remote.is_empty() {
            repairer.shop.context.runtime.sleep(pause).await;
            confirmed.extend(recheck(repairer, remote, options).await?);
        }
    }
    Ok(confirmed)
}

/// Makes a table equal, for changes that the log did not show.
pub(crate) async fn mend_table(shop: &Arc<Workshop>, table: &OpenTable) -> Result<()> {
    let (ledger, name) = (&shop.context.ledger, &table.target.name);
    let parked = ledger.read(|state| {
        Vec::from_iter(state.parked.get(name).into_iter().flat_map(|rows| rows.keys().cloned()))
    });
    let options =
        Options { is_unattended: true, patience: Duration::MAX, ..Options::new(true, None) };
    let (mut tally, floor) = scan(shop, table, options).await?;
    let (mut repairer, mut suspects) = (Repairer::new(shop, table), Suspects::new(1));
    while let Some(batch) = suspects.next_batch(&mut tally)? {
        mend(&mut repairer, batch, floor).await?;
    }
    let (usable, others): (Vec<_>, Vec<_>) = parked.into_iter().partition(Key::can_be_looked_up);
    ledger.unpark(name, others.iter().filter(|key| !tally.parked.contains(key)));
    repairer.repair_keys(&usable).await
}

/// Also gives a version below every write that the tally does not know of.
async fn scan(
    shop: &Arc<Workshop>,
    table: &OpenTable,
    options: Options,
) -> Result<(Tally, Version)> {
    let scans = Scans::begin(shop, table, options);
    let floor = shop.next_version().await?;
    shop.settle().await?;
    scans.read_both(if options.is_unattended { 1 } else { table.sink.sites().len() }).await?;
    match options.is_unattended {
        true => shop.reach_log_end().await?,
        false => shop.catch_up(Some(table)).await?,
    }
    Ok((scans.end()?, floor))
}

async fn mend(repairer: &mut Repairer<'_>, suspects: Vec<Suspect>, floor: Version) -> Result<()> {
    repairer.shop.check_claim(repairer.table).await?;
    let (extra, others): (Vec<_>, Vec<_>) =
        suspects.into_iter().partition(|suspect| suspect.source_keys.is_empty());
    let mut encoder = repairer.shop.encoder(repairer.table, extra.len(), 0);
    extra
        .iter()
        .filter_map(|suspect| suspect.key.as_ref())
        .for_each(|key| encoder.erase(key, None));
    repairer.shop.writer.send_all(encoder.finish(floor)).await?;
    if others.is_empty() { Ok(()) } else { repairer.repair(&others).await }
}

struct Suspects {
    sites: usize,
    found: Vec<Suspect>,
}

impl Suspects {
    fn new(sites: usize) -> Self {
        Self { sites, found: Vec::new() }
    }

    fn next_batch(&mut self, tally: &mut Tally) -> Result<Option<Vec<Suspect>>> {
        while self.found.len() < MOST_KEYS
            && let Some(pile) = tally.spill.next_pile()?
        {
            let mut records = Vec::from_iter(Record::all(&pile));
            records.sort_unstable_by_key(|record| record.key);
            self.found.extend(
                records
                    .chunk_by(|a, b| a.key == b.key)
                    .filter_map(|same| suspect(same, self.sites)),
            );
        }
        let batch = self.found.split_off(self.found.len().saturating_sub(MOST_KEYS));
        Ok(Some(batch).filter(|batch| !batch.is_empty()))
    }
}

/// Takes all the records of one key.
fn suspect(records: &[Record<'_>], sites: usize) -> Option<Suspect> {
    let stored = || records.iter().filter(|record| record.origin >= FIRST_SITE);
    let mut read = records.iter().filter(|record| record.origin == SOURCE);
    let is_equal = match (read.next(), read.next()) {
        (Some(source), None) => {
            stored().all(|row| row.digest == source.digest)
                && (0..sites).all(|site| stored().any(|row| row.origin == FIRST_SITE + site as u8))
        }
        (None, _) => stored().next().is_none(),
        _ => false,
    };
    if is_equal {
        return None;
    }
    let mut source_keys = Vec::from_iter(
        records.iter().map(|record| record.source_key).filter(|key| !key.is_empty()),
    );
    source_keys.sort_unstable();
    source_keys.dedup();
    // We erased it ourselves, after the scan had seen it.
    if source_keys.is_empty() && records.iter().any(|record| record.origin == WRITTEN) {
        return None;
    }
    // Two are enough to show a collision.
    let source_keys = source_keys.into_iter().take(2).map(|key| Key(key.to_vec())).collect();
    Some(Suspect { key: Some(records[0].key.to_vec()), source_keys })
}
