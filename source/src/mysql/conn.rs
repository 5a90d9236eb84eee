//! One connection. After any error but the server's own, it must be dropped.

use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{Column, ComStmtClose, ComStmtExecuteRequestBuilder, StmtPacket};
use mysql_common::params::Params;
use mysql_common::prelude::FromRow;
use mysql_common::proto::codec::packet_to_chunks;
use mysql_common::proto::{Binary, MyDeserialize, MySerialize, Text};
use mysql_common::row::{Row, RowDeserializer};
use mysql_common::value::{ServerSide, Value as Wire};
use rowferry_model::Result;

use super::errors::classify;
use crate::lock::Ping;
use crate::net::{Inbox, Outbox, QUERY_TIMEOUT, unexpected_answer, within};
use crate::wire::Input;

const COM_QUERY: u8 = 3;
const COM_PING: u8 = 14;
const COM_STMT_PREPARE: u8 = 22;

pub(super) const HEADER_BYTES: usize = 4;

/// A packet of this size goes on in the next one.
const FULL_CHUNK_BYTES: usize = 0xff_ffff;

pub(super) struct Conn {
    inbox: Inbox,
    outbox: Outbox,
    /// The number of the next packet of this exchange.
    sequence: u8,
    pub(super) id: u32,
}

impl Conn {
    pub(super) fn new((inbox, outbox): (Inbox, Outbox), sequence: u8, id: u32) -> Self {
        Self { inbox, outbox, sequence, id }
    }

    pub(super) async fn reply(&mut self, payload: &[u8]) -> Result<()> {
        self.outbox.send(&framed(self.sequence, payload)).await
    }

    pub(super) async fn command(&mut self, payload: &[u8]) -> Result<()> {
        self.outbox.send(&framed(0, payload)).await
    }

    /// Turns the server's error packets into errors. Safe to cancel.
    pub(super) async fn packet(&mut self) -> Result<Bytes> {
        let (mut end, mut chunks) = (0, 0);
        loop {
            let header = &self.inbox.peek(end + HEADER_BYTES).await?[end..];
            let length = chunk_length(header);
            self.sequence = header[3].wrapping_add(1);
            (end, chunks) = (end + HEADER_BYTES + length, chunks + 1);
            if length < FULL_CHUNK_BYTES {
                break;
            }
        }
        self.inbox.peek(end).await?;
        let mut packet = self.inbox.take(end);
        if chunks == 1 {
            packet.advance(HEADER_BYTES);
        } else {
            let pieces = packet.chunks(HEADER_BYTES + FULL_CHUNK_BYTES).map(|c| &c[HEADER_BYTES..]);
            packet = pieces.collect::<Vec<_>>().concat().into();
        }
        unless_error(&packet).map(|()| packet)
    }

    /// The next row of a result, or `None` at its end.
    pub(super) async fn row(&mut self) -> Result<Option<Bytes>> {
        Ok(Some(self.packet().await?).filter(|packet| !is_end(packet)))
    }

    /// Starts a statement whose rows come in binary form, and gives its columns.
    pub(super) async fn execute(&mut self, sql: &str, params: &[Wire]) -> Result<Arc<[Column]>> {
        self.command(&[&[COM_STMT_PREPARE], sql.as_bytes()].concat()).await?;
        let prepared: StmtPacket = parse(&self.packet().await?, ())?;
        for count in [prepared.num_params(), prepared.num_columns()] {
            while count > 0 && self.row().await?.is_some() {}
        }
        let id = prepared.statement_id();
        let (execute, _) = ComStmtExecuteRequestBuilder::new(id).build(params);
        // Closing has no answer, and the server comes to it once the last row is sent.
        let both =
            [serialized(&execute), serialized(&ComStmtClose::new(id))].map(|c| framed(0, &c));
        self.outbox.send(&both.concat()).await?;
        self.columns().await
    }

    pub(super) async fn query<T: FromRow>(
        &mut self,
        sql: &str,
        params: impl Into<Params>,
    ) -> Result<Vec<T>> {
        let params = params.into();
        let rows = within(QUERY_TIMEOUT, async {
            match params {
                Params::Positional(params) => self.binary_rows(sql, &params).await,
                _ => self.text_rows(sql).await,
            }
        });
        let convert = |row| T::from_row_opt(row).map_err(|_| unexpected_answer());
        rows.await?.into_iter().map(convert).collect()
    }

    pub(super) async fn run(&mut self, sql: &str) -> Result<()> {
        self.query::<Row>(sql, ()).await.map(drop)
    }

    pub(super) async fn binary_rows(&mut self, sql: &str, params: &[Wire]) -> Result<Vec<Row>> {
        let columns = self.execute(sql, params).await?;
        self.rows::<RowDeserializer<ServerSide, Binary>>(columns).await
    }

    async fn text_rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.command(&[&[COM_QUERY], sql.as_bytes()].concat()).await?;
        let columns = self.columns().await?;
        self.rows::<RowDeserializer<(), Text>>(columns).await
    }

    async fn rows<R>(&mut self, columns: Arc<[Column]>) -> Result<Vec<Row>>
    where
        R: for<'a> MyDeserialize<'a, Ctx = Arc<[Column]>> + Into<Row>,
    {
        let mut rows = Vec::new();
        while !columns.is_empty()
            && let Some(row) = self.row().await?
        {
            rows.push(parse::<R>(&row, columns.clone())?.into());
        }
        Ok(rows)
    }

    /// Empty for a statement that gives no rows.
    async fn columns(&mut self) -> Result<Arc<[Column]>> {
        let count = Input(&self.packet().await?).packed()?;
        let mut columns = Vec::new();
        while count > 0
            && let Some(column) = self.row().await?
        {
            columns.push(parse(&column, ())?);
        }
        Ok(columns.into())
    }
}

impl Ping for Conn {
    async fn ping(&mut self) -> Result<()> {
        self.command(&[COM_PING]).await?;
        self.packet().await.map(drop)
    }
}

pub(super) fn chunk_length(header: &[u8]) -> usize {
    u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize
}

pub(super) fn framed(sequence: u8, mut payload: &[u8]) -> BytesMut {
    let mut out = BytesMut::new();
    packet_to_chunks(sequence, &mut payload, &mut out);
    out
}

pub(super) fn unless_error(packet: &[u8]) -> Result<()> {
    let [0xff, low, high, rest @ ..] = packet else { return Ok(()) };
    let message = if rest.starts_with(b"#") { rest.get(6..).unwrap_or_default() } else { rest };
    Err(classify(u16::from_le_bytes([*low, *high]), &String::from_utf8_lossy(message)))
}

fn is_end(packet: &[u8]) -> bool {
    packet.first() == Some(&0xfe) && packet.len() < 9
}

pub(super) fn serialized(message: &impl MySerialize) -> Vec<u8> {
    let mut out = Vec::new();
    message.serialize(&mut out);
    out
}

pub(super) fn parse<'a, T: MyDeserialize<'a>>(packet: &'a [u8], context: T::Ctx) -> Result<T> {
    ParseBuf(packet).parse(context).map_err(|_| unexpected_answer())
}

pub(super) fn one<T>(rows: Vec<T>) -> Result<T> {
    rows.into_iter().next().ok_or_else(unexpected_answer)
}
