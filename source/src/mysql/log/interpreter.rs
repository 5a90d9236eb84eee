//! Turns committed changes into batches.
//!
//! One that may have changed a table of ours in a way that no row event shows halts, and no
//! boundary after it is ever reported.

use std::collections::HashMap;

use rowferry_model::Result;

use super::decode::Decoder;
use super::event::{Event, RowsEvent, take_names};
use super::progress::Here;
use super::scope::Scope;
use super::table_map::{Collations, LoggedColumn, is_sequence, layout};
use crate::batch::Batcher;
use crate::mysql::reading::Reading;
use crate::wire::{Input, malformed};

pub(super) struct Interpreter {
    pub(super) scope: Scope,
    collations: Collations,
    /// By table, then by column.
    readings: Vec<Vec<Reading>>,
    /// By the log's table id, in this transaction: our table, if its rows are wanted.
    mapped: HashMap<u64, Option<usize>>,
    /// By table: the last table map, and what it says. Each transaction repeats it.
    layouts: HashMap<usize, (Vec<u8>, Vec<LoggedColumn>)>,
    decoder: Decoder,
}

impl Interpreter {
    pub(super) fn new(scope: Scope, collations: Collations, readings: Vec<Vec<Reading>>) -> Self {
        let (mapped, layouts, decoder) = Default::default();
        Self { scope, collations, readings, mapped, layouts, decoder }
    }

    pub(super) fn begin(&mut self) {
        self.mapped.clear();
    }

    pub(super) fn apply(&mut self, change: &Event, here: &Here, out: &mut Batcher) -> Result<()> {
        match change {
            Event::Query(query) => self.scope.allow(query, here),
            Event::TableMap(id, body) => self.table_map(*id, Input(body), here),
            Event::Rows(rows) => self.rows(rows, out),
            _ => Ok(()),
        }
    }

    /// Halts if any rows of this transaction were delivered.
    pub(super) fn roll_back(&self, here: &Here) -> Result<()> {
        self.scope.refuse_for(
            self.mapped.values().flatten().copied(),
            "a rollback of logged rows",
            here,
        )
    }

    fn table_map(&mut self, id: u64, mut body: Input<'_>, here: &Here) -> Result<()> {
        let [database, table] = take_names(&mut body)?;
        let wanted = match self.scope.rows_wanted(&database, &table, here) {
            Err(_) if is_sequence(body) => None,
            wanted => wanted?,
        };
        self.mapped.insert(id, wanted);
        if let Some(index) = wanted
            && self.layouts.get(&index).is_none_or(|(known, _)| known != body.0)
        {
            let table = self.scope.table(index);
            let columns = layout(body, table, &self.readings[index], &self.collations);
            let columns =
                columns.map_err(|error| error.at(format_args!("table {}", table.name)))?;
            self.layouts.insert(index, (body.0.to_vec(), columns));
        }
        Ok(())
    }

    fn rows(&mut self, event: &RowsEvent, out: &mut Batcher) -> Result<()> {
        let Some(index) = *self.mapped.get(&event.table_id).ok_or_else(malformed)? else {
            return Ok(());
        };
        let (table, (_, layout)) = (self.scope.table(index), &self.layouts[&index]);
        out.append(index, table.columns.len(), |changes| self.decoder.rows(event, layout, changes))
            .map_err(|error| error.at(format_args!("table {}", table.name)))
    }
}
