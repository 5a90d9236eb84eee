//! Keeps track of where in the binlog we are. The position moves only between transactions.

use mysql_async::binlog::events::{BinlogEventHeader, GtidEvent};
use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::log::Position;
use rowferry_model::{Error, Result};

use super::scope::Here;
use super::wire::Bytes;
use crate::mysql::gtid::{Gtid, Origin};
use crate::mysql::position::{BinlogPosition, FilePlace, Place, PreparedXa};

pub(super) struct Progress {
    boundary: BinlogPosition,
    moved: bool,
    /// With file positions: the end of the event being read.
    cursor: Option<Place>,
    /// With GTIDs: the transaction being read.
    gtid: Option<Gtid>,
}

impl Progress {
    pub(super) fn new(from: BinlogPosition) -> Self {
        let cursor = matches!(from.place, Place::File(_)).then(|| from.place.clone());
        Self { boundary: from, moved: false, cursor, gtid: None }
    }

    pub(super) fn here(&self) -> Here<'_> {
        match &self.gtid {
            Some(gtid) => Here::Transaction(gtid),
            None => Here::File(self.cursor.as_ref().unwrap_or(&self.boundary.place)),
        }
    }

    pub(super) fn take_boundary(&mut self) -> Option<Position> {
        std::mem::take(&mut self.moved).then(|| self.boundary.to_position())
    }

    pub(super) fn last_boundary(&self) -> Position {
        self.boundary.to_position()
    }

    pub(super) fn prepared_xa(&mut self) -> &mut PreparedXa {
        &mut self.boundary.prepared_xa
    }

    /// An event that is not in the file has no end. That of the others wraps at 4 GiB.
    pub(super) fn pass(&mut self, header: &BinlogEventHeader) {
        if let Some(file) = self.file().filter(|_| header.log_pos() != 0) {
            file.offset += u64::from(header.log_pos().wrapping_sub(file.offset as u32));
        }
    }

    pub(super) fn begin(&mut self, event: &GtidEvent) {
        if self.cursor.is_none() {
            let tag = event.tag().map(|tag| tag.as_str().to_owned()).unwrap_or_default();
            let origin = Origin { uuid: u128::from_be_bytes(event.sid()), tag };
            self.gtid = Some(Gtid { origin, number: event.gno() });
        }
    }

    /// Marks the end of a transaction, or of an event between two.
    pub(super) fn reach_boundary(&mut self) {
        match (&mut self.boundary.place, self.gtid.take(), &self.cursor) {
            (Place::Gtids(set), Some(gtid), _) => {
                set.add(&gtid);
                self.boundary.server = None;
            }
            // A dump cannot start past 4 GiB, but such a file is about to be rotated.
            (Place::File(place), _, Some(Place::File(cursor))) if cursor.offset >> 32 == 0 => {
                place.clone_from(cursor);
            }
            _ => return,
        }
        self.moved = true;
    }

    pub(super) fn rotate(&mut self, mut body: Bytes<'_>) -> Result<()> {
        let Some(file) = self.file() else { return Ok(()) };
        let offset = body.little_endian(8)?;
        // A rotation sent before any format event still has its checksum on, and names no new file.
        let next = str::from_utf8(body.0).ok().and_then(|name| FilePlace::new(name, offset));
        match next.filter(|next| next.name != file.name) {
            Some(next) if next.sequence <= file.sequence => {
                let cause = format!("the binlog's numbering starts again at {}", next.name);
                return Err(Error::halt(cause).with_fix(COPY_ALL_AFRESH));
            }
            Some(next) => *file = next,
            None => {}
        }
        Ok(())
    }

    /// Takes the time of the format event that opens each file.
    pub(super) fn open_file(&mut self, begun: u32) -> Result<()> {
        let Some(file) = self.file() else { return Ok(()) };
        if *file.begun.get_or_insert(begun) != begun {
            let cause = format!("the binlog was reset: {} is not the file that we read", file.name);
            return Err(Error::halt(cause).with_fix(COPY_ALL_AFRESH));
        }
        Ok(())
    }

    fn file(&mut self) -> Option<&mut FilePlace> {
        match &mut self.cursor {
            Some(Place::File(file)) => Some(file),
            _ => None,
        }
    }
}
