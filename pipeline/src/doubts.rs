//! Queues the rows that may have changed unseen, and works the queue off.
//!
//! A doubt is noted before the checkpoint passes its cause, and is saved with it. A table's repairs
//! wait until it is settled: a copy that is under way could land a row after they had looked.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowferry_model::Result;
use rowferry_model::key::Key;
use rowferry_model::log::{Doubt, Extent};
use rowferry_model::state::{Dirty, Repair, State};

use crate::repair::{Repairer, unpack};
use crate::verify::mend_table;
use crate::workshop::{OpenTable, Workshop};

/// A comparison starts again with each session, and might never end. A copy goes on where it was.
const MOST_COMPARISONS: u32 = 3;

impl Workshop {
    /// `fed_by` has the indexes of the tables that each source table feeds.
    pub(crate) fn doubt_from_log(&self, doubts: Vec<Doubt>, fed_by: &BTreeMap<usize, Vec<usize>>) {
        // By table, and by how many parts its keys have.
        let mut merged = BTreeMap::<(usize, usize), (String, Vec<Key>)>::new();
        for Doubt { table, reason, extent } in doubts {
            for table in fed_by.get(&table).into_iter().flatten().map(|&index| &self.tables[index])
            {
                match &extent {
                    Extent::Keys(keys) if reads_key_as_the_log_does(table) => {
                        let form = (table.index, keys.first().map_or(0, Key::parts));
                        merged
                            .entry(form)
                            .or_insert_with(|| (reason.clone(), Vec::new()))
                            .1
                            .extend_from_slice(keys);
                    }
                    Extent::Definition => self.doubt(table, &reason, Extent::Definition),
                    _ => self.doubt(table, &reason, Extent::AnyRow),
                }
            }
        }
        for ((table, _), (reason, keys)) in merged {
            self.doubt(&self.tables[table], &reason, Extent::Keys(keys));
        }
    }

    pub(crate) fn doubt(&self, table: &OpenTable, reason: &str, extent: Extent) {
        let (ledger, name, reason) = (&self.context.ledger, &table.target.name, reason.to_owned());
        let keys = match extent {
            Extent::Definition => {
                let dirty = Dirty { reason, is_requested: false };
                return ledger.edit(name, |record| {
                    record.upkeep.dirty = record.upkeep.dirty.take().or(Some(dirty))
                });
            }
            Extent::Keys(keys) if keys.is_empty() => return,
            Extent::Keys(keys) if can_locate(table, &keys) => keys,
            _ => Vec::new(),
        };
        if keys.first().is_some_and(|key| key.parts() < table.target.key.len()) {
            let is_under =
                |parked: &&Key| keys.iter().any(|prefix| parked.0.starts_with(&prefix.0));
            let parked = |state: &State| {
                Some(state.parked.get(name)?.keys().filter(is_under).cloned().collect())
            };
            self.recheck_parked(table, ledger.read(parked).unwrap_or_default());
        }
        ledger.queue(Repair { table: name.clone(), reason, keys });
    }
}

fn reads_key_as_the_log_does(OpenTable { source, target, .. }: &OpenTable) -> bool {
    target.key.iter().map(|&at| &target.columns[at]).all(|part| {
        source.columns.iter().position(|column| column.name == part.source_name)
            == Some(part.source_index)
    })
}

/// Whether the target's rows can be found from these keys alone.
fn can_locate(OpenTable { target, sink, .. }: &OpenTable, keys: &[Key]) -> bool {
    let Ok(Some(rows)) = unpack(keys) else { return false };
    (0..rows.len()).map(|index| target.row_with_key(&rows, index)).all(|row| match rows.width() {
        parts if parts < target.key.len() => sink.prefix(&row, parts).is_some(),
        _ => sink.key(&row, &mut Vec::new()).is_ok(),
    })
}

/// Works off the repairs of whole tables, or else those of keys. Never returns `Ok`.
pub(crate) async fn work_off(shop: Arc<Workshop>, whole_tables: bool) -> Result<()> {
    let (ledger, runtime) = (&shop.context.ledger, &shop.context.runtime);
    let is_due = |state: &State, repair: &Repair| {
        repair.keys.is_empty() == whole_tables
            && state.tables.get(&repair.table).is_some_and(|table| table.is_settled())
    };
    let mut repairer: Option<Repairer<'_>> = None;
    loop {
        ledger.wait_until(|state| state.repairs.values().any(|repair| is_due(state, repair))).await;
        shop.outlast_earlier_writes().await;
        let Some((serials, Repair { table, reason, mut keys })) = ledger.begin_repairs(is_due)
        else {
            continue;
        };
        let (started, table) = (runtime.now(), shop.table_named(&table));
        match table {
            Some(table) if whole_tables && ledger.times_begun(serials[0]) > MOST_COMPARISONS => {
                let dirty = Dirty {
                    reason: format!("{reason}, and no comparison got to its end"),
                    is_requested: true,
                };
                ledger.edit(&table.target.name, |record| record.upkeep.dirty = Some(dirty));
            }
            Some(table) if whole_tables => {
                tracing::info!("comparing {} with its source, since {reason}", table.target.name);
                mend_table(&shop, table).await?;
            }
            Some(table) => {
                keys.sort();
                keys.dedup();
                repairer
                    .get_or_insert_with(|| Repairer::new(&shop, table))
                    .turn_to(table)
                    .repair_keys(&keys)
                    .await?;
            }
            None => {}
        }
        ledger.end_repairs(&serials);
        if ledger.read(|state| state.repairs.is_empty()) {
            repairer = None;
        } else if whole_tables {
            // Steady cascades must not keep both servers scanning without a pause.
            runtime.sleep(runtime.now().since(started)).await;
        }
    }
}
