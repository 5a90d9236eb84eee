//! Row events to values.

use rowferry_model::error::COPY_TABLE_AFRESH;
use rowferry_model::log::{Op, TableChanges};
use rowferry_model::time::MICROS_PER_SECOND;
use rowferry_model::{Error, Result, Rows, Value};

use super::decimal::write_decimal;
use super::json::write_json;
use super::table_map::LoggedColumn;
use super::wire::{Bytes, bit, malformed};
use crate::mysql::charset::Charset;
use crate::mysql::temporal::{DateTime, unpack_time};
use crate::mysql::types::{MysqlType, bit_value};

#[derive(Default)]
pub(super) struct Decoder {
    text: String,
    bytes: Vec<u8>,
}

impl Decoder {
    /// Appends a row event's changes. `body` starts at its count of columns. On an error, `out`
    /// may hold a part of a row after its last change.
    pub(super) fn rows(
        &mut self,
        op: Op,
        mut body: Bytes<'_>,
        layout: &[LoggedColumn],
        out: &mut TableChanges,
    ) -> Result<()> {
        if body.packed()? != layout.len() {
            return Err(malformed());
        }
        let first = present_columns(&mut body, layout)?;
        let second =
            if op == Op::Update { Some(present_columns(&mut body, layout)?) } else { None };
        while !body.is_empty() {
            for columns in [&first].into_iter().chain(&second) {
                self.row(&mut body, columns, &mut out.rows)?;
            }
            out.ops.push(op);
        }
        Ok(())
    }

    fn row(
        &mut self,
        body: &mut Bytes<'_>,
        columns: &[&LoggedColumn],
        out: &mut Rows,
    ) -> Result<()> {
        let nulls = body.take(columns.len().div_ceil(8))?;
        out.push_row();
        for (index, column) in columns.iter().enumerate() {
            let value = if bit(nulls, index) { Value::Null } else { self.value(column, body)? };
            if let Some(slot) = column.slot {
                out.set(slot, value);
            }
        }
        Ok(())
    }

    #[inline]
    fn value<'a, 'b: 'a>(
        &'a mut self,
        column: &'a LoggedColumn,
        input: &mut Bytes<'b>,
    ) -> Result<Value<'a>> {
        let Self { text, bytes } = self;
        Ok(match column.kind {
            MysqlType::Int { bits, unsigned } => {
                let (raw, spare) = (input.little_endian(usize::from(bits / 8))?, 64 - bits);
                if unsigned { Value::UInt(raw) } else { Value::Int((raw << spare) as i64 >> spare) }
            }
            MysqlType::Year => Value::Int(match input.byte()? {
                0 => 0,
                since_1900 => 1900 + i64::from(since_1900),
            }),
            MysqlType::Bit { bits } => bit_value(bits, input.take(usize::from(bits.div_ceil(8)))?),
            MysqlType::Float => Value::Float(f32::from_bits(input.little_endian(4)? as u32)),
            MysqlType::Double => Value::Double(f64::from_bits(input.little_endian(8)?)),
            MysqlType::Decimal { precision, scale } => {
                text.clear();
                write_decimal(input, precision, scale, text)?;
                Value::Decimal(text)
            }
            MysqlType::Text(charset) => charset.decode(input.prefixed(column.width)?, text),
            MysqlType::Binary => match input.prefixed(column.width)? {
                short if short.len() < column.fill_to => {
                    short.clone_into(bytes);
                    bytes.resize(column.fill_to, 0);
                    Value::Bytes(bytes)
                }
                whole => Value::Bytes(whole),
            },
            MysqlType::Enum { charset, .. } => match input.little_endian(column.width)? as usize {
                0 => Value::Text(""),
                number => {
                    charset.decode(column.labels.get(number - 1).ok_or_else(malformed)?, text)
                }
            },
            MysqlType::Set(charset) => {
                let members = input.take(column.width)?;
                bytes.clear();
                for (_, label) in
                    column.labels.iter().enumerate().filter(|(at, _)| bit(members, *at))
                {
                    // As the server does, even though it hides an empty first label.
                    bytes.extend_from_slice(if bytes.is_empty() { b"" } else { b"," });
                    bytes.extend_from_slice(label);
                }
                charset.decode(bytes, text)
            }
            MysqlType::Json => {
                bytes.clear();
                write_json(input.prefixed(column.width)?, bytes)?;
                Charset::Utf8.decode(bytes, text)
            }
            MysqlType::Date => {
                let packed = input.little_endian(3)?;
                let (year, month, day) = (packed >> 9, packed >> 5 & 15, packed & 31);
                DateTime { year: year as u16, month: month as u8, day: day as u8, micros_of_day: 0 }
                    .date(text)
            }
            MysqlType::DateTime { fraction_digits } => {
                DateTime::unpack(packed_moment(input, 5, fraction_digits)?).timestamp(text)
            }
            MysqlType::Time { fraction_digits } => {
                Value::Duration(unpack_time(packed_moment(input, 3, fraction_digits)?))
            }
            MysqlType::Timestamp { fraction_digits } => {
                let (width, unit) = fraction_form(fraction_digits);
                let seconds = input.big_endian(4)? as i64;
                match seconds * MICROS_PER_SECOND + input.big_endian(width)? as i64 * unit {
                    0 => Value::Null,
                    micros => Value::Timestamp(micros),
                }
            }
        })
    }
}

/// The columns that one row image holds. Every column that we want must be among them.
fn present_columns<'a>(
    body: &mut Bytes<'_>,
    layout: &'a [LoggedColumn],
) -> Result<Vec<&'a LoggedColumn>> {
    let bitmap = body.take(layout.len().div_ceil(8))?;
    let mut present = Vec::with_capacity(layout.len());
    for (index, column) in layout.iter().enumerate() {
        if bit(bitmap, index) {
            present.push(column);
        } else if column.slot.is_some() {
            return Err(Error::halt("a change was logged with a partial row image").with_fix(
                format!(
                    "stop applications from setting binlog_row_image; then {COPY_TABLE_AFRESH}"
                ),
            ));
        }
    }
    Ok(present)
}

/// A fraction's width in bytes, and its unit in microseconds.
fn fraction_form(digits: u8) -> (usize, i64) {
    let width = usize::from(digits.div_ceil(2));
    (width, [0, 10_000, 100, 1][width])
}

/// Whole part and fraction are one big-endian number, offset so that it sorts as bytes. The
/// result has microseconds in its low 24 bits.
fn packed_moment(input: &mut Bytes<'_>, whole_width: usize, digits: u8) -> Result<i64> {
    let (fraction_width, unit) = fraction_form(digits);
    let width = whole_width + fraction_width;
    let signed = input.big_endian(width)?.wrapping_sub(1 << (8 * width - 1)) as i64;
    let (size, fraction_bits) = (signed.wrapping_abs(), 8 * fraction_width);
    let fraction = (size & ((1 << fraction_bits) - 1)) * unit;
    Ok(signed.signum().wrapping_mul((size >> fraction_bits << 24).wrapping_add(fraction)))
}
