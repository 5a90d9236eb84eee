//! Looks at suspects again, in a way that no change in flight can pass for a fault.
//!
//! The source is read, the log is let past that moment, and then the target is read. Each of its
//! cells must now hold what the source did, or what a write has brought since the look began.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::{StreamExt, TryStreamExt, stream};
use rowferry_model::key::Key;
use rowferry_model::sink::TableSink;
use rowferry_model::stored::{MARKER_SLOT, Part, StoredRow};
use rowferry_model::{Result, Value};

use super::Options;
use super::report::{Difference, Fault};
use super::scans::cell_digest;
use crate::readback::{READS_IN_FLIGHT, next_page};
use crate::repair::{Distinct, Repairer, Suspect, row_of};
use crate::watch::{Touch, Watcher};

/// Each cell that is not NULL, as its slot and digest.
type Cells = Vec<(usize, u64)>;

/// What the target may rightly hold of one row.
#[derive(Default)]
struct Allowed {
    in_source: Option<Cells>,
    why_bad: Option<String>,
    written: HashSet<(usize, u64)>,
    was_put: bool,
    was_deleted: bool,
    /// The slots that kept a value through every write of a NULL. `None` if there was no such write.
    never_cleared: Option<BTreeSet<usize>>,
}

impl Allowed {
    fn judge(&self, found: Option<&Cells>) -> Option<(Fault, BTreeSet<usize>)> {
        let source = self.in_source.as_deref().unwrap_or_default();
        let Some(found) = found else {
            return (self.in_source.is_some() && !self.was_deleted)
                .then(|| (Fault::Missing, BTreeSet::new()));
        };
        if self.in_source.is_none() && !self.was_put {
            return Some((Fault::Extra, BTreeSet::new()));
        }
        let is_wrong =
            |cell: &&(usize, u64)| !source.contains(cell) && !self.written.contains(cell);
        let is_lost = |(slot, _): &&(usize, u64)| {
            let was_cleared = self.was_deleted
                || self.never_cleared.as_ref().is_some_and(|kept| !kept.contains(slot));
            !was_cleared && found.iter().all(|(other, _)| other != slot)
        };
        let slots = found.iter().filter(is_wrong).chain(source.iter().filter(is_lost));
        Some((Fault::Different, BTreeSet::from_iter(slots.map(|(slot, _)| *slot))))
            .filter(|(_, slots)| !slots.is_empty())
    }
}

struct Look {
    sink: Arc<dyn TableSink>,
    rows: Mutex<HashMap<Vec<u8>, Allowed>>,
}

impl Look {
    fn rows(&self) -> MutexGuard<'_, HashMap<Vec<u8>, Allowed>> {
        self.rows.lock().expect("nothing panics while it holds the rows")
    }

    fn cells(&self, row: &[Value<'_>]) -> Result<Cells> {
        let mut cells = Cells::new();
        self.sink.cells(row, &mut Vec::new(), &mut |slot, value| {
            cells.push((slot, cell_digest(slot, value)))
        })?;
        Ok(cells)
    }
}

impl Watcher for Look {
    fn note(&self, key: &[u8], touch: &Touch<'_>) {
        let mut rows = self.rows();
        let Some(allowed) = rows.get_mut(key) else { return };
        let Touch::Put(row) = touch else { return allowed.was_deleted = true };
        let cells = self.cells(row).unwrap_or_default();
        if row.contains(&Value::Null) {
            let kept = BTreeSet::from_iter(cells.iter().map(|(slot, _)| *slot));
            allowed.never_cleared =
                Some(allowed.never_cleared.as_ref().map_or(kept.clone(), |before| before & &kept));
        }
        allowed.was_put = true;
        allowed.written.extend(cells);
    }
}

pub(super) struct Confirmed {
    pub(super) suspect: Suspect,
    pub(super) difference: Difference,
    /// Whether only other data centres have it wrong, which may be their lag.
    pub(super) is_remote: bool,
}

pub(super) async fn recheck(
    repairer: &mut Repairer<'_>,
    suspects: Vec<Suspect>,
    options: Options,
) -> Result<Vec<Confirmed>> {
    let (shop, table) = (repairer.shop, repairer.table);
    let keys = Vec::from_iter(suspects.iter().filter_map(|suspect| suspect.key.clone()));
    let rows = Mutex::new(keys.iter().map(|key| (key.clone(), Allowed::default())).collect());
    let look = Arc::new(Look { sink: table.sink.clone(), rows });
    shop.watches.add(table, &look);
    shop.settle().await?;

    let source_keys: Vec<_> = suspects.iter().flat_map(|suspect| &suspect.source_keys).collect();
    let (mut found, mut distinct) = (repairer.look_up(&source_keys).await?, Distinct::default());
    while let Some(rows) = found.next().await? {
        for row in (0..rows.len()).map(|index| row_of(&rows, index)) {
            let (key, mut all) = (distinct.add(table, &row)?, look.rows());
            if let Some(allowed) = key.and_then(|key| all.get_mut(&key)) {
                match look.cells(&row) {
                    Ok(cells) => allowed.in_source = Some(cells),
                    Err(bad) => allowed.why_bad = Some(bad.cause),
                }
            }
        }
    }
    shop.catch_up(Some(table)).await?;

    let sites = table.sink.sites();
    let mut reads = Vec::new();
    for (key, site) in keys.iter().flat_map(|key| (0..sites.len()).map(move |site| (key, site))) {
        reads.push(async move {
            let (mut cursor, mut found) =
                (table.sink.clone().read(site, Part::Row(Key(key.clone())), false), None);
            let mut visit = |row: StoredRow<'_>| {
                let values = row.cells.iter().filter(|cell| cell.slot != MARKER_SLOT);
                found = Some(Cells::from_iter(
                    values.map(|cell| (cell.slot, cell_digest(cell.slot, cell.value))),
                ));
            };
            while next_page(&shop.context, &mut *cursor, options.patience, &mut visit).await? {}
            Ok::<_, rowferry_model::Error>(found)
        });
    }
    let stored: Vec<_> =
        stream::iter(reads).boxed().buffered(READS_IN_FLIGHT).try_collect().await?;

    let all = look.rows();
    let confirm = |(suspect, stored): (Suspect, &[Option<Cells>])| {
        let key = suspect.key.as_ref()?;
        let allowed = &all[key];
        let faults = Vec::from_iter(stored.iter().map(|found| allowed.judge(found.as_ref())));
        let difference = match (&allowed.why_bad, faults.iter().flatten().next()) {
            (Some(cause), _) => Difference {
                kind: Fault::BadRow,
                key: cause.clone(),
                columns: Vec::new(),
                data_centres: Vec::new(),
            },
            (None, first) => {
                let slots =
                    BTreeSet::from_iter(faults.iter().flatten().flat_map(|(_, slots)| slots));
                let wrong = sites
                    .iter()
                    .zip(&faults)
                    .filter(|(name, fault)| fault.is_some() && !name.is_empty());
                Difference {
                    kind: first?.0,
                    key: table.sink.describe_key(key),
                    columns: slots.into_iter().map(|&slot| table.sink.slot_name(slot)).collect(),
                    data_centres: wrong.map(|(name, _)| name.clone()).collect(),
                }
            }
        };
        let is_remote = allowed.why_bad.is_none() && faults[0].is_none();
        Some(Confirmed { suspect, difference, is_remote })
    };
    let keyed = suspects.into_iter().filter(|suspect| suspect.key.is_some());
    Ok(keyed.zip(stored.chunks(sites.len())).filter_map(confirm).collect())
}
