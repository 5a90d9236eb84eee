//! Row events to values.

use std::fmt::Write;
use std::net::Ipv4Addr;

use rowferry_model::log::{Op, TableChanges};
use rowferry_model::time::MICROS_PER_SECOND;
use rowferry_model::{Result, Rows, Value};

use super::decimal::write_decimal;
use super::event::RowsEvent;
use super::inet::write_inet6;
use super::inflate::{inflate_column, inflate_event};
use super::json::{Element, write_element};
use super::json_changes::write_changed_json;
use super::table_map::{Layout, LoggedColumn};
use crate::mysql::reading::{Scratch, Stored};
use crate::mysql::temporal::{DateTime, unpack_time};
use crate::mysql::types::{MysqlType, bit_value};
use crate::wire::{Input, bit, malformed};

#[derive(Default)]
pub(super) struct Decoder {
    buffers: Buffers,
    scratch: Scratch,
}

#[derive(Default)]
struct Buffers {
    text: String,
    bytes: Vec<u8>,
}

/// A column that a row image holds.
struct Present<'a> {
    column: &'a LoggedColumn,
    /// Its place among the table's JSON columns.
    json_index: usize,
}

/// What an update with partial JSON needs to know of its row, by JSON column.
struct JsonState<'a> {
    documents: Vec<Option<&'a [u8]>>,
    /// A bitmap of the values that are given as changes.
    partial: &'a [u8],
}

impl Decoder {
    /// Appends a row event's changes. Of one that [`is_partial`], it reads only the key's columns.
    pub(super) fn rows(
        &mut self,
        event: &RowsEvent,
        Layout { columns: layout, absent }: &Layout,
        out: &mut TableChanges,
    ) -> Result<()> {
        let keys_only = is_partial(event, layout)?;
        const HAS_PARTIAL_VALUES: usize = 1;
        let mut body = Input(&event.body);
        if body.packed()? != layout.len() {
            return Err(malformed());
        }
        let first = present_columns(&mut body, layout)?;
        let second =
            (event.op == Op::Update).then(|| present_columns(&mut body, layout)).transpose()?;
        // An insert of nothing but defaults has no columns, and takes no bytes.
        if first.is_empty() {
            out.rows.push_row();
            out.ops.push((event.op == Op::Insert).then_some(event.op).ok_or_else(malformed)?);
            return Ok(());
        }
        let inflated = event.is_compressed.then(|| inflate_event(body)).transpose()?;
        let mut body = inflated.as_deref().map_or(body, Input);
        let json_columns = || layout.iter().filter(|column| column.kind == MysqlType::Json).count();
        let documents = vec![None; if event.has_json_changes { json_columns() } else { 0 }];
        let mut json = JsonState { documents, partial: &[] };
        while !body.is_empty() {
            json.partial = &[];
            json.documents.fill(None);
            self.row(&mut body, (&first, keys_only), &mut json, &mut out.rows)?;
            absent.iter().for_each(|&slot| out.rows.set(slot, Value::Null));
            if let Some(second) = &second {
                if event.has_json_changes && body.packed()? & HAS_PARTIAL_VALUES != 0 {
                    json.partial = body.take(json.documents.len().div_ceil(8))?;
                }
                self.row(&mut body, (second, keys_only), &mut json, &mut out.rows)?;
                absent.iter().for_each(|&slot| out.rows.set(slot, Value::Null));
            }
            out.ops.push(event.op);
        }
        Ok(())
    }

    fn row<'a>(
        &mut self,
        body: &mut Input<'a>,
        (columns, keys_only): (&[Present<'_>], bool),
        json: &mut JsonState<'a>,
        out: &mut Rows,
    ) -> Result<()> {
        let nulls = body.take(columns.len().div_ceil(8))?;
        out.push_row();
        for (index, &Present { column, json_index }) in columns.iter().enumerate() {
            let stored = if bit(nulls, index) {
                Value::Null.into()
            } else if column.kind == MysqlType::Json {
                let value = body.prefixed(column.width)?;
                if column.readings.is_empty() || keys_only {
                    continue;
                }
                self.buffers.json(value, json_index, json)?
            } else {
                self.buffers.value(column, body)?
            };
            column
                .readings
                .iter()
                .filter(|reading| reading.in_key || !keys_only)
                .for_each(|reading| reading.deliver(stored, &mut self.scratch, out));
        }
        Ok(())
    }
}

impl Buffers {
    fn json<'a>(
        &mut self,
        value: &'a [u8],
        index: usize,
        state: &mut JsonState<'a>,
    ) -> Result<Stored<'_>> {
        self.bytes.clear();
        let old = state.documents.get_mut(index).and_then(|old| old.replace(value));
        if bit(state.partial, index) {
            write_changed_json(old.ok_or_else(malformed)?, Input(value), &mut self.bytes)?;
        } else {
            write_element(Element::of_document(value), &mut self.bytes)?;
        }
        Ok(Stored::String(&self.bytes))
    }

    #[inline]
    fn value<'a, 'b: 'a>(
        &'a mut self,
        column: &'a LoggedColumn,
        input: &mut Input<'b>,
    ) -> Result<Stored<'a>> {
        let Self { text, bytes } = self;
        let value = match column.kind {
            MysqlType::Int { bits, unsigned: true } => {
                Value::UInt(input.little_endian(usize::from(bits / 8))?)
            }
            MysqlType::Int { bits, unsigned: false } => {
                Value::Int(input.signed(usize::from(bits / 8))?)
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
            MysqlType::Text | MysqlType::Binary | MysqlType::Json => {
                return Ok(Stored::String(match input.prefixed(column.width)? {
                    packed if column.is_compressed => inflate_column(Input(packed), bytes)?,
                    short if column.kind == MysqlType::Binary && short.len() < column.fill_to => {
                        short.clone_into(bytes);
                        bytes.resize(column.fill_to, 0);
                        bytes
                    }
                    whole => whole,
                }));
            }
            MysqlType::Enum { .. } => {
                return Ok(Stored::String(match input.little_endian(column.width)? as usize {
                    0 => &[],
                    number => column.labels.get(number - 1).ok_or_else(malformed)?,
                }));
            }
            MysqlType::Set => {
                let members = input.take(column.width)?;
                let comma =
                    column.readings.first().map_or(&[][..], |reading| reading.charset.comma());
                bytes.clear();
                for (_, label) in
                    column.labels.iter().enumerate().filter(|(at, _)| bit(members, *at))
                {
                    // As the server does, even though it hides an empty first label.
                    bytes.extend_from_slice(if bytes.is_empty() { b"" } else { comma });
                    bytes.extend_from_slice(label);
                }
                return Ok(Stored::String(bytes));
            }
            MysqlType::Uuid => Value::Uuid(input.zero_filled()?),
            MysqlType::Inet4 | MysqlType::Inet6 => {
                text.clear();
                match column.kind {
                    MysqlType::Inet6 => write_inet6(input.zero_filled()?, text),
                    _ => drop(write!(text, "{}", Ipv4Addr::from(input.zero_filled::<4>()?))),
                }
                return Ok(Stored::String(text.as_bytes()));
            }
            MysqlType::Date => {
                let packed = input.little_endian(3)?;
                let (year, month, day) =
                    ((packed >> 9) as u16, (packed >> 5) as u8 & 15, packed as u8 & 31);
                return Ok(Stored::Moment(DateTime { year, month, day, micros_of_day: 0 }));
            }
            MysqlType::DateTime { fraction_digits } => {
                return Ok(Stored::Moment(DateTime::unpack(packed_moment(
                    input,
                    5,
                    fraction_digits,
                )?)));
            }
            MysqlType::Time { fraction_digits } => {
                Value::Duration(unpack_time(packed_moment(input, 3, fraction_digits)?))
            }
            MysqlType::Timestamp { fraction_digits } => {
                let (width, unit) = fraction_form(fraction_digits);
                let seconds = input.big_endian(4)? as i64;
                match seconds * MICROS_PER_SECOND + input.big_endian(width)? as i64 * unit {
                    0 => return Ok(Stored::Moment(DateTime::default())),
                    micros => Value::Timestamp(micros),
                }
            }
        };
        Ok(value.into())
    }
}

/// The columns that one row image holds. Every column that we want must be among them.
/// Whether an image lacks a column that we read, as under `binlog_row_image = MINIMAL`.
pub(super) fn is_partial(event: &RowsEvent, layout: &[LoggedColumn]) -> Result<bool> {
    let mut body = Input(&event.body);
    body.packed()?;
    for _ in 0..=usize::from(event.op == Op::Update) {
        let bitmap = body.take(layout.len().div_ceil(8))?;
        if layout
            .iter()
            .enumerate()
            .any(|(at, column)| !bit(bitmap, at) && !column.readings.is_empty())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn present_columns<'a>(
    body: &mut Input<'_>,
    layout: &'a [LoggedColumn],
) -> Result<Vec<Present<'a>>> {
    let bitmap = body.take(layout.len().div_ceil(8))?;
    let (mut present, mut json_index) = (Vec::with_capacity(layout.len()), 0);
    for (index, column) in layout.iter().enumerate() {
        if bit(bitmap, index) {
            present.push(Present { column, json_index });
        }
        json_index += usize::from(column.kind == MysqlType::Json);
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
fn packed_moment(input: &mut Input<'_>, whole_width: usize, digits: u8) -> Result<i64> {
    let (fraction_width, unit) = fraction_form(digits);
    let width = whole_width + fraction_width;
    let signed = input.big_endian(width)?.wrapping_sub(1 << (8 * width - 1)) as i64;
    let (size, fraction_bits) = (signed.wrapping_abs(), 8 * fraction_width);
    let fraction = (size & ((1 << fraction_bits) - 1)) * unit;
    Ok(signed.signum().wrapping_mul((size >> fraction_bits << 24).wrapping_add(fraction)))
}
