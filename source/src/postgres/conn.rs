//! One connection, for queries, COPY or replication. All values travel as text.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use rowferry_model::{Error, Result};
use serde::de::DeserializeOwned;

use super::errors::classify;
use crate::lock::Ping;
use crate::net::{Inbox, Outbox, QUERY_TIMEOUT, unexpected_answer, within};
use crate::wire::Input;

pub(super) mod tag {
    pub(crate) const AUTHENTICATION: u8 = b'R';
    pub(crate) const COPY_BOTH: u8 = b'W';
    pub(crate) const COPY_DATA: u8 = b'd';
    pub(crate) const DATA_ROW: u8 = b'D';
    pub(crate) const ERROR: u8 = b'E';
    pub(crate) const NOTICE: u8 = b'N';
    pub(crate) const PARAMETER_STATUS: u8 = b'S';
    pub(crate) const READY: u8 = b'Z';
}

pub(super) type Row = Vec<Option<Bytes>>;

pub(super) struct Conn {
    pub(super) inbox: Inbox,
    pub(super) outbox: Outbox,
}

/// The next message's tag and body. An error message becomes an error. Safe to cancel.
#[inline]
pub(super) async fn receive(inbox: &mut Inbox) -> Result<(u8, Bytes)> {
    const HEADER_BYTES: usize = 5;
    loop {
        let header = inbox.peek(HEADER_BYTES).await?;
        let (tag, size) = (header[0], 1 + (&header[1..]).get_u32() as usize);
        if size < HEADER_BYTES {
            return Err(unexpected_answer());
        }
        inbox.peek(size).await?;
        let mut body = inbox.take(size);
        body.advance(HEADER_BYTES);
        match tag {
            tag::ERROR => return Err(classify(&body)),
            tag::NOTICE | tag::PARAMETER_STATUS => {}
            _ => return Ok((tag, body)),
        }
    }
}

impl Conn {
    pub(super) async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>,
    ) -> Result<()> {
        let mut out = BytesMut::new();
        write(&mut out)
            .map_err(|_| Error::config("a name or value holds a zero byte, or is too long"))?;
        self.outbox.send(&out).await
    }

    /// Starts one statement with `params`, or without them any number as one transaction.
    pub(super) async fn start(&mut self, sql: &str, params: &[&[u8]]) -> Result<()> {
        if params.is_empty() {
            return self.send(|out| frontend::query(sql, out)).await;
        }
        let write_param = |param: &&[u8], out: &mut BytesMut| {
            out.put_slice(param);
            Ok(IsNull::No)
        };
        self.send(|out| {
            frontend::parse("", sql, [], out)?;
            frontend::bind("", "", [], params, write_param, [], out)
                .map_err(|_| std::io::ErrorKind::InvalidInput)?;
            frontend::execute("", 0, out).map(|()| frontend::sync(out))
        })
        .await
    }

    /// The next message with this tag, or `None` once the statement is over. Call it no more then.
    #[inline]
    pub(super) async fn next(&mut self, wanted: u8) -> Result<Option<Bytes>> {
        loop {
            match receive(&mut self.inbox).await {
                Ok((tag, body)) if tag == wanted => return Ok(Some(body)),
                Ok((tag::READY, _)) => return Ok(None),
                Ok(_) => {}
                Err(error) => return Err(self.recover(error).await),
            }
        }
    }

    /// After a refusal the connection is used again, so the statement's end is read too.
    async fn recover(&mut self, error: Error) -> Error {
        if error.kind == rowferry_model::ErrorKind::Config {
            while receive(&mut self.inbox).await.is_ok_and(|(tag, _)| tag != tag::READY) {}
        }
        error
    }

    pub(super) async fn next_row(&mut self) -> Result<Option<Row>> {
        let Some(body) = self.next(tag::DATA_ROW).await? else { return Ok(None) };
        let mut input = Input(&body);
        let count = input.big_endian(2)?;
        let mut cell = || match input.big_endian(4)? as i32 {
            ..0 => Ok(None),
            length => Ok(Some(body.slice_ref(input.take(length as usize)?))),
        };
        (0..count).map(|_| cell()).collect::<Result<_>>().map(Some)
    }

    /// With no time limit.
    pub(super) async fn rows(&mut self, sql: &str, params: &[&str]) -> Result<Vec<Row>> {
        self.start(sql, &Vec::from_iter(params.iter().map(|param| param.as_bytes()))).await?;
        let mut rows = Vec::new();
        while let Some(row) = self.next_row().await? {
            rows.push(row);
        }
        Ok(rows)
    }

    pub(super) async fn run(&mut self, sql: &str) -> Result<()> {
        within(QUERY_TIMEOUT, self.rows(sql, &[])).await.map(drop)
    }

    /// Each row as a `T`, whose fields are named after the columns.
    pub(super) async fn select<T: DeserializeOwned>(
        &mut self,
        sql: &str,
        params: &[&str],
    ) -> Result<Vec<T>> {
        let sql = format!("SELECT to_json(found) FROM ({sql}) AS found");
        let parse = |row: Row| {
            let json = String::from_utf8_lossy(row.first()?.as_ref()?);
            serde_json::from_str(&json).ok()
        };
        let rows = within(QUERY_TIMEOUT, self.rows(&sql, params)).await?;
        rows.into_iter().map(|row| parse(row).ok_or_else(unexpected_answer)).collect()
    }

    /// The value of one expression.
    pub(super) async fn value<T: DeserializeOwned>(
        &mut self,
        expression: &str,
        params: &[&str],
    ) -> Result<T> {
        #[derive(serde::Deserialize)]
        struct Single<T> {
            value: T,
        }
        let found = self
            .select::<Single<T>>(&format!("SELECT ({expression}) AS value"), params)
            .await?
            .pop();
        found.map(|single| single.value).ok_or_else(unexpected_answer)
    }
}

impl Ping for Conn {
    async fn ping(&mut self) -> Result<()> {
        self.run("").await
    }
}
