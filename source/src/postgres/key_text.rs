//! A key's values as text that PostgreSQL reads back exactly.

use rowferry_model::Value;
use rowferry_model::cast::uncast;
use rowferry_model::schema::Type;
use rowferry_model::time::{MICROS_PER_DAY, civil_date};

/// `kind` is the column's own type, whatever the value was delivered as.
pub(super) fn key_text(value: Value<'_>, kind: &Type) -> String {
    let clock = |micros: i64| {
        let seconds = micros / 1_000_000;
        format!(
            "{:02}:{:02}:{:02}.{:06}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60,
            micros % 1_000_000
        )
    };
    let dated = |days: i64, time: &str| match civil_date(days) {
        (year @ 1.., month, day) => format!("{year:04}-{month:02}-{day:02}{time}"),
        (year, month, day) => format!("{:04}-{month:02}-{day:02}{time} BC", 1 - year),
    };
    match (uncast(&value, kind), kind) {
        (Value::Text(text), _) => text.to_owned(),
        (Value::Bytes(bytes), Type::Bytes) => {
            bytes.iter().fold("\\x".into(), |hex, byte| hex + &format!("{byte:02x}"))
        }
        (Value::Bytes(stored), _) => String::from_utf8_lossy(stored).into_owned(),
        (Value::Date(i32::MAX) | Value::Timestamp(i64::MAX), _) => "infinity".into(),
        (Value::Date(i32::MIN) | Value::Timestamp(i64::MIN), _) => "-infinity".into(),
        (Value::Date(days), _) => dated(days.into(), ""),
        (Value::Timestamp(micros), _) => dated(
            micros.div_euclid(MICROS_PER_DAY),
            &format!(" {}+00", clock(micros.rem_euclid(MICROS_PER_DAY))),
        ),
        (Value::Time(micros), _) => clock(micros),
        (Value::List(list), Type::List(kind)) => {
            let quoted = |element| {
                format!(
                    "\"{}\"",
                    key_text(element, kind).replace('\\', "\\\\").replace('"', "\\\"")
                )
            };
            format!("{{{}}}", Vec::from_iter(list.iter().map(quoted)).join(","))
        }
        (other, _) => other.to_string(),
    }
}
