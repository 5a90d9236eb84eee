//! Turns committed changes into batches.
//!
//! One that may have changed a table of ours in a way that no row event shows casts a doubt, which
//! is in the batch before any boundary that follows it.

use std::collections::HashMap;

use rowferry_model::key::Key;
use rowferry_model::log::{Extent, Op, TableChanges};
use rowferry_model::schema::SourceTable;
use rowferry_model::{Result, Rows, Value};

use super::decode::{Decoder, is_partial};
use super::event::{Event, RowsEvent, take_names};
use super::progress::Here;
use super::scope::Scope;
use super::table_map::{Collations, Layout, is_sequence, layout, raw_layout};
use crate::batch::Batcher;
use crate::mysql::reading::Reading;
use crate::wire::{Input, malformed};

/// What the rows of one of the log's tables are to us.
#[derive(Clone, Copy)]
struct Mapped {
    table: Option<usize>,
    parent: Option<usize>,
}

/// The last table map, and what it says. Each transaction repeats it.
type Layouts<T> = HashMap<usize, (Vec<u8>, T)>;

pub(super) struct Interpreter {
    pub(super) scope: Scope,
    collations: Collations,
    /// By table, then by column.
    readings: Vec<Vec<Reading>>,
    /// By the log's table id, in this transaction.
    mapped: HashMap<u64, Mapped>,
    layouts: Layouts<Layout>,
    /// `None` if a column that is referred to had another name then.
    parent_layouts: Layouts<Option<Layout>>,
    decoder: Decoder,
}

impl Interpreter {
    pub(super) fn new(scope: Scope, collations: Collations, readings: Vec<Vec<Reading>>) -> Self {
        let (mapped, layouts, parent_layouts, decoder) = Default::default();
        Self { scope, collations, readings, mapped, layouts, parent_layouts, decoder }
    }

    pub(super) fn begin(&mut self) {
        self.mapped.clear();
    }

    pub(super) fn apply(&mut self, change: &Event, here: &Here, out: &mut Batcher) -> Result<()> {
        match change {
            Event::Query(query) => self.scope.judge(query, here, out),
            Event::TableMap(id, body) => self.table_map(*id, Input(body), here, out),
            Event::Rows(rows) => {
                let Mapped { table, parent } =
                    *self.mapped.get(&rows.table_id).ok_or_else(malformed)?;
                table.map_or(Ok(()), |table| self.rows(table, rows, out))?;
                parent.map_or(Ok(()), |parent| self.cascade(parent, rows, here, out))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn roll_back(&self, here: &Here, out: &mut Batcher) {
        let delivered = self.mapped.values().filter_map(|mapped| mapped.table);
        self.scope.doubt_rows(delivered, "logged rows were rolled back", here, out);
    }

    fn table_map(
        &mut self,
        id: u64,
        mut body: Input<'_>,
        here: &Here,
        out: &mut Batcher,
    ) -> Result<()> {
        let [database, name] = take_names(&mut body)?;
        let mut wanted = match self.scope.rows_wanted(&database, &name, here) {
            Err(_) if is_sequence(body) => None,
            wanted => wanted?,
        };
        if let Some(index) = wanted
            && self.layouts.get(&index).is_none_or(|(known, _)| known != body.0)
        {
            let table = self.scope.table(index);
            let found = layout(body, table, &self.readings[index], &self.collations);
            let found = found.map_err(|error| error.at(format_args!("table {}", table.name)))?;
            // A column that is missing was added later, but only a plan made since can be sure of that.
            if found.as_ref().is_ok_and(|found| !found.absent.is_empty()) {
                self.scope.require_fresh_plan(&name, here)?;
            }
            match found {
                Ok(found) => drop(self.layouts.insert(index, (body.0.to_vec(), found))),
                Err(column) => {
                    let reason =
                        format!("the binlog has column {column} as another type, or not at all");
                    self.scope.redefine(wanted.take(), &reason, here, out);
                }
            }
        }
        let parent = self.scope.parent_named(&database, &name);
        if let Some(index) = parent
            && self.parent_layouts.get(&index).is_none_or(|(known, _)| known != body.0)
        {
            let found = raw_layout(body, &self.scope.parent(index).columns, &self.collations)?;
            self.parent_layouts.insert(index, (body.0.to_vec(), found));
        }
        self.mapped.insert(id, Mapped { table: wanted, parent });
        Ok(())
    }

    fn rows(&mut self, index: usize, event: &RowsEvent, out: &mut Batcher) -> Result<()> {
        let (table, (_, layout)) = (self.scope.table(index), &self.layouts[&index]);
        let located = |error: rowferry_model::Error| error.at(format_args!("table {}", table.name));
        if !is_partial(event, &layout.columns)? {
            let append = |changes: &mut _| self.decoder.rows(event, layout, changes);
            return out.append(index, table.columns.len(), append).map_err(located);
        }
        let changes =
            decode_apart(&mut self.decoder, event, layout, table.columns.len()).map_err(located)?;
        out.doubt(
            index,
            "a change was logged with a partial row image",
            Extent::of(keys_of(table, &changes)),
        );
        Ok(())
    }

    fn cascade(
        &mut self,
        index: usize,
        event: &RowsEvent,
        here: &Here,
        out: &mut Batcher,
    ) -> Result<()> {
        let parent = self.scope.parent(index);
        match &self.parent_layouts[&index].1 {
            _ if event.op == Op::Insert => {}
            Some(layout) => {
                let changes = decode_apart(&mut self.decoder, event, layout, parent.columns.len())?;
                parent.cast_doubts(&changes, |table, reason, extent| {
                    if self.scope.is_live(table, here) {
                        out.doubt(table, reason, extent);
                    }
                });
            }
            None => self.scope.doubt_rows(
                parent.descendants(),
                "a foreign key may have cascaded",
                here,
                out,
            ),
        }
        Ok(())
    }
}

fn decode_apart(
    decoder: &mut Decoder,
    event: &RowsEvent,
    layout: &Layout,
    width: usize,
) -> Result<TableChanges> {
    let mut changes = TableChanges { table: 0, ops: Vec::new(), rows: Rows::new(width) };
    decoder.rows(event, layout, &mut changes).map(|()| changes)
}

/// The key of each old and new row. An update leaves out the parts that it kept.
fn keys_of(table: &SourceTable, TableChanges { ops, rows, .. }: &TableChanges) -> Vec<Key> {
    let place = |name: &str| table.columns.iter().position(|column| column.name == name);
    let columns = Vec::from_iter(table.key.iter().filter_map(|part| place(&part.column.name)));
    let step = if ops.first() == Some(&Op::Update) { 2 } else { 1 };
    let key = |row: usize| {
        Key::of(columns.iter().map(|&column| match rows.get(row, column) {
            Value::Unset => rows.get(row - row % step, column),
            value => value,
        }))
    };
    let mut keys = Vec::from_iter((0..rows.len()).map(key));
    keys.dedup();
    keys
}
