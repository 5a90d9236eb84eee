//! A table in Cassandra, as its driver decodes it.

use std::collections::BTreeSet;

use num_bigint::BigInt;
use scylla::value::{CqlValue, Row};

use super::{Pair, mysql, postgres};
use crate::cassandra;
use crate::client::{Cells, Client};
use crate::database::Dialect;

const PAGE_BYTES: usize = 32 << 20;

/// One column of the target, and the SQL that gives what it should hold.
pub(super) struct Expectation {
    pub(super) column: String,
    pub(super) sql: String,
    pub(super) form: Form,
}

/// How the SQL's text differs from that of the target's value.
#[derive(Clone, Copy, Default)]
pub(super) struct Form {
    pub(super) is_float: bool,
    /// It is a JSON array of texts.
    pub(super) is_list: bool,
}

impl Form {
    fn comparable(self, text: String) -> String {
        if self.is_list {
            let elements: Vec<String> = serde_json::from_str(&text).expect("no element is NULL");
            let form = Self { is_list: false, ..self };
            return format!(
                "{:?}",
                Vec::from_iter(elements.into_iter().map(|element| form.comparable(element)))
            );
        }
        if self.is_float { text.parse::<f64>().expect("a number").to_string() } else { text }
    }
}

pub(super) struct Tables<'a> {
    relation: String,
    columns: Vec<Expectation>,
    target: &'a cassandra::Client,
    /// As CQL names it.
    table: String,
}

impl<'a> Tables<'a> {
    pub(super) fn new(
        source: &mut Client,
        relation: &str,
        target: &'a cassandra::Client,
        keyspace: &str,
        table: &str,
        has_other_columns: bool,
    ) -> Self {
        let columns = match source.dialect {
            Dialect::Postgres => postgres::expectations(source, relation),
            _ => mysql::expectations(source, relation),
        };
        let mut found: BTreeSet<_> =
            target.columns(keyspace, table).into_iter().map(|c| c.0).collect();
        found.retain(|name| !has_other_columns || columns.iter().any(|c| c.column == *name));
        assert_eq!(found, columns.iter().map(|c| c.column.clone()).collect(), "columns of {table}");
        Self {
            relation: relation.into(),
            columns,
            target,
            table: format!("{keyspace}.\"{table}\""),
        }
    }
}

impl Pair for Tables<'_> {
    fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.column.clone()).collect()
    }

    fn visit_both(&self, source: &mut Client, visit: &mut dyn FnMut(usize, Cells)) {
        let Self { relation, columns, table, .. } = self;
        let list: Vec<_> = columns.iter().map(|column| column.sql.as_str()).collect();
        let mut largest_row = 1;
        source.for_each_row(&format!("SELECT {} FROM {relation}", list.join(", ")), |row| {
            let cells = row
                .into_iter()
                .zip(columns)
                .map(|(text, column)| Some(column.form.comparable(text?)));
            let cells: Cells = cells.collect();
            largest_row = largest_row.max(cells.iter().flatten().map(String::len).sum());
            visit(0, cells);
        });

        let list: Vec<_> =
            columns.iter().map(|c| format!("\"{}\"", c.column.replace('"', "\"\""))).collect();
        let cql = format!("SELECT {} FROM {table}", list.join(", "));
        let page_rows = (PAGE_BYTES / largest_row).clamp(1, 5000) as i32;
        self.target.for_each_row(&cql, page_rows, |row: Row| {
            visit(1, row.columns.into_iter().map(|value| value.map(as_text)).collect());
        });
    }
}

fn as_text(value: CqlValue) -> String {
    match value {
        CqlValue::Text(text) => text,
        CqlValue::Blob(bytes) => {
            let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            digits.map(|digit| char::from(b"0123456789ABCDEF"[usize::from(digit)])).collect()
        }
        CqlValue::Boolean(flag) => u8::from(flag).to_string(),
        CqlValue::TinyInt(number) => number.to_string(),
        CqlValue::SmallInt(number) => number.to_string(),
        CqlValue::Int(number) => number.to_string(),
        CqlValue::BigInt(number) => number.to_string(),
        CqlValue::Varint(number) => {
            BigInt::from_signed_bytes_be(number.as_signed_bytes_be_slice()).to_string()
        }
        CqlValue::Float(number) => f64::from(number).to_string(),
        CqlValue::Double(number) => number.to_string(),
        CqlValue::Decimal(number) => {
            let (bytes, scale) = number.as_signed_be_bytes_slice_and_exponent();
            let (unscaled, scale) = (BigInt::from_signed_bytes_be(bytes), scale as usize);
            let digits = format!("{:0>1$}", unscaled.magnitude().to_string(), scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            let sign = if unscaled < BigInt::ZERO { "-" } else { "" };
            format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
        }
        CqlValue::Date(date) => (i64::from(date.0) - (1 << 31)).to_string(),
        CqlValue::Timestamp(millis) => millis.0.to_string(),
        CqlValue::Duration(length) if (length.months, length.days) == (0, 0) => {
            (length.nanoseconds as f64 / 1000.0).to_string()
        }
        CqlValue::Time(nanos) => (nanos.0 as f64 / 1000.0).to_string(),
        CqlValue::Uuid(uuid) => uuid.to_string(),
        CqlValue::List(elements) => {
            format!("{:?}", Vec::from_iter(elements.into_iter().map(as_text)))
        }
        other => format!("{other:?}"),
    }
}
