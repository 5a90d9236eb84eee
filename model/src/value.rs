//! The one form that every value takes between a source and a sink.

use std::fmt;

use crate::time::MICROS_PER_DAY;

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
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since 1970-01-01 00:00 UTC. A zoneless value counts as UTC.
    Timestamp(i64),
    /// A signed length of time in microseconds.
    Duration(i64),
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
            _ => 0,
        }
    }
}

/// Keys appear in errors, and may be very long.
const SHOWN_CHARS: usize = 100;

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
            Self::Duration(micros) => write!(f, "{micros}us"),
        }
    }
}
