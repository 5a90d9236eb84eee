//! Copies the tables that need it, beside the running log.
//!
//! The copy's version is below that of every window still to come, and the barrier makes every
//! change with a lower version visible before anything is read. So each copied cell is either
//! current or beaten by the log, in whatever order the two arrive.

use std::sync::Arc;

use async_trait::async_trait;
use metrics::Counter;
use rowferry_model::key::Key;
use rowferry_model::log::{Extent, Log};
use rowferry_model::scan::Isolation;
use rowferry_model::sink::{Bare, Request};
use rowferry_model::state::{CopyProgress, State};
use rowferry_model::time::Version;
use rowferry_model::{Result, Rows, Value};
use rowferry_snapshot::{Job, Output};

use crate::Settings;
use crate::context::Context;
use crate::telemetry::snapshot_rows;
use crate::window::project_all;
use crate::workshop::{OpenTable, Workshop};
use crate::writer::Writer;

/// The barrier has been passed since `version` was taken.
pub(crate) async fn copy_tables(shop: &Arc<Workshop>, version: Version) -> Result<()> {
    let Workshop { context, source, tables, .. } = &**shop;
    while !context.drain.is_requested() {
        let (mut jobs, mut destinations) = (Vec::new(), Vec::new());
        for table in tables {
            let rows_counter = snapshot_rows(&table.target.name);
            let progress = |state: &State| Some(state.tables.get(&table.target.name)?.copy.clone());
            if let Some(progress) = context.ledger.read(progress).filter(|copy| !copy.is_complete())
            {
                jobs.push(Job { scan: table.scan(), progress });
                destinations.push((table.index, rows_counter));
            }
        }
        if jobs.is_empty() {
            break;
        }
        let (settings, writer) = (context.settings(), Writer::new(context.clone()));
        let scanners = source.scanners(settings.workers, Isolation::PerSplit).await?;
        let output = CopyOutput { shop: shop.clone(), settings, writer, destinations, version };
        rowferry_snapshot::copy(&*context.runtime, scanners, jobs, Arc::new(output)).await?;
    }
    Ok(())
}

/// Records the log's end for each table whose copy is complete. Never returns `Ok`.
pub(crate) async fn record_copy_ends(context: &Context, log: &dyn Log) -> Result<()> {
    fn just_copied(state: &State) -> impl Iterator<Item = &String> {
        let tables = state.tables.iter();
        tables.filter(|(_, t)| t.copy_end.is_none() && t.copy.is_complete()).map(|(name, _)| name)
    }
    let ledger = &context.ledger;
    while ledger.read(|state| state.tables.values().any(|table| table.copy_end.is_none())) {
        ledger.wait_until(|state| just_copied(state).next().is_some()).await;
        let names = ledger.read(|state| just_copied(state).cloned().collect());
        let end = log.end(ledger.position().as_ref()).await?;
        log.flush().await?;
        ledger.note_copy_end(names, &end, log);
    }
    std::future::pending().await
}

struct CopyOutput {
    shop: Arc<Workshop>,
    /// After a reload these workers end, and as many begin as it asks for.
    settings: Arc<Settings>,
    writer: Writer,
    /// By job: the table's index, and its count of rows.
    destinations: Vec<(usize, Counter)>,
    version: Version,
}

impl CopyOutput {
    fn encode(
        &self,
        table: &OpenTable,
        rows: Rows,
        parked: &mut Vec<Key>,
    ) -> Result<Vec<Box<dyn Request>>> {
        let mut encoder = table.sink.clone().encoder(rows.len(), rows.size_bytes());
        let (mut row, mut may_collide) = (Vec::new(), false);
        for index in 0..rows.len() {
            project_all(&rows, index, &mut row);
            let is_bare = table.target.value_columns().all(|(at, _)| row[at] == Value::Null);
            // Any value that the target holds here was written by the log, which also clears it, or is swept.
            for (at, _) in table.target.value_columns() {
                if row[at] == Value::Null {
                    row[at] = Value::Unset;
                }
            }
            may_collide |= table.sink.may_collide(&row);
            if let Err(error) = encoder.put(&row, if is_bare { Bare::Yes } else { Bare::No }) {
                self.shop.park(table, &row, error, Some(&mut *encoder), parked)?;
            }
        }
        if may_collide {
            self.shop.doubt(table, "a row key may be another row's too", Extent::AnyRow);
        }
        Ok(encoder.finish(self.version))
    }
}

#[async_trait]
impl Output for CopyOutput {
    async fn write(&self, job: usize, rows: Rows) -> Result<()> {
        let (table, rows_counter) = &self.destinations[job];
        let (table, count, mut parked) = (&self.shop.tables[*table], rows.len() as u64, Vec::new());
        self.shop.context.throttle.charge(rows.len());
        self.writer.send_all(self.encode(table, rows, &mut parked)?).await?;
        self.shop.recheck_parked(table, parked);
        rows_counter.increment(count);
        Ok(())
    }

    fn record(&self, job: usize, progress: &CopyProgress) {
        let (name, context) =
            (&self.shop.tables[self.destinations[job].0].target.name, &self.shop.context);
        context.monitor.copy_moved(name, progress.rows);
        context.ledger.edit(name, |table| table.copy = progress.clone());
        if progress.is_complete() {
            tracing::info!("copied {} rows into {name}", progress.rows);
        }
    }

    fn is_stopping(&self) -> bool {
        let context = &self.shop.context;
        context.drain.is_requested() || !Arc::ptr_eq(&self.settings, &context.settings())
    }

    async fn allowance(&self) -> Option<u64> {
        self.shop.context.allowance().await
    }
}
