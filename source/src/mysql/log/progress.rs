//! Keeps track of where in the binlog we are. The position moves only between transactions.

use std::collections::BTreeSet;

use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::log::Position;
use rowferry_model::{Error, Result};

use super::event::TransactionId;
use crate::mysql::position::{BinlogPosition, FilePlace, Place};

/// The transaction being read.
pub(super) struct Here {
    id: TransactionId,
    pub(super) start: FilePlace,
}

impl Here {
    pub(super) fn is_before(&self, place: &Place) -> bool {
        match (&self.id, place) {
            (TransactionId::Gtid(gtid), Place::Gtids(set)) => set.holds(gtid),
            (TransactionId::Domain(gtid), Place::Domains(domains)) => domains.holds(gtid),
            (_, Place::File(end)) => !self.start.covers(end),
            _ => false,
        }
    }
}

pub(super) struct Progress {
    boundary: BinlogPosition,
    server_id: String,
    moved: bool,
}

impl Progress {
    pub(super) fn new(from: BinlogPosition, server_id: String) -> Self {
        Self { boundary: from, server_id, moved: false }
    }

    pub(super) fn take_boundary(&mut self) -> Option<Position> {
        std::mem::take(&mut self.moved).then(|| self.boundary.to_position())
    }

    pub(super) fn last_boundary(&self) -> Position {
        self.boundary.to_position()
    }

    pub(super) fn place(&self) -> &Place {
        &self.boundary.place
    }

    pub(super) fn foreign_xa(&mut self) -> &mut BTreeSet<String> {
        &mut self.boundary.foreign_xa
    }

    pub(super) fn begin(&self, id: TransactionId, start: FilePlace) -> Result<Here> {
        let here = Here { id, start };
        match (&here.id, &self.boundary.place) {
            (TransactionId::Domain(gtid), place) if here.is_before(place) => Err(Error::halt(
                format!("the binlog's GTID {gtid} is out of order in its domain"),
            )
            .with_fix(format!(
                "give each server that takes writes its own gtid_domain_id; then, {COPY_ALL_AFRESH}"
            ))),
            _ => Ok(here),
        }
    }

    /// Marks the end of a transaction, or of an event between two.
    pub(super) fn reach_boundary(&mut self, ended: Option<Here>, at: &FilePlace) {
        let BinlogPosition { place, server, witness, .. } = &mut self.boundary;
        match (place, ended.map(|here| here.id)) {
            (Place::Gtids(set), Some(TransactionId::Gtid(gtid))) => {
                set.add(&gtid);
                *server = None;
            }
            (Place::Domains(domains), id) => {
                let is_new_file = at.begun.is_some()
                    && witness
                        .as_ref()
                        .is_none_or(|known| (&known.name, known.begun) != (&at.name, at.begun));
                if is_new_file {
                    (*server, *witness) = (Some(self.server_id.clone()), Some(at.clone()));
                }
                match id {
                    Some(TransactionId::Domain(gtid)) => domains.advance(gtid),
                    _ if is_new_file => {}
                    _ => return,
                }
            }
            // A dump cannot start past 4 GiB, but such a file is about to be rotated.
            (Place::File(place), _) if at.offset >> 32 == 0 && place != at => place.clone_from(at),
            _ => return,
        }
        self.moved = true;
    }
}
