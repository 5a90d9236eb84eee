//! Values as Java's `Bytes.toBytes` writes what JDBC gives for them.

use rowferry_model::Value;
use rowferry_model::schema::Type;
use rowferry_model::time::MICROS_PER_DAY;

use crate::java_numbers::{write_decimal, write_varint};

/// Whether all values of the type take the same number of bytes.
pub(super) fn has_fixed_width(kind: &Type) -> bool {
    !matches!(kind, Type::Text | Type::Bytes | Type::Decimal | Type::List(_))
        && integer_bytes(kind) != Some(0)
}

/// An `int`, a `long`, or 0 for a `BigDecimal`.
fn integer_bytes(kind: &Type) -> Option<usize> {
    match kind {
        Type::Int { bits: ..=32 } | Type::UInt { bits: ..=31 } => Some(4),
        Type::Int { bits: ..=64 } | Type::UInt { bits: ..=63 } => Some(8),
        Type::Int { .. } | Type::UInt { .. } => Some(0),
        _ => None,
    }
}

/// `None` for what has no such form: NULL, a list, or an unset or invalid value.
#[inline]
pub(super) fn write_bytes(value: Value<'_>, kind: &Type, out: &mut Vec<u8>) -> Option<()> {
    match value {
        Value::Text(text) => out.extend_from_slice(text.as_bytes()),
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
        Value::Bool(flag) => out.push(if flag { 0xff } else { 0 }),
        Value::Int(number) => write_integer(number.into(), kind, out)?,
        Value::UInt(number) => write_integer(number.into(), kind, out)?,
        Value::Float(number) => out.extend(number.to_be_bytes()),
        Value::Double(number) => out.extend(number.to_be_bytes()),
        Value::Decimal(digits) => write_decimal(digits, out)?,
        Value::Uuid(bytes) => out.extend(bytes),
        Value::Date(i32::MAX) => out.extend(i64::MAX.to_be_bytes()),
        Value::Date(i32::MIN) => out.extend(i64::MIN.to_be_bytes()),
        Value::Date(days) => out.extend((i64::from(days) * (MICROS_PER_DAY / 1000)).to_be_bytes()),
        Value::Timestamp(micros) => {
            let (millis, rest) = match micros {
                i64::MIN | i64::MAX => (micros, 0),
                _ => (micros.div_euclid(1000), micros.rem_euclid(1000) as i32),
            };
            out.extend(millis.to_be_bytes());
            if matches!(kind, Type::Timestamp { fraction_digits: 4.. }) {
                out.extend((rest * 1000).to_be_bytes());
            }
        }
        Value::Time(micros) | Value::Duration(micros) => out.extend(micros.to_be_bytes()),
        Value::Null | Value::Unset | Value::List(_) | Value::Invalid(_) => return None,
    }
    Some(())
}

#[inline]
fn write_integer(number: i128, kind: &Type, out: &mut Vec<u8>) -> Option<()> {
    match integer_bytes(kind)? {
        4 => out.extend(i32::try_from(number).ok()?.to_be_bytes()),
        8 => out.extend(i64::try_from(number).ok()?.to_be_bytes()),
        _ => {
            out.extend(0_i32.to_be_bytes());
            write_varint(number, out);
        }
    }
    Some(())
}
