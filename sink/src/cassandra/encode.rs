//! Values in the form that Cassandra's protocol carries them.

use num_bigint::BigInt;
use rowferry_model::Value;
use rowferry_model::rows::List;
use rowferry_model::time::MICROS_PER_DAY;

use super::layout::{CqlColumn, CqlType, Layout};
use crate::java_numbers::{write_decimal, write_varint};

pub(super) const NULL_LENGTH: i32 = -1;
pub(super) const UNSET_LENGTH: i32 = -2;

/// Why a value cannot be written.
pub(super) type Misfit<'a> = &'a str;

const OUT_OF_RANGE: Misfit<'_> = "a value that its CQL type cannot hold";

/// Appends the cell's length and contents.
#[inline]
pub(super) fn write_cell<'a>(
    column: &CqlColumn,
    value: Value<'a>,
    out: &mut Vec<u8>,
) -> Result<(), Misfit<'a>> {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    let length = match value {
        Value::Null => NULL_LENGTH,
        Value::Unset => UNSET_LENGTH,
        Value::Invalid(description) => return Err(description),
        _ => {
            match value {
                Value::List(list) => write_list(column, list, out)?,
                _ => write_contents(column, value, out).ok_or(OUT_OF_RANGE)?,
            }
            i32::try_from(out.len() - start - 4).map_err(|_| OUT_OF_RANGE)?
        }
    };
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

fn write_list<'a>(column: &CqlColumn, list: List<'a>, out: &mut Vec<u8>) -> Result<(), Misfit<'a>> {
    out.extend((list.iter().len() as i32).to_be_bytes());
    list.iter().try_for_each(|element| write_cell(column, element, out))
}

/// Rewrites the key that `out` holds from `start`, so that it is the same for clustering values
/// that Cassandra takes for one, as it does the decimals 1.0 and 1.00.
#[inline]
pub(super) fn make_comparable(layout: &Layout, start: usize, out: &mut Vec<u8>) {
    let is_loose = |(at, column): (usize, &CqlColumn)| {
        at >= layout.partition_columns && column.cql_type == CqlType::Decimal
    };
    if !layout.key().iter().enumerate().any(is_loose) {
        return;
    }
    for (column, (_, contents)) in layout.key().iter().enumerate().zip(cells(&out.split_off(start)))
    {
        let contents = match contents.split_first_chunk::<4>() {
            Some((count, elements)) if is_loose(column) && column.1.is_list => {
                let elements = cells(elements)
                    .flat_map(|(_, element)| with_length(&shortest_decimal(element)));
                count.iter().copied().chain(elements).collect()
            }
            _ if is_loose(column) => shortest_decimal(contents),
            _ => contents.to_vec(),
        };
        out.extend(with_length(&contents));
    }
}

fn with_length(contents: &[u8]) -> Vec<u8> {
    [&(contents.len() as i32).to_be_bytes(), contents].concat()
}

fn shortest_decimal(decimal: &[u8]) -> Vec<u8> {
    let Some((scale, digits)) = decimal.split_first_chunk() else { return decimal.to_vec() };
    let (mut scale, mut digits) =
        (i32::from_be_bytes(*scale), BigInt::from_signed_bytes_be(digits));
    while scale > 0 && &digits % 10 == BigInt::ZERO {
        (scale, digits) = (if digits == BigInt::ZERO { 0 } else { scale - 1 }, digits / 10);
    }
    [scale.to_be_bytes().to_vec(), digits.to_signed_bytes_be()].concat()
}

/// A key's part, as a message shows it.
pub(super) fn describe(column: &CqlColumn, contents: &[u8]) -> String {
    use CqlType as T;
    let number = || BigInt::from_signed_bytes_be(contents);
    let long = i64::try_from(number()).ok().filter(|_| contents.len() <= 8);
    let value = match (column.cql_type, long) {
        _ if column.is_list => None,
        (T::TinyInt | T::SmallInt | T::Int | T::BigInt | T::VarInt, _) => {
            return number().to_string();
        }
        (T::Decimal, _) if contents.len() > 4 => {
            let scale = BigInt::from_signed_bytes_be(&contents[..4]);
            return format!("{}e{}", BigInt::from_signed_bytes_be(&contents[4..]), -scale);
        }
        (T::Text, _) => str::from_utf8(contents).ok().map(Value::Text),
        (T::Uuid, _) => contents.try_into().ok().map(Value::Uuid),
        (T::Boolean, Some(flag)) => Some(Value::Bool(flag != 0)),
        (T::Float, Some(bits)) => Some(Value::Float(f32::from_bits(bits as u32))),
        (T::Double, Some(bits)) => Some(Value::Double(f64::from_bits(bits as u64))),
        (T::Date, Some(days)) => Some(Value::Date((days as i32).wrapping_add(i32::MIN))),
        (T::Timestamp, Some(millis)) => Some(Value::Timestamp(millis.saturating_mul(1000))),
        (T::Time, Some(nanos)) => Some(Value::Time(nanos / 1000)),
        _ => None,
    };
    value.unwrap_or(Value::Bytes(contents)).to_string()
}

/// The cells of an encoded row: each one's length, and its contents.
pub(super) fn cells(mut row: &[u8]) -> impl Iterator<Item = (i32, &[u8])> {
    std::iter::from_fn(move || {
        let (length, rest) = row.split_first_chunk()?;
        let length = i32::from_be_bytes(*length);
        let contents;
        (contents, row) = rest.split_at(length.max(0) as usize);
        Some((length, contents))
    })
}

#[inline]
fn write_contents(column: &CqlColumn, value: Value<'_>, out: &mut Vec<u8>) -> Option<()> {
    use CqlType as T;
    match (column.cql_type, value) {
        (T::Text, Value::Text(text)) => out.extend_from_slice(text.as_bytes()),
        (T::Blob, Value::Bytes(bytes)) => out.extend_from_slice(bytes),
        (T::Boolean, Value::Bool(flag)) => out.push(flag.into()),
        (T::Float, Value::Float(number)) => out.extend(number.to_be_bytes()),
        (T::Double, Value::Float(number)) => out.extend(f64::from(number).to_be_bytes()),
        (T::Double, Value::Double(number)) => out.extend(number.to_be_bytes()),
        (T::Decimal, Value::Decimal(digits)) => write_decimal(digits, out)?,
        (T::Date, Value::Date(days)) => out.extend(days.wrapping_sub(i32::MIN).to_be_bytes()),
        (T::Uuid, Value::Uuid(bytes)) => out.extend(bytes),
        (T::Time, Value::Time(micros)) => out.extend((micros * 1000).to_be_bytes()),
        (T::Timestamp, Value::Date(i32::MAX) | Value::Timestamp(i64::MAX)) => {
            out.extend(i64::MAX.to_be_bytes())
        }
        (T::Timestamp, Value::Date(i32::MIN) | Value::Timestamp(i64::MIN)) => {
            out.extend(i64::MIN.to_be_bytes())
        }
        (T::Timestamp, Value::Date(days)) => {
            out.extend((i64::from(days) * (MICROS_PER_DAY / 1000)).to_be_bytes());
        }
        (T::Timestamp, Value::Timestamp(micros)) => {
            out.extend(micros.div_euclid(1000).to_be_bytes())
        }
        (T::Duration, Value::Duration(micros)) => {
            // No months and no days, since those are not fixed lengths.
            out.extend([0, 0]);
            write_vint(micros.checked_mul(1000)?, out);
        }
        (cql_type, Value::Timestamp(micros)) if column.is_micros => {
            let is_infinite = micros == i64::MAX || micros == i64::MIN;
            write_integer(
                cql_type,
                if is_infinite { 0 } else { micros.rem_euclid(1000).into() },
                out,
            )?;
        }
        (cql_type, Value::Int(number) | Value::Duration(number)) => {
            write_integer(cql_type, number.into(), out)?;
        }
        (cql_type, Value::UInt(number)) => write_integer(cql_type, number.into(), out)?,
        _ => return None,
    }
    Some(())
}

#[inline]
fn write_integer(cql_type: CqlType, number: i128, out: &mut Vec<u8>) -> Option<()> {
    match cql_type {
        CqlType::TinyInt => out.extend(i8::try_from(number).ok()?.to_be_bytes()),
        CqlType::SmallInt => out.extend(i16::try_from(number).ok()?.to_be_bytes()),
        CqlType::Int => out.extend(i32::try_from(number).ok()?.to_be_bytes()),
        CqlType::BigInt => out.extend(i64::try_from(number).ok()?.to_be_bytes()),
        CqlType::VarInt => write_varint(number, out),
        CqlType::Decimal => {
            out.extend(0_i32.to_be_bytes());
            write_varint(number, out);
        }
        _ => return None,
    }
    Some(())
}

/// Zigzag, big-endian, with one leading 1 bit for each byte that follows the first.
fn write_vint(number: i64, out: &mut Vec<u8>) {
    let zigzag = ((number << 1) ^ (number >> 63)) as u64;
    let extra = ((63 - (zigzag | 1).leading_zeros() as usize) / 7).min(8);
    let first = out.len();
    out.extend_from_slice(&u128::from(zigzag).to_be_bytes()[15 - extra..]);
    out[first] |= (0xff00_u16 >> extra) as u8;
}

#[cfg(test)]
mod tests {
    use scylla::cluster::metadata::{ColumnType, NativeType};
    use scylla::serialize::value::SerializeValue;
    use scylla::serialize::writers::CellWriter;
    use scylla::value::CqlDuration;

    use super::*;
    use crate::written;

    #[test]
    fn durations_of_every_size_match_the_driver() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let nanoseconds = random.i64(..) >> random.u32(0..64);
            let expected = written(|out| {
                let duration = CqlDuration { months: 0, days: 0, nanoseconds };
                let cql_type = ColumnType::Native(NativeType::Duration);
                duration.serialize(&cql_type, CellWriter::new(out)).unwrap();
            });
            assert_eq!(written(|out| write_vint(nanoseconds, out)), expected[6..]);
        }
    }
}
