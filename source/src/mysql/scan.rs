//! Reads splits over the binary protocol, since the text protocol rounds floats.

use std::sync::Arc;

use async_trait::async_trait;
use mysql_common::constants::ColumnType;
use mysql_common::row::Row;
use rowferry_model::scan::{Bound, Cursor, Isolation, Scan, Scanner, Split};
use rowferry_model::{Error, ErrorKind, Result, Rows, Value};

use super::conn::Conn;
use super::key_sql::select_by_keys;
use super::reading::{Reading, Scratch, Stored};
use super::server::{Server, quote};
use super::split_sql::{Sql, bound_from, select_bound, select_split};
use super::temporal::{DateTime, clock_micros};
use super::types::{MysqlType, bit_value};
use crate::lock::Ping;
use crate::net::{READ_TIMEOUT, open_up_to, within};
use crate::wire::{Input, bit};

/// Finding a split's end costs the server about as much as reading it, so a dense key is sampled.
const SAMPLE_FACTOR: u64 = 16;
const LEAST_SAMPLED_ROWS: u64 = 1000;

pub(super) async fn open(
    server: &Arc<Server>,
    most: usize,
    isolation: Isolation,
) -> Result<Vec<Box<dyn Scanner>>> {
    let use_database = format!("USE {}", quote(&server.database));
    let mut settings = vec![use_database.as_str(), "SET character_set_results = binary"];
    let count = match isolation {
        Isolation::PerSplit => most,
        // MySQL can line up the snapshots of several connections only under a lock.
        Isolation::SharedSnapshot => {
            settings.push("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ");
            settings.push("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY");
            1
        }
    };
    let conns = open_up_to(count, || server.open(&settings)).await?;
    Ok(conns
        .into_iter()
        .map(|conn| Box::new(MysqlScanner { server: server.clone(), conn }) as _)
        .collect())
}

struct MysqlScanner {
    server: Arc<Server>,
    conn: Conn,
}

impl MysqlScanner {
    async fn start<'a>(&'a mut self, scan: &Scan, sql: Sql) -> Result<Box<dyn Cursor + 'a>> {
        let readings = Reading::all(&self.server, &scan.columns, &scan.split_key).await?;
        let sent = within(READ_TIMEOUT, self.conn.execute(&sql.text, &sql.params)).await?;
        let columns = readings.into_iter().zip(sent.iter().map(|column| column.column_type()));
        Ok(Box::new(MysqlCursor { scanner: self, columns: columns.collect(), has_ended: false }))
    }

    async fn probe(
        &mut self,
        scan: &Scan,
        after: Option<&Bound>,
        rows: u64,
    ) -> Result<Option<Bound>> {
        let sql = select_bound(self.server.flavor, scan, after, rows)?;
        let mut found = within(READ_TIMEOUT, self.conn.binary_rows(&sql.text, &sql.params)).await?;
        found.pop().map(|row| bound_from(Row::unwrap(row))).transpose()
    }
}

/// The bound's number, if the key is one rising integer.
fn integer_key(scan: &Scan, bound: Option<&Bound>) -> Option<i128> {
    let ([part], [text]) = (&scan.split_key[..], &bound?.0[..]) else { return None };
    let is_integer = matches!(MysqlType::of(&part.column), Ok(MysqlType::Int { .. }));
    text.parse().ok().filter(|_| is_integer && part.indexed_whole && !part.descending)
}

#[async_trait]
impl Scanner for MysqlScanner {
    async fn bound_after(
        &mut self,
        scan: &Scan,
        after: Option<&Bound>,
        rows: u64,
    ) -> Result<Option<Bound>> {
        if let Some(first) = integer_key(scan, after).filter(|_| rows >= LEAST_SAMPLED_ROWS) {
            let sample = rows / SAMPLE_FACTOR;
            let Some(sampled) = self.probe(scan, after, sample).await? else { return Ok(None) };
            let span = integer_key(scan, Some(&sampled)).map_or(i128::MAX, |last| last - first);
            let end =
                i64::try_from(first.saturating_add(span.saturating_mul(SAMPLE_FACTOR.into())));
            // Where keys are this dense, the rest cannot hold many more rows than the sample suggests.
            if let (Ok(end), true) = (end, span <= 2 * i128::from(sample)) {
                return Ok(Some(Bound(vec![end.to_string()])));
            }
        }
        self.probe(scan, after, rows).await
    }

    async fn read<'a>(&'a mut self, scan: &Scan, split: &Split) -> Result<Box<dyn Cursor + 'a>> {
        self.start(scan, select_split(self.server.flavor, scan, split)?).await
    }

    async fn look_up<'a>(&'a mut self, scan: &Scan, keys: &Rows) -> Result<Box<dyn Cursor + 'a>> {
        self.start(scan, select_by_keys(self.server.flavor, scan, keys)?).await
    }
}

struct MysqlCursor<'a> {
    scanner: &'a mut MysqlScanner,
    /// With the type that each is sent as.
    columns: Vec<(Reading, ColumnType)>,
    has_ended: bool,
}

#[async_trait]
impl Cursor for MysqlCursor<'_> {
    async fn next(&mut self, max_bytes: usize) -> Result<Option<Rows>> {
        let (mut rows, mut scratch) = (Rows::new(self.columns.len()), Scratch::default());
        let fill = async {
            while !self.has_ended && rows.size_bytes() < max_bytes {
                match self.scanner.conn.row().await? {
                    Some(row) => decode_row(Input(&row), &self.columns, &mut scratch, &mut rows)?,
                    None => self.has_ended = true,
                }
            }
            Ok(())
        };
        within(READ_TIMEOUT, fill).await?;
        Ok(Some(rows).filter(|rows| !rows.is_empty()))
    }

    /// The protocol has no way to stop a result, but an account may interrupt its own query.
    async fn abandon(self: Box<Self>) -> Result<()> {
        let MysqlScanner { server, conn } = self.scanner;
        if self.has_ended {
            return Ok(());
        }
        server.query::<Row>(&format!("KILL QUERY {}", conn.id), ()).await?;
        let drain = async {
            while let Ok(Some(_)) = conn.row().await {}
            conn.ping().await
        };
        within(READ_TIMEOUT, drain).await
    }
}

fn decode_row(
    mut row: Input<'_>,
    columns: &[(Reading, ColumnType)],
    scratch: &mut Scratch,
    out: &mut Rows,
) -> Result<()> {
    const UNUSED_BITS: usize = 2;
    row.byte()?;
    let nulls = row.take((columns.len() + UNUSED_BITS).div_ceil(8))?;
    out.push_row();
    for (index, (reading, sent_as)) in columns.iter().enumerate() {
        let is_null = bit(nulls, index + UNUSED_BITS);
        let stored =
            if is_null { Value::Null.into() } else { decode(reading.kind, *sent_as, &mut row)? };
        reading.deliver(stored, scratch, out);
    }
    Ok(())
}

#[inline]
fn decode<'a>(kind: MysqlType, sent_as: ColumnType, row: &mut Input<'a>) -> Result<Stored<'a>> {
    use ColumnType::*;
    use MysqlType as T;
    let width = match sent_as {
        MYSQL_TYPE_TINY => 1,
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => 2,
        MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_FLOAT => 4,
        MYSQL_TYPE_LONGLONG | MYSQL_TYPE_DOUBLE => 8,
        _ => 0,
    };
    let is_temporal = matches!(
        sent_as,
        MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIME
    );
    let value = match (kind, sent_as) {
        (T::Float, MYSQL_TYPE_FLOAT) => Value::Float(f32::from_bits(row.little_endian(4)? as u32)),
        (T::Double, MYSQL_TYPE_DOUBLE) => Value::Double(f64::from_bits(row.little_endian(8)?)),
        (_, MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE) => return Err(retyped()),
        (T::Int { unsigned: true, .. }, _) if width > 0 => Value::UInt(row.little_endian(width)?),
        (T::Int { .. } | T::Year, _) if width > 0 => Value::Int(row.signed(width)?),
        (T::Time { .. }, MYSQL_TYPE_TIME) => {
            let [negative, d0, d1, d2, d3, clock @ ..] = row.zero_filled::<12>()?;
            let days = i64::from(u32::from_le_bytes([d0, d1, d2, d3]));
            let length = clock_micros(24 * days, 0, 0, 0) + time_of_day(clock);
            Value::Duration(if negative == 1 { -length } else { length })
        }
        (T::Date | T::DateTime { .. } | T::Timestamp { .. }, _)
            if is_temporal && sent_as != MYSQL_TYPE_TIME =>
        {
            let [y0, y1, month, day, clock @ ..] = row.zero_filled::<11>()?;
            let (year, micros_of_day) = (u16::from_le_bytes([y0, y1]), time_of_day(clock));
            return Ok(Stored::Moment(DateTime { year, month, day, micros_of_day }));
        }
        _ if width > 0 || is_temporal => return Err(retyped()),
        (T::Bit { bits }, _) => bit_value(bits, row.packed_bytes()?),
        (T::Decimal { .. }, MYSQL_TYPE_NEWDECIMAL) => Value::Decimal(without_zero_fill(
            str::from_utf8(row.packed_bytes()?).map_err(|_| retyped())?,
        )),
        (T::Uuid, _) => {
            let uuid = uuid::Uuid::try_parse_ascii(row.packed_bytes()?).map_err(|_| retyped())?;
            Value::Uuid(uuid.into_bytes())
        }
        (T::Text | T::Enum { .. } | T::Set | T::Json | T::Binary | T::Inet4 | T::Inet6, _) => {
            return Ok(Stored::String(row.packed_bytes()?));
        }
        _ => return Err(retyped()),
    };
    Ok(value.into())
}

#[cold]
fn retyped() -> Error {
    Error::new(ErrorKind::Replan, "a column's type changed while we read it")
}

fn time_of_day([hours, minutes, seconds, micros @ ..]: [u8; 7]) -> i64 {
    clock_micros(hours.into(), minutes.into(), seconds.into(), u32::from_le_bytes(micros).into())
}

fn without_zero_fill(mut digits: &str) -> &str {
    while let [b'0', b'0'..=b'9', ..] = digits.as_bytes() {
        digits = &digits[1..];
    }
    digits
}
