//! MySQL's column types, as the catalogue spells them.

use rowferry_model::schema::{Column, Type};
use rowferry_model::{Error, Result, Value};

use super::charset::Charset;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum MysqlType {
    Int { bits: u8, unsigned: bool },
    Year,
    Bit { bits: u8 },
    Decimal { precision: u8, scale: u8 },
    Float,
    Double,
    Text(Charset),
    Enum { charset: Charset, labels: usize },
    Set(Charset),
    Json,
    Binary,
    Date,
    DateTime { fraction_digits: u8 },
    Timestamp { fraction_digits: u8 },
    Time { fraction_digits: u8 },
}

impl MysqlType {
    pub(super) fn of(column: &Column) -> Result<Self> {
        Self::parse(&column.declared, column.collation.as_deref()).ok_or_else(|| {
            Error::config(format!("column {} is of a type that rowferry cannot read", column.name))
        })
    }

    pub(super) fn parse(declared: &str, collation: Option<&str>) -> Option<Self> {
        let name = declared.split(['(', ' ']).next()?;
        let arguments = declared.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')'));
        let arguments = arguments.map_or("", |(inside, _)| inside);
        let mut numbers = arguments.split(',').map(|number| number.parse::<u8>().unwrap_or(0));
        let (first, second) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        let int = |bits| Self::Int { bits, unsigned: declared.contains("unsigned") };
        let charset = || Charset::of_collation(collation?);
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
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => {
                Self::Text(charset()?)
            }
            "enum" => Self::Enum { charset: charset()?, labels: count_labels(arguments) },
            "set" => Self::Set(charset()?),
            "json" => Self::Json,
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
                Self::Binary
            }
            "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring"
            | "multipolygon" | "geomcollection" => Self::Binary,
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
            Self::Text(_) | Self::Enum { .. } | Self::Set(_) | Self::Json => Type::Text,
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
        let parsed = MysqlType::parse("enum('a'',''b',',','(unsigned)','')", Some("latin1_bin"));
        assert_eq!(parsed, Some(MysqlType::Enum { charset: Charset::Latin1, labels: 4 }));
    }
}
