//! Compares a source table with its target, sharing no decoding with rowferry.
//!
//! The source itself works out each value and turns it into text. Cassandra's values are decoded
//! by its driver. Rowferry does neither: it decodes what is stored, and encodes cells by hand.

mod mysql;
mod postgres;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use num_bigint::BigInt;
use scylla::value::{CqlValue, Row};

use crate::cassandra;
use crate::client::{Cells, Client};
use crate::database::Dialect;

const PAGE_BYTES: usize = 32 << 20;

/// One column of the target, and the SQL that gives what it should hold.
struct Expectation {
    column: String,
    sql: String,
    form: Form,
}

/// How the SQL's text differs from that of the target's value.
#[derive(Clone, Copy, Default)]
struct Form {
    is_float: bool,
    /// It is a JSON array of texts.
    is_list: bool,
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

pub struct Reader<'a> {
    source: Client,
    target: &'a cassandra::Client,
    keyspace: &'a str,
}

impl<'a> Reader<'a> {
    pub fn new(mut source: Client, target: &'a cassandra::Client, keyspace: &'a str) -> Self {
        source.run(source.dialect.pick(mysql::SETTINGS, postgres::SETTINGS));
        Self { source, target, keyspace }
    }

    /// Fails unless the keyspace holds what the database says it should, and gives the row count.
    /// Views named `expected_TABLE` say what that is. With none, it is every table as it stands.
    pub fn assert_all_equal(&mut self) -> u64 {
        let relations = self.relations();
        let view = |[name, relation, _]: &[String; 3]| {
            Some((name.strip_prefix("expected_")?.to_owned(), relation.clone()))
        };
        let mut pairs: Vec<(String, String)> = relations.iter().filter_map(view).collect();
        if pairs.is_empty() {
            let tables = relations.into_iter().filter(|[.., is_view]| is_view == "0");
            pairs = tables.map(|[name, relation, _]| (name, relation)).collect();
        }
        let expected: BTreeSet<_> = pairs.iter().map(|(table, _)| table.clone()).collect();
        assert_eq!(BTreeSet::from_iter(self.target.tables(self.keyspace)), expected);
        pairs.iter().map(|(table, relation)| self.compare(relation, table)).sum()
    }

    /// Compares the source's table or view `name` with the target's `table`.
    pub fn assert_equal(&mut self, name: &str, table: &str) -> u64 {
        let found = self.relations().into_iter().find(|[found, ..]| found == name);
        self.compare(&found.expect("the source has that table")[1], table)
    }

    fn relations(&mut self) -> Vec<[String; 3]> {
        self.source.rows(self.source.dialect.pick(mysql::RELATIONS, postgres::RELATIONS))
    }

    fn compare(&mut self, relation: &str, table: &str) -> u64 {
        let columns = match self.source.dialect {
            Dialect::Postgres => postgres::expectations(&mut self.source, relation),
            _ => mysql::expectations(&mut self.source, relation),
        };
        let found: BTreeSet<_> =
            self.target.columns(self.keyspace, table).into_iter().map(|c| c.0).collect();
        assert_eq!(found, columns.iter().map(|c| c.column.clone()).collect(), "columns of {table}");

        // Sums of hashes keep memory flat. Only a mismatch reads the rows themselves.
        let mut sums = [(0_u64, 0_u64); 2];
        self.visit_both(relation, table, &columns, |side, cells| {
            let mut hasher = DefaultHasher::new();
            cells.hash(&mut hasher);
            sums[side] = (sums[side].0 + 1, sums[side].1.wrapping_add(hasher.finish()));
        });
        if sums[0] == sums[1] {
            return sums[0].0;
        }
        let mut rows = [BTreeSet::new(), BTreeSet::new()];
        self.visit_both(relation, table, &columns, |side, cells| rows[side].extend([cells]));
        let only = |side: usize| -> String {
            let rows = rows[side].difference(&rows[1 - side]).take(3);
            rows.map(|row| format!("  {:.3000}\n", format!("{row:?}"))).collect()
        };
        let first =
            |side: usize| rows[side].difference(&rows[1 - side]).next().into_iter().flatten();
        let pairs = columns.iter().zip(first(0).zip(first(1))).filter(|(_, (a, b))| a != b);
        pairs.take(5).for_each(|(c, (a, b))| {
            eprintln!("{}: {:.300} is {:.300}", c.column, format!("{a:?}"), format!("{b:?}"))
        });
        let names: Vec<_> = columns.iter().map(|column| &column.column).collect();
        let (source_count, target_count) = (sums[0].0, sums[1].0);
        panic!(
            "{table} {names:?} has {target_count} rows for {source_count}\n\
             only in the source:\n{}only in the target:\n{}",
            only(0),
            only(1)
        );
    }

    /// Side 0 is the source, and side 1 the target.
    fn visit_both(
        &mut self,
        relation: &str,
        table: &str,
        columns: &[Expectation],
        mut visit: impl FnMut(usize, Cells),
    ) {
        let list: Vec<_> = columns.iter().map(|column| column.sql.as_str()).collect();
        let mut largest_row = 1;
        self.source.for_each_row(&format!("SELECT {} FROM {relation}", list.join(", ")), |row| {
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
        let cql = format!("SELECT {} FROM {}.\"{table}\"", list.join(", "), self.keyspace);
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
