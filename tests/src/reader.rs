//! Compares a source table with its target, sharing no decoding with rowferry.
//!
//! MySQL itself turns each value into text, over the text protocol. Cassandra's values are decoded
//! by its driver. Rowferry does neither: it decodes stored bytes and encodes cells by hand.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use mysql_async::prelude::Queryable;
use num_bigint::BigInt;
use scylla::value::{CqlValue, Row};

use crate::{block_on, cassandra, mysql};

const PAGE_BYTES: usize = 32 << 20;

type Cells = Vec<Option<String>>;

/// One column of the target, and the SQL that gives what it should hold.
struct Expectation {
    column: String,
    sql: String,
    is_float: bool,
}

pub struct Reader<'a> {
    pub source: mysql::Client,
    pub target: &'a cassandra::Client,
    /// Names both the database and the keyspace.
    pub name: &'a str,
}

impl Reader<'_> {
    /// Fails unless the keyspace holds what the database says it should, and gives the row count.
    /// Views named `expected_TABLE` say what that is. With none, it is every table as it stands.
    pub fn assert_all_equal(&mut self) -> u64 {
        let relations: Vec<(String, String)> = self.source.rows("SHOW FULL TABLES");
        let view = |(name, _): &(String, _)| {
            Some((name.strip_prefix("expected_")?.to_owned(), name.clone()))
        };
        let mut pairs: Vec<(String, String)> = relations.iter().filter_map(view).collect();
        if pairs.is_empty() {
            let tables = relations.into_iter().filter(|(_, kind)| kind == "BASE TABLE");
            pairs = tables.map(|(name, _)| (name.clone(), name)).collect();
        }
        let expected: BTreeSet<_> = pairs.iter().map(|(table, _)| table.clone()).collect();
        assert_eq!(BTreeSet::from_iter(self.target.tables(self.name)), expected);
        pairs.iter().map(|(table, relation)| self.assert_equal(relation, table)).sum()
    }

    pub fn assert_equal(&mut self, relation: &str, table: &str) -> u64 {
        let columns = self.expectations(relation);
        let found: BTreeSet<_> =
            self.target.columns(self.name, table).into_iter().map(|c| c.0).collect();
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
        let sql = format!("SELECT {} FROM {}", list.join(", "), backticks(relation));
        self.source.run("SET time_zone = '+00:00', sql_mode = '', sql_select_limit = 1000000000");
        let mut largest_row = 1;
        let read = async {
            let rows = self.source.conn().query_iter(sql).await?;
            rows.for_each_and_drop(|row| {
                let cells = row.unwrap().into_iter().zip(columns).map(|(value, column)| {
                    let text: String = mysql_async::from_value::<Option<String>>(value)?;
                    Some(if column.is_float {
                        text.parse::<f64>().expect("a number").to_string()
                    } else {
                        text
                    })
                });
                let cells: Cells = cells.collect();
                largest_row = largest_row.max(cells.iter().flatten().map(String::len).sum());
                visit(0, cells);
            })
            .await
        };
        block_on(read).expect("the source can be read");

        let list: Vec<_> =
            columns.iter().map(|c| format!("\"{}\"", c.column.replace('"', "\"\""))).collect();
        let cql = format!("SELECT {} FROM {}.\"{table}\"", list.join(", "), self.name);
        let page_rows = (PAGE_BYTES / largest_row).clamp(1, 5000) as i32;
        self.target.for_each_row(&cql, page_rows, |row: Row| {
            visit(1, row.columns.into_iter().map(|value| value.map(as_text)).collect());
        });
    }

    fn expectations(&mut self, relation: &str) -> Vec<Expectation> {
        let described: Vec<(String, String, Option<u8>)> = self.source.rows(&format!(
            "SELECT column_name, data_type, datetime_precision FROM information_schema.columns \
             WHERE table_schema = DATABASE() AND table_name = '{}' ORDER BY ordinal_position",
            relation.replace('\'', "''")
        ));
        let mut columns = Vec::new();
        for (column, data_type, precision) in described {
            let c = backticks(&column);
            let sql = match data_type.as_str() {
                "float" | "double" => format!("CAST({c} AS DOUBLE)"),
                "decimal" => format!("REGEXP_REPLACE({c}, '^0+(?=[0-9])', '')"),
                "bit" | "year" => format!("CAST({c} AS UNSIGNED)"),
                "date" => format!("DATEDIFF({c}, '1970-01-01')"),
                "datetime" | "timestamp" => format!(
                    "TIMESTAMPDIFF(SECOND, '1970-01-01', LEFT({c}, 19)) * 1000 + MICROSECOND({c}) DIV 1000"
                ),
                "time" => format!(
                    "IF(LEFT({c}, 1) = '-', -1, 1) * (HOUR({c}) * 3600000000 + MINUTE({c}) * 60000000 \
                     + SECOND({c}) * 1000000 + MICROSECOND({c}))"
                ),
                "point" | "geometry" => format!("HEX({c})"),
                other if other.ends_with("binary") || other.ends_with("blob") => {
                    format!("HEX({c})")
                }
                other if other.ends_with("int") => format!("{c} + 0"),
                _ => format!("CONVERT({c} USING utf8mb4)"),
            };
            if data_type != "time" && precision > Some(3) {
                let sql = format!("IF(({sql}) IS NULL, NULL, MICROSECOND({c}) % 1000)");
                columns.push(Expectation { column: format!("{column}_us"), sql, is_float: false });
            }
            columns.push(Expectation {
                column,
                sql,
                is_float: matches!(&*data_type, "float" | "double"),
            });
        }
        columns
    }
}

fn backticks(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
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
        other => format!("{other:?}"),
    }
}
