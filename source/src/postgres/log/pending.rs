//! A change between its arrival and its delivery.
//!
//! An update does not repeat a large value that it left alone. That cell stays unset if the target
//! surely has the value. It may not if the key changed, or until the log has passed the end of the
//! table's copy; then the value is looked up, as a generated one that is not logged always is.

use std::sync::Arc;

use bytes::Bytes;
use rowferry_model::log::{Op, TableChanges};
use rowferry_model::{Result, Rows};

use super::message::{Cell, Change, Transaction, Tuple};
use super::relations::{Layout, Place};
use crate::postgres::decode::Scratch;
use crate::wire::malformed;

pub(super) struct Pending {
    pub(super) layout: Arc<Layout>,
    pub(super) transaction: Transaction,
    change: Change,
    /// Our columns that must be looked up, in order. Emptied once they have been.
    pub(super) missing: Vec<usize>,
    /// Each looked-up column, with its text unless that is NULL.
    pub(super) found: Vec<(usize, Option<Bytes>)>,
}

/// The cells of a change's two tuples. An absent tuple has none.
struct Images<'a> {
    old: Vec<Cell<'a>>,
    new: Vec<Cell<'a>>,
}

impl<'a> Images<'a> {
    fn of(change: &'a Change) -> Self {
        let [old, new] = [&change.old, &change.new]
            .map(|tuple| tuple.as_ref().map(Tuple::cells).unwrap_or_default());
        Self { old, new }
    }

    fn before(&self, place: Place) -> Cell<'a> {
        // Without an old tuple, the identity did not change.
        let cells = if self.old.is_empty() { &self.new } else { &self.old };
        if place.is_in_identity { cells[place.at] } else { Cell::Unchanged }
    }

    fn after(&self, place: Place) -> Cell<'a> {
        match self.new[place.at] {
            Cell::Unchanged => self.before(place),
            known => known,
        }
    }
}

impl Pending {
    pub(super) fn new(
        layout: Arc<Layout>,
        transaction: Transaction,
        change: Change,
        is_caught_up: impl FnOnce() -> bool,
    ) -> Result<Self> {
        if change.old.iter().chain(&change.new).any(|tuple| tuple.width != layout.width) {
            return Err(malformed());
        }
        let mut missing = Vec::new();
        if let Some(new) = &change.new {
            let keeps_values = || change.op == Op::Update && change.old.is_none() && is_caught_up();
            let images = (new.has_unchanged && !keeps_values()).then(|| Images::of(&change));
            let is_missing = |place: Option<Place>| {
                place.is_none_or(|place| {
                    images.as_ref().is_some_and(|images| images.after(place) == Cell::Unchanged)
                })
            };
            missing.extend(
                (0..layout.places.len()).filter(|&column| is_missing(layout.places[column])),
            );
        }
        Ok(Self { layout, transaction, change, missing, found: Vec::new() })
    }

    /// The text of the new row's key.
    pub(super) fn key(&self) -> Result<Vec<&[u8]>> {
        let images = Images::of(&self.change);
        let part = |&at: &usize| match images.after(Place { at, is_in_identity: true }) {
            Cell::Known(Some(text)) => Ok(text),
            _ => Err(malformed()),
        };
        self.layout.key_places.iter().map(part).collect()
    }

    pub(super) fn deliver(&self, scratch: &mut Scratch, out: &mut TableChanges) {
        let (images, op) = (Images::of(&self.change), self.change.op);
        if op != Op::Insert {
            self.push_row(|place| images.before(place), scratch, &mut out.rows);
        }
        if op != Op::Delete {
            self.push_row(|place| images.after(place), scratch, &mut out.rows);
            for (column, text) in &self.found {
                self.layout.followed.readings[*column].deliver(
                    text.as_deref(),
                    scratch,
                    &mut out.rows,
                );
            }
        }
        out.ops.push(op);
    }

    fn push_row<'a>(
        &self,
        cell: impl Fn(Place) -> Cell<'a>,
        scratch: &mut Scratch,
        out: &mut Rows,
    ) {
        out.push_row();
        for (place, reading) in self.layout.places.iter().zip(&self.layout.followed.readings) {
            if let Some(Cell::Known(text)) = place.map(&cell) {
                reading.deliver(text, scratch, out);
            }
        }
    }
}
