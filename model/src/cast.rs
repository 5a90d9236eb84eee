//! The `types` setting: reads a column as another type than its own.
//!
//! A value that does not fit becomes [`Value::Invalid`]. Only a cast to `double`, or to a
//! `timestamp` without its microseconds, can merge two values, so neither is allowed in a key.

use std::fmt::Write;

use crate::Value;
use crate::schema::Type;
use crate::time::MICROS_PER_DAY;
use crate::value::parse_uuid;

/// The names that the setting takes, which are CQL's.
const NAMED: [(&str, Type); 16] = [
    ("text", Type::Text),
    ("blob", Type::Bytes),
    ("boolean", Type::Bool),
    ("tinyint", Type::Int { bits: 8 }),
    ("smallint", Type::Int { bits: 16 }),
    ("int", Type::Int { bits: 32 }),
    ("bigint", Type::Int { bits: 64 }),
    ("varint", Type::Int { bits: 128 }),
    ("decimal", Type::Decimal),
    ("float", Type::Float),
    ("double", Type::Double),
    ("uuid", Type::Uuid),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp { fraction_digits: 3 }),
    ("duration", Type::Duration),
];

pub fn type_named(name: &str) -> Option<Type> {
    NAMED.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, kind)| kind)
}

pub fn type_names() -> Vec<&'static str> {
    NAMED.map(|(name, _)| name).into()
}

/// The names of the types that a column of `kind` can be read as.
pub fn choices(kind: &Type, in_key: bool) -> Vec<&'static str> {
    let allowed = NAMED.into_iter().filter(|(_, wanted)| is_allowed(kind, wanted, in_key));
    allowed.map(|(name, _)| name).collect()
}

pub fn is_allowed(kind: &Type, wanted: &Type, in_key: bool) -> bool {
    use Type::*;
    match (kind, wanted) {
        (_, Text) | (Text, Bytes | Uuid) | (Bytes, Uuid) | (Float, Double) => true,
        (Int { .. } | UInt { .. }, Int { .. } | Bool | Decimal) => true,
        (Decimal, Int { bits: ..=64 }) | (Duration | Time, Int { bits: 64 }) => true,
        (Int { .. } | UInt { .. } | Decimal, Double) => !in_key,
        (Timestamp { fraction_digits }, Timestamp { .. }) => !in_key || *fraction_digits <= 3,
        (Date, Timestamp { .. }) => true,
        _ => kind == wanted,
    }
}

/// Undoes [`cast`] for a part of a key, as far as a source needs it to compare one. Text is left
/// for the source to read.
pub fn uncast<'a>(value: &'a Value<'a>, kind: &Type) -> Value<'a> {
    match (value, kind) {
        (Value::Bool(flag), Type::Int { .. } | Type::UInt { .. }) => Value::Int((*flag).into()),
        (Value::Int(micros), Type::Time) => Value::Time(*micros),
        (Value::Int(micros), Type::Duration) => Value::Duration(*micros),
        (Value::Uuid(bytes), Type::Bytes) => Value::Bytes(bytes),
        (Value::Timestamp(i64::MAX), Type::Date) => Value::Date(i32::MAX),
        (Value::Timestamp(i64::MIN), Type::Date) => Value::Date(i32::MIN),
        (Value::Timestamp(micros), Type::Date) => Value::Date((micros / MICROS_PER_DAY) as i32),
        _ => *value,
    }
}

/// Casts to any type but text and bytes, for which a source has its own forms.
pub fn cast<'a>(value: Value<'a>, wanted: &Type, scratch: &'a mut String) -> Value<'a> {
    const MISFIT: Value<'_> = Value::Invalid("a value that does not fit its type in `types`");
    let whole = match value {
        Value::Int(number) | Value::Duration(number) | Value::Time(number) => Some(number.into()),
        Value::UInt(number) => Some(number.into()),
        Value::Decimal(digits) => whole_number(digits),
        _ => None,
    };
    let cast = match (value, wanted) {
        (Value::Null | Value::Unset | Value::Invalid(_), _) => Some(value),
        (Value::Int(_) | Value::UInt(_), Type::Int { bits: 128 }) => Some(value),
        (_, Type::Int { bits }) => whole
            .filter(|number| matches!(number >> (bits - 1), 0 | -1))
            .map(|number| Value::Int(number as i64)),
        (Value::Int(_) | Value::UInt(_), Type::Bool) => {
            whole.filter(|number| matches!(number, 0 | 1)).map(|number| Value::Bool(number == 1))
        }
        (Value::Int(_) | Value::UInt(_), Type::Decimal) => {
            scratch.clear();
            let _ = write!(scratch, "{value}");
            Some(Value::Decimal(scratch))
        }
        (Value::Float(number), Type::Double) => Some(Value::Double(number.into())),
        (Value::Decimal(digits), Type::Double) => {
            digits.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Double)
        }
        (Value::Int(_) | Value::UInt(_), Type::Double) => whole.map(|n| Value::Double(n as f64)),
        (Value::Text(text), Type::Uuid) => parse_uuid(text).map(Value::Uuid),
        (Value::Bytes(bytes), Type::Uuid) => bytes.try_into().ok().map(Value::Uuid),
        (Value::Date(i32::MAX), Type::Timestamp { .. }) => Some(Value::Timestamp(i64::MAX)),
        (Value::Date(i32::MIN), Type::Timestamp { .. }) => Some(Value::Timestamp(i64::MIN)),
        (Value::Date(days), Type::Timestamp { .. }) => {
            i64::from(days).checked_mul(MICROS_PER_DAY).map(Value::Timestamp)
        }
        (Value::Timestamp(micros), _) if micros != i64::MAX && micros != i64::MIN => {
            Some(Value::Timestamp(micros - micros.rem_euclid(1000)))
        }
        _ => Some(value),
    };
    cast.unwrap_or(MISFIT)
}

fn whole_number(digits: &str) -> Option<i128> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_fits_exactly_or_is_invalid() {
        let uuid = "123e4567-e89b-12d3-a456-426614174000";
        for (value, name, expected) in [
            (Value::Int(-128), "tinyint", Some("-128")),
            (Value::UInt(128), "tinyint", None),
            (Value::UInt(u64::MAX), "bigint", None),
            (Value::UInt(u64::MAX), "varint", Some("18446744073709551615")),
            (Value::Decimal("-12.00"), "int", Some("-12")),
            (Value::Decimal("12.01"), "int", None),
            (Value::Int(1), "boolean", Some("true")),
            (Value::Int(2), "boolean", None),
            (Value::Text(uuid), "uuid", Some(uuid)),
            (Value::Text(&uuid.to_uppercase()), "uuid", None),
            (Value::Bytes(&[0; 15]), "uuid", None),
            (Value::Timestamp(-1), "timestamp", Some("1969-12-31T23:59:59.999Z")),
            (Value::Date(i32::MAX - 1), "timestamp", None),
        ] {
            let mut scratch = String::new();
            let found = match cast(value, &type_named(name).unwrap(), &mut scratch) {
                Value::Invalid(_) => None,
                found => Some(found.to_string()),
            };
            assert_eq!(found.as_deref(), expected, "{value} as {name}");
        }
    }
}
