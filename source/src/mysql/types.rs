//! MySQL's and MariaDB's column types, as the catalogue spells them.

use rowferry_model::schema::{Column, Type};
use rowferry_model::{Error, Result, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum MysqlType {
    Int { bits: u8, unsigned: bool },
    Year,
    Bit { bits: u8 },
    Decimal { precision: u8, scale: u8 },
    Float,
    Double,
    Text,
    Enum { labels: usize },
    Set,
    Json,
    Binary,
    Date,
    DateTime { fraction_digits: u8 },
    Timestamp { fraction_digits: u8 },
    Time { fraction_digits: u8 },
    Uuid,
    Inet4,
    Inet6,
}

impl MysqlType {
    pub(super) fn of(column: &Column) -> Result<Self> {
        Self::parse(&column.declared).ok_or_else(|| {
            Error::config(format!("column {} is of a type that rowferry cannot read", column.name))
        })
    }

    pub(super) fn parse(declared: &str) -> Option<Self> {
        // The log does not say how wide a time in this old form is.
        if declared.ends_with("/* mariadb-5.3 */") {
            return None;
        }
        let name = declared.split(['(', ' ']).next()?;
        let arguments = declared.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')'));
        let arguments = arguments.map_or("", |(inside, _)| inside);
        let mut numbers = arguments.split(',').map(|number| number.parse::<u8>().unwrap_or(0));
        let (first, second) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        let int = |bits| Self::Int { bits, unsigned: declared.contains("unsigned") };

        Some(match name {
            "tinyint" => int(8),
            "smallint" => int(16),
            "mediumint" => int(24),
            "int" => int(32),
            "bigint" => int(64),
            "year" => Self::Year,
            "bit" => Self::Bit { bits: first },
            "decimal" => Self::Decimal { precision: first, scale: second },
            "float" => Self::Float,
            "double" => Self::Double,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => Self::Text,
            "enum" => Self::Enum { labels: count_labels(arguments) },
            "set" => Self::Set,
            "json" => Self::Json,
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
                Self::Binary
            }
            "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring"
            | "multipolygon" | "geomcollection" | "geometrycollection" | "vector" => Self::Binary,
            "uuid" => Self::Uuid,
            "inet4" => Self::Inet4,
            "inet6" => Self::Inet6,
            "date" => Self::Date,
            "datetime" => Self::DateTime { fraction_digits: first },
            "timestamp" => Self::Timestamp { fraction_digits: first },
            "time" => Self::Time { fraction_digits: first },
            _ => return None,
        })
    }

    pub(super) fn kind(self) -> Type {
        match self {
            Self::Int { bits, unsigned: false } => Type::Int { bits },
            Self::Int { bits, unsigned: true } => Type::UInt { bits },
            Self::Year => Type::Int { bits: 16 },
            Self::Bit { bits: 1 } => Type::Bool,
            Self::Bit { bits } => Type::UInt { bits: bits.max(63) },
            Self::Decimal { .. } => Type::Decimal,
            Self::Float => Type::Float,
            Self::Double => Type::Double,
            Self::Text | Self::Enum { .. } | Self::Set | Self::Json | Self::Inet4 | Self::Inet6 => {
                Type::Text
            }
            Self::Uuid => Type::Uuid,
            Self::Binary => Type::Bytes,
            Self::Date => Type::Date,
            Self::DateTime { fraction_digits } | Self::Timestamp { fraction_digits } => {
                Type::Timestamp { fraction_digits }
            }
            Self::Time { .. } => Type::Duration,
        }
    }
}

pub(super) fn bit_value(bits: u8, big_endian: &[u8]) -> Value<'static> {
    let number = big_endian.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    if bits == 1 { Value::Bool(number != 0) } else { Value::UInt(number) }
}

/// Labels are quoted, with a quote inside one doubled.
fn count_labels(list: &str) -> usize {
    list.split('\'').step_by(2).filter(|between| *between == ",").count() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_may_hold_anything() {
        let parsed = MysqlType::parse("enum('a'',''b',',','(unsigned)','')");
        assert_eq!(parsed, Some(MysqlType::Enum { labels: 4 }));
    }
}
