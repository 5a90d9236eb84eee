//! Removes what a copy did not write over.
//!
//! Every cell that is right is above the floor, and the deletes bear the floor's version. So they
//! can harm nothing, whenever they land, and readers keep their table meanwhile.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use rowferry_model::log::Extent;
use rowferry_model::state::State;
use rowferry_model::stored::{Part, StoredRow};
use rowferry_model::time::{Version, WallTime};
use rowferry_model::{Error, Result};

use crate::readback::next_page;
use crate::workshop::{OpenTable, Workshop};

/// Sweeps each table once its copy has caught up. Never returns `Ok`.
pub(crate) async fn sweep_tables(shop: &Workshop) -> Result<()> {
    let ledger = &shop.context.ledger;
    let is_due = |state: &State, table: &OpenTable| {
        state.tables.get(&table.target.name).is_some_and(|t| t.caught_up && t.upkeep.redo.is_some())
    };
    let mut left: Vec<_> = shop.tables.iter().collect();
    ledger
        .read(|state| left.retain(|table| state.tables[&table.target.name].upkeep.redo.is_some()));
    while !left.is_empty() {
        ledger.wait_until(|state| left.iter().any(|table| is_due(state, table))).await;
        let due: Vec<_> =
            ledger.read(|state| left.extract_if(.., |table| is_due(state, table)).collect());
        shop.outlast_earlier_writes().await;
        for table in due {
            sweep_table(shop, table).await?;
        }
    }
    std::future::pending().await
}

async fn sweep_table(shop: &Workshop, table: &OpenTable) -> Result<()> {
    let (ledger, name) = (&shop.context.ledger, &table.target.name);
    let Some(redo) = ledger.read(|state| state.tables[name].upkeep.redo.clone()) else {
        return Ok(());
    };
    let mut sweeps = Vec::new();
    for part in table.sink.parts().await?.into_iter().filter(|part| !redo.swept.contains(part)) {
        sweeps.push(async move {
            shop.check_claim(table).await?;
            sweep(shop, table, part.clone(), redo.floor).await?;
            ledger.edit(name, |record| {
                record.upkeep.redo.iter_mut().for_each(|redo| redo.swept.push(part.clone()))
            });
            Ok::<_, Error>(())
        });
    }
    stream::iter(sweeps)
        .boxed()
        .buffer_unordered(shop.context.settings().workers)
        .try_collect::<()>()
        .await?;
    ledger.edit(name, |record| record.upkeep.redo = None);
    tracing::info!("swept the old rows of {name}");
    Ok(())
}

pub(crate) async fn sweep(
    shop: &Workshop,
    table: &OpenTable,
    part: Part,
    floor: Version,
) -> Result<()> {
    let (mut cursor, mut stale) = (table.sink.clone().read(0, part, true), Vec::new());
    loop {
        let (mut encoder, mut is_unsure, mut newest) = (shop.encoder(table, 0, 0), false, None);
        let mut visit = |row: StoredRow<'_>| {
            stale.clear();
            stale.extend(
                row.cells.iter().filter(|cell| cell.version <= floor).map(|cell| cell.slot),
            );
            if let Some(version) = row
                .cells
                .iter()
                .map(|cell| cell.version)
                .max()
                .filter(|v| newest.as_ref().is_none_or(|(known, _)| v > known))
            {
                newest = Some((version, row.key.to_vec()));
            }
            match stale.len() < row.cells.len() {
                true if stale.is_empty() => {}
                // Columns that we no longer fill keep their values.
                true => encoder.erase(row.key, Some(&stale)),
                false if row.may_be_bare_with_others => is_unsure = true,
                false => encoder.erase(row.key, None),
            }
        };
        let has_more = next_page(&shop.context, &mut *cursor, Duration::MAX, &mut visit).await?;
        if let Some((_, key)) =
            newest.filter(|(version, _)| shop.context.is_in_future(WallTime(version.0)))
        {
            return Err(from_the_future(table, &key));
        }
        if is_unsure {
            shop.doubt(table, "a sweep could not tell whether a row is live", Extent::AnyRow);
        }
        shop.writer.send_all(encoder.finish(floor)).await?;
        if !has_more {
            return Ok(());
        }
    }
}

fn from_the_future(table: &OpenTable, key: &[u8]) -> Error {
    let (name, key) = (&table.target.name, table.sink.describe_key(key));
    Error::halt(format!("target table {name}, key ({key}): another client gave it a timestamp in the future, so no write of ours shows"))
        .with_fix(format!("wait until that time has passed; or {}", rowferry_model::error::REMAKE_TABLE))
}
