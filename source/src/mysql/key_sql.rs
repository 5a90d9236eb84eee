//! The SQL that finds rows by the values of their key.

use mysql_common::Value as Wire;
use rowferry_model::cast::uncast;
use rowferry_model::scan::Scan;
use rowferry_model::schema::Column;
use rowferry_model::{Error, Result, Rows, Value};

use super::charset::charset_name;
use super::server::{Flavor, quote};
use super::split_sql::{Sql, time_param};
use super::temporal::{DateTime, clock_micros};
use super::types::MysqlType;

pub(super) fn select_by_keys(flavor: Flavor, scan: &Scan, keys: &Rows) -> Result<Sql> {
    let columns: Vec<_> = scan.columns.iter().map(|column| quote(&column.name)).collect();
    let mut sql = Sql::select(flavor, &columns, scan);
    sql.text += "FALSE";
    for key in 0..keys.len() {
        sql.text += " OR TRUE";
        for (at, part) in scan.split_key.iter().enumerate().take(keys.width()) {
            let (column, value) = (&part.column, keys.get(key, at));
            let kind = MysqlType::of(column)?;
            let (operand, param) =
                operand(column, kind, uncast(&value, &kind.kind())).ok_or_else(|| {
                    Error::halt(format!("cannot look up a value of column {}", column.name))
                })?;
            sql.text += &format!(" AND {} = {operand}", quote(&column.name));
            sql.params.push(param);
        }
    }
    Ok(sql)
}

/// In the column's own type, so that its index serves and no conversion merges values.
fn operand(column: &Column, kind: MysqlType, value: Value<'_>) -> Option<(String, Wire)> {
    let text = || match value {
        Value::Text(text) => text.to_owned(),
        Value::Bool(flag) => u8::from(flag).to_string(),
        Value::Date(days) => moment(i64::from(days) * 86_400_000_000),
        Value::Timestamp(micros) => moment(micros),
        _ => value.to_string(),
    };
    let cast = |name: &str| (format!("CAST(? AS {name})"), Wire::from(text()));
    let hex = |bytes: &[u8]| {
        Wire::from(String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))))
    };
    Some(match (kind, value) {
        (MysqlType::Int { unsigned: false, .. }, _) => {
            ("?".into(), Wire::Int(text().parse().ok()?))
        }
        (MysqlType::Int { .. } | MysqlType::Year | MysqlType::Bit { .. }, _) => {
            ("CAST(? AS UNSIGNED)".into(), Wire::UInt(text().parse().ok()?))
        }
        (MysqlType::Float, _) => ("?".into(), Wire::Double(text().parse::<f32>().ok()?.into())),
        (MysqlType::Double, _) => ("?".into(), Wire::Double(text().parse().ok()?)),
        (MysqlType::Decimal { precision, scale }, _) => {
            cast(&format!("DECIMAL({precision}, {scale})"))
        }
        (MysqlType::Binary | MysqlType::Json, Value::Bytes(bytes)) => {
            ("UNHEX(?)".into(), hex(bytes))
        }
        (MysqlType::Binary | MysqlType::Json, _) => ("UNHEX(?)".into(), hex(text().as_bytes())),
        (MysqlType::Text | MysqlType::Enum { .. } | MysqlType::Set, _) => {
            let collation = column.collation.as_deref().unwrap_or("binary");
            let (source, param) = match value {
                Value::Bytes(stored) => ("UNHEX(?)", hex(stored)),
                _ => ("?", text().into()),
            };
            (
                format!(
                    "CONVERT({source} USING {}) COLLATE {}",
                    quote(charset_name(collation)),
                    quote(collation)
                ),
                param,
            )
        }
        (MysqlType::Uuid, _) => cast("UUID"),
        (MysqlType::Inet4 | MysqlType::Inet6, Value::Bytes(printed)) => {
            ("?".into(), str::from_utf8(printed).ok()?.into())
        }
        (MysqlType::Inet4, _) => cast("INET4"),
        (MysqlType::Inet6, _) => cast("INET6"),
        (MysqlType::Date, _) => cast("DATE"),
        (MysqlType::DateTime { .. } | MysqlType::Timestamp { .. }, _) => cast("DATETIME(6)"),
        (MysqlType::Time { .. }, Value::Duration(micros)) => ("?".into(), time_param(micros)),
        (MysqlType::Time { .. }, _) => ("?".into(), time_param(parse_time(&text())?)),
    })
}

fn moment(micros: i64) -> String {
    let mut text = String::new();
    DateTime::from_timestamp(micros).write(&mut text);
    text
}

/// `-838:59:59.5`
fn parse_time(text: &str) -> Option<i64> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = clock.trim_start_matches('-').split(':').map(|part| part.parse().ok());
    let length = clock_micros(
        parts.next()??,
        parts.next()??,
        parts.next()??,
        format!("{fraction:0<6}").parse().ok()?,
    );
    Some(if text.starts_with('-') { -length } else { length })
}
