//! The one form that every value takes between a source and a sink.

use std::fmt;

use crate::rows::List;
use crate::time::MICROS_PER_DAY;

/// Begins the only description in a [`Value::Invalid`] that goes on to quote its value.
pub const IMPOSSIBLE_DATE: &str = "the impossible date ";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    /// From a source: the value is unknown. To a sink: leave the cell as it is.
    Unset,
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f32),
    Double(f64),
    /// Plain digits such as `-12.50`, at the column's scale and without leading zeros.
    Decimal(&'a str),
    Text(&'a str),
    Bytes(&'a [u8]),
    Uuid([u8; 16]),
    /// Days since 1970-01-01. The two extremes stand for the infinities.
    Date(i32),
    /// Microseconds since 1970-01-01 00:00 UTC. A zoneless value counts as UTC, and the two
    /// extremes stand for the infinities.
    Timestamp(i64),
    /// Microseconds since midnight, less than a day.
    Time(i64),
    /// A signed length of time in microseconds.
    Duration(i64),
    /// Its elements are no lists, and none is NULL, unset or invalid.
    List(List<'a>),
    /// Something stored at the source that is no value of its type, such as `2019-00-07`. It
    /// holds a description, and makes a bad row only where it would be written.
    Invalid(&'a str),
}

impl Value<'_> {
    /// The size of what the value borrows.
    #[inline]
    pub fn buffer_bytes(&self) -> usize {
        match self {
            Self::Decimal(text) | Self::Text(text) | Self::Invalid(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(list) => list.size_bytes(),
            _ => 0,
        }
    }
}

/// Takes only the usual lower-case form, so that no two texts give one UUID.
pub fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let is_usual = text.len() == 36 && !text.bytes().any(|byte| byte.is_ascii_uppercase());
    uuid::Uuid::try_parse(text).ok().filter(|_| is_usual).map(uuid::Uuid::into_bytes)
}

/// Keys appear in errors, and may be very long.
const SHOWN_CHARS: usize = 100;
const SHOWN_ELEMENTS: usize = 10;

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let utc = |micros: i64| {
            jiff::Timestamp::from_microsecond(micros).map_or(micros.to_string(), |t| t.to_string())
        };
        match *self {
            Self::Unset => f.write_str("unknown"),
            Self::Null => f.write_str("NULL"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::UInt(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Double(value) => value.fmt(f),
            Self::Decimal(text) | Self::Invalid(text) => f.write_str(text),
            Self::Text(text) => match text.char_indices().nth(SHOWN_CHARS) {
                Some((end, _)) => write!(f, "{:?}...", &text[..end]),
                None => write!(f, "{text:?}"),
            },
            Self::Bytes(bytes) => {
                f.write_str("0x")?;
                bytes.iter().take(SHOWN_CHARS).try_for_each(|byte| write!(f, "{byte:02x}"))?;
                f.write_str(if bytes.len() > SHOWN_CHARS { "..." } else { "" })
            }
            Self::Date(days) => {
                let midnight = utc(i64::from(days).saturating_mul(MICROS_PER_DAY));
                f.write_str(midnight.trim_end_matches("T00:00:00Z"))
            }
            Self::Timestamp(micros) => f.write_str(&utc(micros)),
            Self::Duration(micros) | Self::Time(micros) => write!(f, "{micros}us"),
            Self::Uuid(bytes) => uuid::Uuid::from_bytes(bytes).fmt(f),
            Self::List(list) => {
                let shown: Vec<_> =
                    list.iter().take(SHOWN_ELEMENTS).map(|v| v.to_string()).collect();
                let rest = if list.iter().len() > SHOWN_ELEMENTS { ", ..." } else { "" };
                write!(f, "[{}{rest}]", shown.join(", "))
            }
        }
    }
}
