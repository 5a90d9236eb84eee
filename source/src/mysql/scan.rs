//! Reads splits over the binary protocol, since the text protocol rounds floats.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use mysql_async::prelude::Queryable;
use mysql_async::{BinaryProtocol, Conn, QueryResult, Row, Value as Wire};
use rowferry_model::scan::{Bound, Cursor, Isolation, Scan, Scanner, Split};
use rowferry_model::{Result, Rows, Value};

use super::charset::Charset;
use super::server::{Server, quote, unexpected_answer, within};
use super::split_sql::{bound_from, select_bound, select_split};
use super::temporal::{DateTime, clock_micros, time_micros};
use super::types::{MysqlType, bit_value};

/// Long enough for a query that must sort a large table before its first row.
const READ_TIMEOUT: Duration = Duration::from_secs(600);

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
            settings.push("SET transaction_isolation = 'REPEATABLE-READ'");
            settings.push("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY");
            1
        }
    };
    let conns = try_join_all((0..count).map(|_| server.open(&settings))).await?;
    Ok(conns
        .into_iter()
        .map(|conn| Box::new(MysqlScanner { server: server.clone(), conn }) as _)
        .collect())
}

struct MysqlScanner {
    server: Arc<Server>,
    conn: Conn,
}

#[async_trait]
impl Scanner for MysqlScanner {
    async fn bound_after(
        &mut self,
        scan: &Scan,
        after: Option<&Bound>,
        rows: u64,
    ) -> Result<Option<Bound>> {
        let sql = select_bound(scan, after, rows)?;
        let found = within(READ_TIMEOUT, self.conn.exec_first(sql.text, sql.params)).await?;
        found.map(|row| bound_from(Row::unwrap(row))).transpose()
    }

    async fn read<'a>(&'a mut self, scan: &Scan, split: &Split) -> Result<Box<dyn Cursor + 'a>> {
        let types = scan.columns.iter().map(MysqlType::of).collect::<Result<_>>()?;
        let sql = select_split(scan, split)?;
        let connection = self.conn.id();
        let result = within(READ_TIMEOUT, self.conn.exec_iter(sql.text, sql.params)).await?;
        Ok(Box::new(MysqlCursor { server: &self.server, connection, result, types }))
    }
}

struct MysqlCursor<'a> {
    server: &'a Server,
    connection: u32,
    result: QueryResult<'a, 'static, BinaryProtocol>,
    types: Vec<MysqlType>,
}

#[async_trait]
impl Cursor for MysqlCursor<'_> {
    async fn next(&mut self, max_bytes: usize) -> Result<Option<Rows>> {
        let (mut rows, mut scratch) = (Rows::new(self.types.len()), String::new());
        let fill = async {
            while rows.size_bytes() < max_bytes {
                let Some(row) = self.result.next().await? else { break };
                rows.push_row();
                for (column, &kind) in self.types.iter().enumerate() {
                    match row.as_ref(column).and_then(|wire| decode(kind, wire, &mut scratch)) {
                        Some(value) => rows.set(column, value),
                        None => return Ok(false),
                    }
                }
            }
            Ok(true)
        };
        if !within(READ_TIMEOUT, fill).await? {
            return Err(unexpected_answer().at("a column's type changed during the copy"));
        }
        Ok(Some(rows).filter(|rows| !rows.is_empty()))
    }

    /// The protocol has no way to stop a result, but an account may interrupt its own query.
    async fn abandon(self: Box<Self>) -> Result<()> {
        const INTERRUPTED: u16 = 1317;
        self.server.query::<Row>(&format!("KILL QUERY {}", self.connection), ()).await?;
        let drain = async {
            match self.result.drop_result().await {
                Err(mysql_async::Error::Server(error)) if error.code == INTERRUPTED => Ok(()),
                outcome => outcome,
            }
        };
        within(READ_TIMEOUT, drain).await
    }
}

/// `None` if the value is not of the column's type.
fn decode<'a>(kind: MysqlType, wire: &'a Wire, scratch: &'a mut String) -> Option<Value<'a>> {
    use MysqlType as T;
    Some(match (kind, wire) {
        (_, Wire::NULL) => Value::Null,
        (T::Int { unsigned: true, .. }, &Wire::Int(number)) => Value::UInt(number.try_into().ok()?),
        (T::Int { unsigned: true, .. }, &Wire::UInt(number)) => Value::UInt(number),
        (T::Int { .. } | T::Year, &Wire::Int(number)) => Value::Int(number),
        (T::Year, &Wire::UInt(number)) => Value::Int(number.try_into().ok()?),
        (T::Bit { bits }, Wire::Bytes(bytes)) => bit_value(bits, bytes),
        (T::Float, &Wire::Float(number)) => Value::Float(number),
        (T::Double, &Wire::Double(number)) => Value::Double(number),
        (T::Decimal { .. }, Wire::Bytes(bytes)) => {
            Value::Decimal(without_zero_fill(str::from_utf8(bytes).ok()?))
        }
        (T::Text(charset) | T::Enum { charset, .. } | T::Set(charset), Wire::Bytes(bytes)) => {
            charset.decode(bytes, scratch)
        }
        (T::Json, Wire::Bytes(bytes)) => Charset::Utf8.decode(bytes, scratch),
        (T::Binary, Wire::Bytes(bytes)) => Value::Bytes(bytes),
        (
            T::Date | T::DateTime { .. } | T::Timestamp { .. },
            &Wire::Date(year, month, day, hours, minutes, seconds, micros),
        ) => {
            let micros_of_day =
                clock_micros(hours.into(), minutes.into(), seconds.into(), micros.into());
            let moment = DateTime { year, month, day, micros_of_day };
            if kind == T::Date { moment.date(scratch) } else { moment.timestamp(scratch) }
        }
        (T::Time { .. }, _) => Value::Duration(time_micros(wire)?),
        _ => return None,
    })
}

fn without_zero_fill(mut digits: &str) -> &str {
    while let [b'0', b'0'..=b'9', ..] = digits.as_bytes() {
        digits = &digits[1..];
    }
    digits
}
