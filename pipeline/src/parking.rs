//! Sets bad rows aside, under `on_bad_row = "park"`.
//!
//! A parked row is deleted in the target and recorded in the state. Only a repair takes it off the
//! record, and one follows both the parking and each later change to the row.

use rowferry_model::key::Key;
use rowferry_model::log::{Extent, Op, TableChanges};
use rowferry_model::sink::Encoder;
use rowferry_model::state::Repair;
use rowferry_model::{Error, ErrorKind, Result, Value};

use crate::window::project;
use crate::workshop::{OpenTable, Workshop};

impl Workshop {
    /// Fails with the row's `error` unless it may be parked. Once `encoder`'s writes have landed, the
    /// keys in `recheck` go to [`Workshop::recheck_parked`]. Gives whether the row is newly parked.
    pub(crate) fn park(
        &self,
        table: &OpenTable,
        row: &[Value<'_>],
        error: Error,
        encoder: Option<&mut dyn Encoder>,
        recheck: &mut Vec<Key>,
    ) -> Result<bool> {
        if error.kind != ErrorKind::BadRow || !self.context.settings().parks_bad_rows {
            return Err(error);
        }
        // With a key that it cannot hold, the target has no stale copy.
        let _ = encoder.map(|encoder| encoder.delete(row));
        let key = table.target.key_of(row);
        let cause = error.cause.clone();
        let is_new = self.context.ledger.park(&table.target.name, key.clone(), error)?;
        recheck.extend((is_new || key.can_be_looked_up()).then_some(key));
        if is_new {
            self.context.monitor.row_parked(&cause);
        }
        Ok(is_new)
    }

    pub(crate) fn recheck_parked(&self, table: &OpenTable, keys: Vec<Key>) {
        const REASON: &str = "a parked row may have changed";
        match Extent::of(keys) {
            Extent::Keys(keys) if keys.is_empty() => {}
            Extent::Keys(keys) => self.context.ledger.queue(Repair {
                table: table.target.name.clone(),
                reason: REASON.into(),
                keys,
            }),
            any => self.doubt(table, REASON, any),
        }
    }

    /// Adds the parked rows that `changes` touch to `recheck`.
    pub(crate) fn find_parked(
        &self,
        table: &OpenTable,
        changes: &TableChanges,
        recheck: &mut Vec<Key>,
    ) {
        self.context.ledger.read(|state| {
            let Some(parked) = state.parked.get(&table.target.name) else { return };
            let (mut row, mut index) = (Vec::new(), 0);
            for op in &changes.ops {
                for _ in 0..=usize::from(*op == Op::Update) {
                    project(&table.target, &changes.rows, index, &mut row);
                    recheck.extend(
                        Some(table.target.key_of(&row)).filter(|key| parked.contains_key(key)),
                    );
                    index += 1;
                }
            }
        });
    }
}
