//! The SQL that cuts and reads splits.
//!
//! The server alone compares keys. For ranges to hold each row once, a bound must compare just as
//! its column sorts, so it goes back as a parameter in the column's own type and collation: never
//! as text that the server would convert, round or collate in some other way.

use mysql_common::Value as Wire;
use rowferry_model::scan::{Bound, Relation, Scan, Split};
use rowferry_model::schema::KeyPart;
use rowferry_model::{Error, Result};

use super::charset::charset_name;
use super::server::{Flavor, quote, quote_table};
use super::temporal::clock_micros;
use super::types::MysqlType;
use crate::net::unexpected_answer;

pub(super) struct Sql {
    flavor: Flavor,
    pub(super) text: String,
    pub(super) params: Vec<Wire>,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Before,
    Same,
    After,
}

pub(super) fn select_bound(
    flavor: Flavor,
    scan: &Scan,
    after: Option<&Bound>,
    rows: u64,
) -> Result<Sql> {
    let key = &scan.split_key;
    let direction = |part: &KeyPart| if part.descending { " DESC" } else { "" };
    let order: Vec<_> = key.iter().map(|part| quote(&part.column.name) + direction(part)).collect();
    let mut sql =
        Sql::select(flavor, &key.iter().map(bound_text).collect::<Result<Vec<_>>>()?, scan);
    sql.range(key, after, None)?;
    sql.text += &format!(" ORDER BY {} LIMIT 1 OFFSET ?", order.join(", "));
    sql.params.push(Wire::UInt(scan.rows_in_cut(rows) - 1));
    Ok(sql)
}

pub(super) fn bound_from(row: Vec<Wire>) -> Result<Bound> {
    let text = |part| match part {
        Wire::Bytes(bytes) => String::from_utf8(bytes).map_err(|_| unexpected_answer()),
        Wire::Int(number) => Ok(number.to_string()),
        Wire::UInt(number) => Ok(number.to_string()),
        Wire::Float(number) => Ok(f64::from(number).to_string()),
        Wire::Double(number) => Ok(number.to_string()),
        Wire::Time(negative, days, hours, minutes, seconds, micros) => {
            let hours = i64::from(days) * 24 + i64::from(hours);
            let length = clock_micros(hours, minutes.into(), seconds.into(), micros.into());
            Ok(if negative { -length } else { length }.to_string())
        }
        _ => Err(unexpected_answer()),
    };
    row.into_iter().map(text).collect::<Result<_>>().map(Bound)
}

pub(super) fn select_split(flavor: Flavor, scan: &Scan, split: &Split) -> Result<Sql> {
    let columns: Vec<_> = scan.columns.iter().map(|column| quote(&column.name)).collect();
    let mut sql = Sql::select(flavor, &columns, scan);
    match split {
        Split::Range { after, through } => {
            sql.range(&scan.split_key, after.as_ref(), through.as_ref())?;
        }
        Split::Nulls => sql.text += &format!("NOT ({})", none_null(&scan.split_key)),
    }
    Ok(sql)
}

/// The expression that gives a key part without loss.
fn bound_text(part: &KeyPart) -> Result<String> {
    let name = quote(&part.column.name);
    Ok(match MysqlType::of(&part.column)? {
        MysqlType::Int { .. } | MysqlType::Float | MysqlType::Double | MysqlType::Time { .. } => {
            name
        }
        MysqlType::Year | MysqlType::Bit { .. } | MysqlType::Enum { .. } | MysqlType::Set => {
            format!("CAST({name} AS UNSIGNED)")
        }
        MysqlType::Text | MysqlType::Binary => format!("HEX({name})"),
        MysqlType::Json => {
            return Err(Error::config(format!("cannot split on JSON column {name}")));
        }
        _ => format!("CAST({name} AS CHAR)"),
    })
}

fn none_null(key: &[KeyPart]) -> String {
    let nullable = key.iter().filter(|part| part.column.nullable);
    nullable.fold("TRUE".into(), |all, part| {
        format!("{all} AND {} IS NOT NULL", quote(&part.column.name))
    })
}

/// An index on an ENUM serves equality only, so a side of the bound is spelt out. For a list of one
/// the server sorts instead of reading in order, so a number that changes nothing leads the list.
fn enum_condition(flavor: Flavor, name: &str, operator: &str, bound: u64, labels: u64) -> String {
    let numbers = match operator {
        "=" => bound..bound + 1,
        ">" => bound + 1..labels + 1,
        _ => 0..bound,
    };
    if numbers.is_empty() {
        return "FALSE".into();
    }
    let list: String = numbers.clone().map(|number| format!(", {number}")).collect();
    format!("{name} IN ({}{list})", flavor.pick(numbers.start, labels + 1))
}

/// As text, a time such as 502:02:02 would be taken for a date.
pub(super) fn time_param(micros: i64) -> Wire {
    let (seconds, fraction) =
        (micros.unsigned_abs() / 1_000_000, micros.unsigned_abs() % 1_000_000);
    let [hours, minutes, whole] =
        [seconds / 3600 % 24, seconds / 60 % 60, seconds % 60].map(|n| n as u8);
    Wire::Time(micros < 0, (seconds / 86_400) as u32, hours, minutes, whole, fraction as u32)
}

fn damaged_bound() -> Error {
    Error::halt("a split's bound in the state does not suit the table's key")
}

impl Sql {
    pub(super) fn select(flavor: Flavor, expressions: &[String], scan: &Scan) -> Self {
        let relation = match &scan.relation {
            Relation::Table(name) => quote_table(name),
            Relation::Query(query) => format!("({query}\n) AS scanned"),
        };
        let text = format!("SELECT {} FROM {relation} WHERE ", expressions.join(", "));
        Self { flavor, text, params: Vec::new() }
    }

    fn range(
        &mut self,
        key: &[KeyPart],
        after: Option<&Bound>,
        through: Option<&Bound>,
    ) -> Result<()> {
        self.text += &none_null(key);
        for (bound, order) in [(after, Order::After), (through, Order::Before)] {
            let Some(Bound(values)) = bound else { continue };
            if values.len() != key.len() {
                return Err(damaged_bound());
            }
            self.text += " AND ";
            self.beyond(key, values, order)?;
        }
        Ok(())
    }

    /// `a > ? OR a = ? AND (...)`, since MySQL makes no index range of `(a, b) > (?, ?)`.
    fn beyond(&mut self, key: &[KeyPart], values: &[String], order: Order) -> Result<()> {
        let (Some(part), Some(value)) = (key.first(), values.first()) else {
            // The bound itself belongs to the range that it ends.
            self.text += if order == Order::Before { "TRUE" } else { "FALSE" };
            return Ok(());
        };
        self.text += "(";
        self.compare(part, order, value)?;
        self.text += " OR ";
        self.compare(part, Order::Same, value)?;
        self.text += " AND ";
        self.beyond(&key[1..], &values[1..], order)?;
        self.text += ")";
        Ok(())
    }

    fn compare(&mut self, part: &KeyPart, order: Order, value: &str) -> Result<()> {
        let name = quote(&part.column.name);
        let operator = match (order, part.descending) {
            (Order::Same, _) => "=",
            (Order::After, false) | (Order::Before, true) => ">",
            _ => "<",
        };
        let unsigned = || value.parse::<u64>().map_err(|_| damaged_bound());
        let signed = || value.parse::<i64>().map_err(|_| damaged_bound());
        let text = || Wire::from(value);
        let (operand, param) = match MysqlType::of(&part.column)? {
            MysqlType::Enum { labels, .. } => {
                self.text +=
                    &enum_condition(self.flavor, &name, operator, unsigned()?, labels as u64);
                return Ok(());
            }
            MysqlType::Int { unsigned: false, .. } => ("?".into(), Wire::Int(signed()?)),
            MysqlType::Int { .. } | MysqlType::Year | MysqlType::Bit { .. } => {
                ("CAST(? AS UNSIGNED)".into(), Wire::UInt(unsigned()?))
            }
            MysqlType::Set => {
                self.text += &format!("CAST({name} AS UNSIGNED) {operator} CAST(? AS UNSIGNED)");
                self.params.push(Wire::UInt(unsigned()?));
                return Ok(());
            }
            MysqlType::Float | MysqlType::Double => (
                "CAST(? AS DOUBLE)".into(),
                Wire::Double(value.parse().map_err(|_| damaged_bound())?),
            ),
            MysqlType::Decimal { precision, scale } => {
                (format!("CAST(? AS DECIMAL({precision}, {scale}))"), text())
            }
            MysqlType::Text => {
                let collation = part.column.collation.as_deref().unwrap_or_default();
                let (charset, collation) = (quote(charset_name(collation)), quote(collation));
                (format!("CONVERT(UNHEX(?) USING {charset}) COLLATE {collation}"), text())
            }
            MysqlType::Binary | MysqlType::Json => ("UNHEX(?)".into(), text()),
            MysqlType::Uuid => ("CAST(? AS UUID)".into(), text()),
            MysqlType::Inet4 => ("CAST(? AS INET4)".into(), text()),
            MysqlType::Inet6 => ("CAST(? AS INET6)".into(), text()),
            MysqlType::Date => ("CAST(? AS DATE)".into(), text()),
            MysqlType::DateTime { .. } | MysqlType::Timestamp { .. } => {
                ("CAST(? AS DATETIME(6))".into(), text())
            }
            MysqlType::Time { .. } => ("?".into(), time_param(signed()?)),
        };
        self.text += &format!("{name} {operator} {operand}");
        self.params.push(param);
        Ok(())
    }
}
