//! The last step of copy and log alike: from a value as the server stores it to the one delivered.

use std::fmt::{Display, LowerExp, Write};
use std::str::FromStr;

use rowferry_model::cast::cast;
use rowferry_model::schema::{Column, KeyPart, Type};
use rowferry_model::{Result, Rows, Value};

use super::charset::Charset;
use super::server::{Flavor, Server};
use super::temporal::{DateTime, write_time};
use super::types::MysqlType;

#[derive(Clone, Copy)]
pub(super) enum Stored<'a> {
    Value(Value<'a>),
    /// Binary, or text in the column's character set.
    String(&'a [u8]),
    Moment(DateTime),
}

impl<'a> From<Value<'a>> for Stored<'a> {
    fn from(value: Value<'a>) -> Self {
        Self::Value(value)
    }
}

#[derive(Default)]
pub(super) struct Scratch {
    own: String,
    cast: String,
}

/// How one cell of the delivered rows is filled.
#[derive(Debug, Clone)]
pub(super) struct Reading {
    slot: usize,
    pub(super) kind: MysqlType,
    pub(super) charset: Charset,
    read_as: Option<Type>,
    pub(super) in_key: bool,
    /// MariaDB logs a negative zero that SELECT gives as zero.
    has_one_zero: bool,
}

impl Reading {
    pub(super) async fn all(
        server: &Server,
        columns: &[Column],
        key: &[KeyPart],
    ) -> Result<Vec<Self>> {
        let mut readings = Vec::new();
        for (slot, column) in columns.iter().enumerate() {
            readings.push(Self {
                slot,
                kind: MysqlType::of(column)?,
                charset: Charset::of(server, column.collation.as_deref()).await?,
                read_as: column.read_as.clone(),
                in_key: key.iter().any(|part| part.column.name == column.name),
                has_one_zero: server.flavor == Flavor::Mariadb,
            });
        }
        Ok(readings)
    }

    /// For a column that is only compared, and whose character set is not known.
    pub(super) fn raw(slot: usize, kind: MysqlType) -> Self {
        let read_as = (kind.kind() == Type::Text).then_some(Type::Bytes);
        Self { slot, kind, charset: Charset::Utf8, read_as, in_key: true, has_one_zero: false }
    }

    /// Sets the cell in the last row of `out`.
    #[inline]
    pub(super) fn deliver(&self, stored: Stored<'_>, scratch: &mut Scratch, out: &mut Rows) {
        let Scratch { own, cast: cast_text } = scratch;
        let stored = match stored {
            Stored::Value(Value::Float(number)) if self.has_one_zero => {
                Value::Float(number + 0.0).into()
            }
            Stored::Value(Value::Double(number)) if self.has_one_zero => {
                Value::Double(number + 0.0).into()
            }
            _ => stored,
        };
        let value = match (&self.read_as, stored) {
            (None, _) | (_, Stored::Value(Value::Null)) => self.own_value(stored, own),
            (Some(Type::Bytes), Stored::String(bytes)) => Value::Bytes(bytes),
            (Some(Type::Text), _) => self.printed(stored, own),
            (Some(wanted), _) => cast(self.own_value(stored, own), wanted, cast_text),
        };
        out.set(self.slot, value);
    }

    #[inline]
    fn own_value<'a>(&self, stored: Stored<'a>, scratch: &'a mut String) -> Value<'a> {
        match (stored, self.kind) {
            (Stored::Value(value), _) => value,
            (Stored::String(bytes), MysqlType::Binary) => Value::Bytes(bytes),
            (Stored::String(bytes), _) => self.charset.decode(bytes, self.in_key, scratch),
            (Stored::Moment(moment), MysqlType::Date) => moment.date(scratch),
            (Stored::Moment(moment), _) => moment.timestamp(scratch),
        }
    }

    fn printed<'a>(&self, stored: Stored<'a>, out: &'a mut String) -> Value<'a> {
        out.clear();
        match stored {
            Stored::String(bytes) => return self.charset.decode(bytes, self.in_key, out),
            Stored::Moment(moment) if self.kind == MysqlType::Date => moment.write_date(out),
            Stored::Moment(moment) => moment.write(out),
            Stored::Value(Value::Timestamp(micros)) => DateTime::from_timestamp(micros).write(out),
            Stored::Value(Value::Duration(micros)) => write_time(micros, out),
            Stored::Value(Value::Float(number)) => write_float(number, out),
            Stored::Value(Value::Double(number)) => write_float(number, out),
            Stored::Value(Value::Bool(flag)) => out.push(if flag { '1' } else { '0' }),
            Stored::Value(value) => drop(write!(out, "{value}")),
        }
        if let MysqlType::DateTime { fraction_digits }
        | MysqlType::Timestamp { fraction_digits }
        | MysqlType::Time { fraction_digits } = self.kind
        {
            let unused = if fraction_digits == 0 { 7 } else { 6 - fraction_digits.min(6) };
            out.truncate(out.len() - usize::from(unused));
        }
        Value::Text(out)
    }
}

/// The shortest digits that read back the same, with an exponent only for extreme sizes.
pub(super) fn write_float<F>(number: F, out: &mut String)
where
    F: Display + LowerExp + FromStr + Into<f64> + PartialEq + Copy,
{
    let scientific = format!("{number:e}");
    let exponent = scientific.rsplit_once('e').and_then(|(_, exponent)| exponent.parse().ok());
    let has_exponent = match exponent.unwrap_or(0) {
        ..-15 => true,
        15.. => number.into().fract() == 0.0,
        _ => false,
    };
    let shortest = if has_exponent { scientific } else { number.to_string() };
    // Of two that are equally short and near, Rust takes the larger, and the server the even one.
    let fraction = shortest.split(['.', 'e']).nth(1).filter(|_| shortest.contains('.'));
    let digits = fraction.map_or(0, str::len);
    let even =
        if has_exponent { format!("{number:.digits$e}") } else { format!("{number:.digits$}") };
    out.push_str(if even.parse().ok() == Some(number) { &even } else { &shortest });
}
