//! What a WAL sender streams with `pgoutput`, version 1, in text.

use bytes::Bytes;
use rowferry_model::log::Op;
use rowferry_model::time::{MICROS_PER_SECOND, WallTime};
use rowferry_model::{Error, Result};

use crate::postgres::position::Lsn;
use crate::wire::{Input, malformed};

const MICROS_BEFORE_2000: i64 = 946_684_800 * MICROS_PER_SECOND;

pub(super) enum Message {
    /// Every transaction that committed before this has been sent.
    Keepalive(Lsn),
    Begin(Transaction),
    /// With the end of its record.
    Commit(Lsn),
    Relation(Relation),
    Change(Change),
    Truncate(Vec<u32>),
    /// A transaction's origin, or the name of a type.
    Note,
}

#[derive(Clone, Copy)]
pub(super) struct Transaction {
    /// The start of its commit record.
    pub(super) commit: Lsn,
    pub(super) committed_at: WallTime,
    pub(super) id: u32,
}

/// A table's columns as the changes that follow have them.
pub(super) struct Relation {
    pub(super) id: u32,
    pub(super) columns: Vec<LoggedColumn>,
}

pub(super) struct LoggedColumn {
    pub(super) name: String,
    pub(super) type_id: u32,
    pub(super) is_in_identity: bool,
}

pub(super) struct Change {
    pub(super) relation: u32,
    pub(super) op: Op,
    /// An update has one only if its replica identity changed, or is the whole row.
    pub(super) old: Option<Tuple>,
    pub(super) new: Option<Tuple>,
}

/// Known to be well formed.
pub(super) struct Tuple {
    cells: Bytes,
    pub(super) width: usize,
    pub(super) has_unchanged: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell<'a> {
    /// `None` is NULL.
    Known(Option<&'a [u8]>),
    /// A large value that an update left alone.
    Unchanged,
}

impl Message {
    pub(super) fn read(data: &Bytes) -> Result<Self> {
        let mut input = Input(data);
        match input.byte()? {
            b'k' => return Ok(Self::Keepalive(Lsn(input.big_endian(8)?))),
            b'w' => input.take(24)?,
            _ => return Err(malformed()),
        };
        let id = |input: &mut Input<'_>| input.big_endian(4).map(|id| id as u32);
        Ok(match input.byte()? {
            b'B' => Self::Begin(Transaction {
                commit: Lsn(input.big_endian(8)?),
                committed_at: WallTime(
                    (input.big_endian(8)? as i64).saturating_add(MICROS_BEFORE_2000),
                ),
                id: id(&mut input)?,
            }),
            b'C' => Self::Commit(Lsn(input.take(9).and_then(|_| input.big_endian(8))?)),
            b'R' => Self::Relation(Relation { id: id(&mut input)?, columns: columns(input)? }),
            b'I' => Self::Change(change(Op::Insert, id(&mut input)?, input, data)?),
            b'U' => Self::Change(change(Op::Update, id(&mut input)?, input, data)?),
            b'D' => Self::Change(change(Op::Delete, id(&mut input)?, input, data)?),
            b'T' => {
                let (count, _options) = (id(&mut input)?, input.byte()?);
                Self::Truncate((0..count).map(|_| id(&mut input)).collect::<Result<_>>()?)
            }
            b'O' | b'Y' => Self::Note,
            kind => {
                return Err(Error::halt(format!(
                    "the WAL stream holds a message of unknown type {kind}"
                )));
            }
        })
    }
}

fn columns(mut input: Input<'_>) -> Result<Vec<LoggedColumn>> {
    let (_schema, _name, _identity) = (input.until_zero()?, input.until_zero()?, input.byte()?);
    let count = input.big_endian(2)?;
    let mut column = || {
        let is_in_identity = input.byte()? & 1 == 1;
        let name = String::from_utf8_lossy(input.until_zero()?).into_owned();
        let (type_id, _modifier) = (input.big_endian(4)? as u32, input.take(4)?);
        Ok(LoggedColumn { name, type_id, is_in_identity })
    };
    (0..count).map(|_| column()).collect()
}

fn change(op: Op, relation: u32, mut input: Input<'_>, data: &Bytes) -> Result<Change> {
    let mut change = Change { relation, op, old: None, new: None };
    while !input.is_empty() {
        let side = if input.byte()? == b'N' { &mut change.new } else { &mut change.old };
        let (width, cells, mut has_unchanged) = (input.big_endian(2)? as usize, input.0, false);
        for _ in 0..width {
            has_unchanged |= cell(&mut input)? == Cell::Unchanged;
        }
        *side = Some(Tuple {
            cells: data.slice_ref(&cells[..cells.len() - input.0.len()]),
            width,
            has_unchanged,
        });
    }
    let is_whole = match op {
        Op::Insert => change.new.is_some() && change.old.is_none(),
        Op::Update => change.new.is_some(),
        Op::Delete => change.new.is_none() && change.old.is_some(),
    };
    if is_whole { Ok(change) } else { Err(malformed()) }
}

#[inline]
fn cell<'a>(input: &mut Input<'a>) -> Result<Cell<'a>> {
    match input.byte()? {
        b't' => input
            .big_endian(4)
            .and_then(|length| input.take(length as usize))
            .map(|text| Cell::Known(Some(text))),
        b'n' => Ok(Cell::Known(None)),
        b'u' => Ok(Cell::Unchanged),
        _ => Err(malformed()),
    }
}

impl Tuple {
    pub(super) fn cells(&self) -> Vec<Cell<'_>> {
        let (mut input, mut cells) = (Input(&self.cells), Vec::with_capacity(self.width));
        while !input.is_empty()
            && let Ok(next) = cell(&mut input)
        {
            cells.push(next);
        }
        cells
    }
}
