//! The events of both servers' binlogs, in one form. Every event is either understood or an error.

use bytes::{Buf, Bytes};
use mysql_common::binlog::events::{FormatDescriptionEvent, GtidEvent};
use mysql_common::binlog::{BinlogCtx, consts::BinlogVersion};
use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::log::Op;
use rowferry_model::time::{MICROS_PER_SECOND, WallTime};
use rowferry_model::{Error, Result};

use super::inflate::inflate_event;
use super::statement::{Statement, classify};
use super::status_vars::{Reach, reach};
use crate::mysql::conn::parse;
use crate::mysql::domains::DomainGtid;
use crate::mysql::gtid::{Gtid, Origin};
use crate::wire::{Input, malformed};

pub(super) mod code {
    pub(crate) const QUERY: u8 = 2;
    pub(crate) const ROTATE: u8 = 4;
    pub(crate) const FORMAT_DESCRIPTION: u8 = 15;
    pub(crate) const XID: u8 = 16;
    pub(crate) const EXECUTE_LOAD_QUERY: u8 = 18;
    pub(crate) const TABLE_MAP: u8 = 19;
    pub(crate) const INCIDENT: u8 = 26;
    pub(crate) const HEARTBEAT: u8 = 27;
    pub(crate) const GTID: u8 = 33;
    pub(crate) const ANONYMOUS_GTID: u8 = 34;
    pub(crate) const XA_PREPARE: u8 = 38;
    pub(crate) const PARTIAL_UPDATE_ROWS: u8 = 39;
    pub(crate) const TRANSACTION_PAYLOAD: u8 = 40;
    pub(crate) const HEARTBEAT_V2: u8 = 41;
    pub(crate) const TAGGED_GTID: u8 = 42;
    pub(crate) const MARIADB_GTID: u8 = 162;
    pub(crate) const COMPRESSED_QUERY: u8 = 165;

    /// Each is the first of three: insert, update and delete.
    pub(crate) const ROWS_V1: u8 = 23;
    pub(crate) const ROWS_V2: u8 = 30;
    pub(crate) const COMPRESSED_ROWS_V1: u8 = 166;

    /// These describe the file (stop, format, earlier GTIDs, checkpoint, encryption, group
    /// replication), or accompany a statement or rows that are judged themselves.
    pub(crate) const WITHOUT_EFFECT: [u8; 19] =
        [3, 4, 15, 27, 41, 35, 161, 163, 164, 36, 37, 5, 9, 11, 13, 14, 17, 29, 160];
}

pub(super) const HEADER_BYTES: usize = 19;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) seconds: u32,
    pub(super) code: u8,
    server_id: u32,
    pub(super) size: usize,
    /// Where it ends in its file, modulo 4 GiB. Zero if it is in no file, or MariaDB left it out.
    pub(super) end: u32,
}

impl Header {
    pub(super) fn read(mut input: Input<'_>) -> Result<Self> {
        let header = Self {
            seconds: input.little_endian(4)? as u32,
            code: input.byte()?,
            server_id: input.little_endian(4)? as u32,
            size: input.little_endian(4)? as usize,
            end: input.little_endian(4)? as u32,
        };
        if header.size < HEADER_BYTES { Err(malformed()) } else { Ok(header) }
    }
}

#[derive(Debug, Clone)]
pub(super) enum TransactionId {
    Gtid(Gtid),
    Domain(DomainGtid),
    Anonymous,
}

#[derive(Debug, Clone)]
pub(super) struct Begin {
    pub(super) id: TransactionId,
    pub(super) committed_at: WallTime,
    /// It goes on until a commit. Otherwise it is one statement, unless that is a BEGIN.
    pub(super) has_body: bool,
    /// It may yet be rolled back.
    pub(super) is_undecided: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Query {
    pub(super) statement: Statement,
    pub(super) default_database: String,
    pub(super) reach: Reach,
}

#[derive(Debug, Clone)]
pub(super) struct RowsEvent {
    pub(super) table_id: u64,
    pub(super) op: Op,
    /// A JSON value of a new row may be given as changes to the old one.
    pub(super) has_json_changes: bool,
    pub(super) is_compressed: bool,
    /// From its count of columns on.
    pub(super) body: Bytes,
}

#[derive(Debug, Clone)]
pub(super) enum Event {
    Begin(Begin),
    Query(Query),
    /// The table's id, and the rest from its database's name on.
    TableMap(u64, Bytes),
    Rows(RowsEvent),
    Commit,
    XaPrepare {
        is_committed_too: bool,
    },
    Nothing,
}

impl Event {
    pub(super) fn read(header: Header, mut body: Bytes) -> Result<Self> {
        use code::*;
        let is_among = |first: u8| (first..first + 3).contains(&header.code);
        Ok(match header.code {
            GTID | ANONYMOUS_GTID | TAGGED_GTID => Self::Begin(mysql_begin(header, &body)?),
            MARIADB_GTID => Self::Begin(mariadb_begin(header, Input(&body))?),
            QUERY | EXECUTE_LOAD_QUERY | COMPRESSED_QUERY => {
                Self::Query(query(header.code, Input(&body))?)
            }
            TABLE_MAP => Self::TableMap(take_table_id(&mut body)?, body),
            _ if is_among(ROWS_V2) => rows(header.code, header.code - ROWS_V2, body)?,
            _ if is_among(ROWS_V1) => rows(header.code, header.code - ROWS_V1, body)?,
            _ if is_among(COMPRESSED_ROWS_V1) => {
                rows(header.code, header.code - COMPRESSED_ROWS_V1, body)?
            }
            PARTIAL_UPDATE_ROWS => rows(header.code, Op::Update as u8, body)?,
            XID => Self::Commit,
            XA_PREPARE => Self::XaPrepare { is_committed_too: Input(&body).byte()? != 0 },
            code if WITHOUT_EFFECT.contains(&code) => Self::Nothing,
            INCIDENT => {
                let cause = "the source reports that changes are missing from its binlog";
                return Err(Error::halt(cause).with_fix(COPY_ALL_AFRESH));
            }
            code => {
                let cause = format!("the binlog holds an event of unknown type {code}");
                return Err(Error::halt(cause).with_fix(COPY_ALL_AFRESH));
            }
        })
    }

    /// A copy that does not keep the whole read buffer alive, and about its size.
    pub(super) fn detached(&self) -> (Self, usize) {
        const STATEMENT_BYTES: usize = 1 << 10;
        let mut copy = self.clone();
        let mut size = STATEMENT_BYTES;
        if let Self::TableMap(_, body) | Self::Rows(RowsEvent { body, .. }) = &mut copy {
            *body = Bytes::copy_from_slice(body);
            size = size_of::<Self>() + body.len();
        }
        (copy, size)
    }
}

/// The database and the table that a table map names.
pub(super) fn take_names<'a>(map: &mut Input<'a>) -> Result<[std::borrow::Cow<'a, str>; 2]> {
    let mut name = || {
        let name = String::from_utf8_lossy(map.prefixed(1)?);
        map.take(1).map(|_| name)
    };
    Ok([name()?, name()?])
}

fn mysql_begin(header: Header, body: &[u8]) -> Result<Begin> {
    let format = FormatDescriptionEvent::new(BinlogVersion::Version4);
    let event: GtidEvent = parse(body, BinlogCtx::new(header.size, &format, header.code))?;
    let tag = event.tag().map(|tag| tag.as_str().to_owned()).unwrap_or_default();
    let origin = Origin { uuid: u128::from_be_bytes(event.sid()), tag };
    let id = match header.code {
        code::ANONYMOUS_GTID => TransactionId::Anonymous,
        _ => TransactionId::Gtid(Gtid { origin, number: event.gno() }),
    };
    let committed_at = WallTime(event.immediate_commit_timestamp() as i64);
    Ok(Begin { id, committed_at, has_body: false, is_undecided: false })
}

fn mariadb_begin(header: Header, mut body: Input<'_>) -> Result<Begin> {
    const STANDALONE: u8 = 1;
    let (number, domain, flags) =
        (body.little_endian(8)?, body.little_endian(4)? as u32, body.byte()?);
    let has_body = flags & STANDALONE == 0;
    Ok(Begin {
        id: TransactionId::Domain(DomainGtid { domain, server: header.server_id, number }),
        committed_at: WallTime(i64::from(header.seconds) * MICROS_PER_SECOND),
        has_body,
        // MariaDB logs a whole transaction that it rolls back, if a part of it cannot be undone.
        is_undecided: has_body,
    })
}

fn query(code: u8, mut body: Input<'_>) -> Result<Query> {
    const LOAD_DETAILS_BYTES: usize = 13;
    body.take(8)?;
    let database_bytes = body.byte()?;
    body.take(2)?;
    let status_bytes = body.little_endian(2)? as usize;
    body.take(if code == code::EXECUTE_LOAD_QUERY { LOAD_DETAILS_BYTES } else { 0 })?;
    let reach = reach(Input(body.take(status_bytes)?))?;
    let default_database = String::from_utf8_lossy(body.take(database_bytes.into())?).into_owned();
    body.byte()?;
    let inflated = (code == code::COMPRESSED_QUERY).then(|| inflate_event(body)).transpose()?;
    let statement = classify(&String::from_utf8_lossy(inflated.as_deref().unwrap_or(body.0)));
    Ok(Query { statement, default_database, reach })
}

/// Also passes over the flags after it.
fn take_table_id(body: &mut Bytes) -> Result<u64> {
    let id = Input(Input(body).take(8)?).little_endian(6)?;
    body.advance(8);
    Ok(id)
}

fn rows(code: u8, op: u8, mut body: Bytes) -> Result<Event> {
    let table_id = take_table_id(&mut body)?;
    if (code::ROWS_V2..=code::PARTIAL_UPDATE_ROWS).contains(&code) {
        let extra_with_its_length = Input(&body).little_endian(2)? as usize;
        body.advance(Input(&body).take(extra_with_its_length.max(2))?.len());
    }
    Ok(Event::Rows(RowsEvent {
        table_id,
        op: Op::ALL[usize::from(op)],
        has_json_changes: code == code::PARTIAL_UPDATE_ROWS,
        is_compressed: code >= code::COMPRESSED_ROWS_V1,
        body,
    }))
}
