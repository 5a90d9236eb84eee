//! A dump of the binlog: sound events one after another, and where in which file each lies.
//!
//! A compressed transaction is unpacked an event at a time, so only its compressed form is held.

use std::io::{self, BufRead, BufReader, Read};

use bytes::{Buf, Bytes};
use mysql_common::packets::binlog_request::BinlogRequest;
use mysql_common::packets::{BinlogDumpFlags, GnoInterval, Sid};
use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::{Error, ErrorKind, Result};

use super::event::{Event, HEADER_BYTES, Header, code};
use crate::mysql::conn::{Conn, serialized};
use crate::mysql::gtid::GtidSet;
use crate::mysql::position::{FIRST_OFFSET, FilePlace, Place};
use crate::mysql::server::Server;
use crate::net::{QUERY_TIMEOUT, unexpected_answer, within};
use crate::wire::{Input, malformed};

/// A heartbeat each second. While the target is stalled we read nothing, and the server must wait.
/// Naming any checksum says that we know them; NONE spares the first rotation its own.
const DUMP_SETTINGS: &str = "SET @source_heartbeat_period = 1000000000, \
    @master_heartbeat_period = 1000000000, @source_binlog_checksum = 'NONE', \
    @master_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, net_write_timeout = 86400";

const CHECKSUM_BYTES: usize = 4;

pub(super) struct EventStream {
    conn: Conn,
    has_checksums: bool,
    /// The end of the last event.
    at: FilePlace,
    /// Where the last event starts.
    event_start: u64,
    payload: Option<Box<dyn BufRead + Send + Sync>>,
}

impl EventStream {
    /// Waits for more at the log's end.
    pub(super) async fn follow(server: &Server, from: &Place) -> Result<Self> {
        // The server drops an earlier reader with the same id, so ours is unlike any replica's.
        let request = BinlogRequest::new(fastrand::u32(1 << 31..));
        let mut conn = server.open(&[DUMP_SETTINGS]).await?;
        match from {
            Place::File(file) => Self::start(conn, at_file(request, file), file.clone()).await,
            Place::Gtids(set) => {
                Self::start(conn, request.with_use_gtid(true).with_sids(sids(set)?), nowhere())
                    .await
            }
            Place::Domains(domains) => {
                conn.run(&format!("SET @slave_connect_state = '{domains}'")).await?;
                Self::start(conn, request, nowhere()).await
            }
        }
    }

    /// Ends at the log's end. It starts earlier in the file than `from` if that is past 4 GiB.
    pub(super) async fn reread(server: &Server, from: &FilePlace) -> Result<Self> {
        let offset = if from.offset >> 32 == 0 { from.offset } else { FIRST_OFFSET };
        let from = FilePlace { offset, begun: None, ..from.clone() };
        let request = BinlogRequest::new(0).with_flags(BinlogDumpFlags::BINLOG_DUMP_NON_BLOCK);
        Self::start(server.open(&[DUMP_SETTINGS]).await?, at_file(request, &from), from.clone())
            .await
    }

    async fn start(mut conn: Conn, request: BinlogRequest<'_>, at: FilePlace) -> Result<Self> {
        conn.command(&serialized(&request.as_cmd())).await?;
        Ok(Self { conn, has_checksums: false, event_start: at.offset, at, payload: None })
    }

    pub(super) fn at(&self) -> &FilePlace {
        &self.at
    }

    pub(super) fn event_start(&self) -> FilePlace {
        FilePlace { offset: self.event_start, ..self.at.clone() }
    }

    /// `None` once the server has ended the dump. Safe to cancel.
    pub(super) async fn next(&mut self) -> Result<Option<Event>> {
        if let Some(event) = self.next_unpacked()? {
            return Ok(Some(event));
        }
        let Some(mut event) = self.conn.row().await? else { return Ok(None) };
        Input(&event).byte()?;
        event.advance(1);
        let header = Header::read(Input(&event))?;
        let body = self.sound_body(header, event)?;
        if header.end != 0 && !matches!(header.code, code::HEARTBEAT | code::HEARTBEAT_V2) {
            self.at.offset += u64::from(header.end.wrapping_sub(self.at.offset as u32));
            self.event_start = self.at.offset.saturating_sub(header.size as u64);
        }
        match header.code {
            code::ROTATE => self.rotate(Input(&body))?,
            code::FORMAT_DESCRIPTION => self.open_file(header.seconds)?,
            code::TRANSACTION_PAYLOAD => {
                self.payload = Some(unpacker(body)?);
                return Ok(Some(Event::Nothing));
            }
            _ => {}
        }
        Event::read(header, body).map(Some)
    }

    fn next_unpacked(&mut self) -> Result<Option<Event>> {
        let Some(payload) = &mut self.payload else { return Ok(None) };
        let damaged = |_: io::Error| malformed().with_fix(COPY_ALL_AFRESH);
        if payload.fill_buf().map_err(damaged)?.is_empty() {
            self.payload = None;
            return Ok(None);
        }
        let (mut header, mut body) = ([0; HEADER_BYTES], Vec::new());
        payload.read_exact(&mut header).map_err(damaged)?;
        let header = Header::read(Input(&header))?;
        let length = header.size - HEADER_BYTES;
        body.reserve(length.min(1 << 20));
        if payload.take(length as u64).read_to_end(&mut body).map_err(damaged)? < length {
            return Err(malformed());
        }
        Event::read(header, body.into()).map(Some)
    }

    fn sound_body(&mut self, header: Header, mut event: Bytes) -> Result<Bytes> {
        let is_format = header.code == code::FORMAT_DESCRIPTION;
        let trailer = if is_format || self.has_checksums { CHECKSUM_BYTES } else { 0 };
        if event.len() != header.size || event.len() < HEADER_BYTES + trailer {
            return Err(malformed());
        }
        let checksum = event.split_off(event.len() - trailer);
        // The format event ends with the kind of the others' checksums, and is altered as it is sent.
        if is_format {
            self.has_checksums = event.last() == Some(&1);
        } else if self.has_checksums && checksum != crc32fast::hash(&event).to_le_bytes()[..] {
            return Err(Error::halt("an event in the binlog fails its checksum").with_fix(
                format!("start rowferry again; if it fails the same way, {COPY_ALL_AFRESH}"),
            ));
        }
        event.advance(HEADER_BYTES);
        Ok(event)
    }

    fn rotate(&mut self, mut body: Input<'_>) -> Result<()> {
        let offset = body.little_endian(8)?;
        let next = str::from_utf8(body.0).ok().and_then(|name| FilePlace::new(name, offset));
        let next = next.ok_or_else(malformed)?;
        if next.name != self.at.name {
            if next.sequence <= self.at.sequence {
                let cause = format!("the binlog's numbering starts again at {}", next.name);
                return Err(Error::halt(cause).with_fix(COPY_ALL_AFRESH));
            }
            (self.event_start, self.at) = (next.offset, next);
        }
        Ok(())
    }

    fn open_file(&mut self, begun: u32) -> Result<()> {
        if *self.at.begun.get_or_insert(begun) != begun {
            let cause =
                format!("the binlog was reset: {} is not the file that we read", self.at.name);
            return Err(Error::halt(cause).with_fix(COPY_ALL_AFRESH));
        }
        Ok(())
    }
}

/// When this server began the file of that name.
pub(in crate::mysql) async fn file_begun(server: &Server, file: &FilePlace) -> Result<Option<u32>> {
    let mut stream = EventStream::reread(server, file).await?;
    while stream.at.begun.is_none() && within(QUERY_TIMEOUT, stream.next()).await?.is_some() {}
    Ok(stream.at.begun)
}

/// Asks for a file that does not exist, which the server tells only those who may read its log.
pub(in crate::mysql) async fn check_grant(server: &Server) -> Result<()> {
    let missing = FilePlace { name: "none".into(), ..nowhere() };
    match file_begun(server, &missing).await {
        Err(error) if error.kind != ErrorKind::Halt => Err(error),
        _ => Ok(()),
    }
}

/// Until a dump by GTIDs has named its first file.
fn nowhere() -> FilePlace {
    FilePlace { name: "".into(), sequence: 0, offset: FIRST_OFFSET, begun: None }
}

fn at_file<'a>(request: BinlogRequest<'a>, file: &'a FilePlace) -> BinlogRequest<'a> {
    request.with_filename(file.name.as_bytes()).with_pos(file.offset)
}

fn sids(set: &GtidSet) -> Result<Vec<Sid<'static>>> {
    let mut sids = Vec::new();
    for (origin, ranges) in set.iter() {
        let intervals =
            ranges.iter().map(|range| GnoInterval::new(*range.start(), range.end() + 1));
        let sid = Sid::new(origin.uuid.to_be_bytes()).with_intervals(intervals.collect());
        sids.push(match origin.tag.as_str() {
            "" => sid,
            tag => sid.with_tag(tag.to_owned().try_into().map_err(|_| unexpected_answer())?),
        });
    }
    Ok(sids)
}

/// Fields of a code and a value come first, up to a code of zero.
fn unpacker(body: Bytes) -> Result<Box<dyn BufRead + Send + Sync>> {
    const COMPRESSION: usize = 2;
    const ZSTD: usize = 0;
    let (mut input, mut is_zstd) = (Input(&body), false);
    while let field @ 1.. = input.packed()? {
        let mut value = Input(input.packed_bytes()?);
        is_zstd |= field == COMPRESSION && value.packed()? == ZSTD;
    }
    let packed = body.slice_ref(input.0).reader();
    if !is_zstd {
        return Ok(Box::new(packed));
    }
    Ok(Box::new(BufReader::new(zstd::Decoder::with_buffer(packed).map_err(|_| malformed())?)))
}
