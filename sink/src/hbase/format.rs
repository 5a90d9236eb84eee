//! Turns a row's values into a row key and cell values. No I/O.
//!
//! Two source keys never give one row key. Of a key's parts that could hide where they end, all but
//! the last are escaped, so the key can be read from both ends up to that one. Only an adopted
//! table keeps Sqoop's keys, which the engine checks for collisions instead.

use std::sync::Arc;

use rowferry_model::cells::Encoding;
use rowferry_model::schema::{TargetTable, Type};
use rowferry_model::{Error, Result, Value};

use super::java_bytes::{has_fixed_width, write_bytes};
use crate::sqoop_text::write_text;

const MAX_KEY_BYTES: usize = 32_767;

pub(super) struct RowFormat {
    pub(super) table: Arc<TargetTable>,
    /// Each key part's column, and whether it is escaped.
    key: Vec<(usize, bool)>,
    /// The text parts of a key that should be escaped, but must stay as Sqoop wrote it.
    unescaped: Vec<usize>,
}

impl RowFormat {
    pub(super) fn new(table: Arc<TargetTable>, has_sqoops_keys: bool) -> Self {
        let open_ended = Vec::from_iter(
            table.key.iter().copied().filter(|&column| is_open_ended(&table, column)),
        );
        let (escaped, unescaped) = match &open_ended[..] {
            [_, _, ..] if has_sqoops_keys => (&[][..], open_ended.clone()),
            [] => (&[][..], Vec::new()),
            [before @ .., _] => (before, Vec::new()),
        };
        let key = table.key.iter().map(|column| (*column, escaped.contains(column))).collect();
        Self { key, unescaped, table }
    }

    /// Whether the row's key could be cut into parts in another way.
    pub(super) fn is_ambiguous(&self, row: &[Value<'_>]) -> bool {
        self.unescaped
            .iter()
            .any(|&column| matches!(row[column], Value::Text(text) if text.contains('_')))
    }

    /// What the keys of just the rows with these first `parts` begin with.
    pub(super) fn prefix(&self, row: &[Value<'_>], parts: usize) -> Option<Vec<u8>> {
        let (cells, mut prefix) = (&self.table.cells, Vec::new());
        let shows_its_end = |&(column, is_escaped): &(usize, bool)| {
            is_escaped || !is_open_ended(&self.table, column)
        };
        if cells.salt_buckets > 0 || !self.key[..parts].iter().all(shows_its_end) {
            return None;
        }
        self.write_parts(row, parts, 0, &mut prefix).ok()?;
        prefix.extend((cells.encoding == Encoding::Text).then_some(b'_'));
        Some(prefix)
    }

    #[inline]
    pub(super) fn write_key(&self, row: &[Value<'_>], out: &mut Vec<u8>) -> Result<()> {
        let (buckets, start) = (self.table.cells.salt_buckets, out.len());
        out.extend((buckets > 0).then_some(0));
        self.write_parts(row, self.key.len(), start, out)?;
        if out.len() == start {
            return Err(self.bad_row(row, self.key[0].0, "an empty row key"));
        }
        if buckets > 0 {
            out[start] = salt(&out[start + 1..], buckets);
        }
        Ok(())
    }

    /// `start` is where the key begins in `out`.
    #[inline]
    fn write_parts(
        &self,
        row: &[Value<'_>],
        parts: usize,
        start: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let cells = &self.table.cells;
        for (index, &(column, is_escaped)) in self.key[..parts].iter().enumerate() {
            out.extend((index > 0 && cells.encoding == Encoding::Text).then_some(b'_'));
            let part = out.len();
            match row[column] {
                Value::Null => {
                    return Err(self.bad_row(row, column, "NULL, or an all-zero date, in a key"));
                }
                Value::Unset => return Err(self.table.unknown_key(column)),
                _ => self.write_value(row, column, out)?,
            }
            if is_escaped {
                escape(cells.encoding, part, out);
            }
            if out.len() - start > MAX_KEY_BYTES {
                return Err(self.bad_row(row, column, "a row key of 32 KiB or more"));
            }
        }
        Ok(())
    }

    /// The value is neither NULL nor unset.
    #[inline]
    pub(super) fn write_value(
        &self,
        row: &[Value<'_>],
        column: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (value, described) = (row[column], &self.table.columns[column]);
        let written = match self.table.cells.encoding {
            Encoding::Text => write_text(value, described.is_flag, out),
            Encoding::Bytes => write_bytes(value, &described.kind, out),
        };
        written.ok_or_else(|| match value {
            Value::Invalid(description) => self.bad_row(row, column, description),
            _ => self.bad_row(row, column, "a value that does not fit its column's type"),
        })
    }

    #[cold]
    pub(super) fn bad_row(&self, row: &[Value<'_>], column: usize, misfit: &str) -> Error {
        let in_key = self.table.key.contains(&column);
        self.table.bad_value(row, column, in_key, &format!("HBase cannot hold {misfit}"))
    }
}

fn is_open_ended(table: &TargetTable, column: usize) -> bool {
    match table.cells.encoding {
        Encoding::Text => table.columns[column].kind == Type::Text,
        Encoding::Bytes => !has_fixed_width(&table.columns[column].kind),
    }
}

/// Rewrites `out` from `start` on, so that it shows where it ends.
fn escape(encoding: Encoding, start: usize, out: &mut Vec<u8>) {
    let is_special = |byte: &u8| match encoding {
        Encoding::Text => matches!(byte, b'_' | b'\\'),
        Encoding::Bytes => *byte == 0,
    };
    let first = out[start..].iter().position(is_special).map_or(out.len(), |at| start + at);
    for byte in out.split_off(first) {
        match encoding {
            _ if !is_special(&byte) => out.push(byte),
            Encoding::Text => out.extend([b'\\', byte]),
            Encoding::Bytes => out.extend([0, 0xff]),
        }
    }
    if encoding == Encoding::Bytes {
        out.extend([0, 0]);
    }
}

/// Java's `Math.abs(Arrays.hashCode(key) % buckets)`, which any reader can work out.
fn salt(key: &[u8], buckets: u16) -> u8 {
    let hash = key
        .iter()
        .fold(1_i32, |hash, &byte| hash.wrapping_mul(31).wrapping_add((byte as i8).into()));
    (hash % i32::from(buckets)).unsigned_abs() as u8
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::hbase::testing::keyed_by;

    fn key(format: &RowFormat, row: &[Value<'_>]) -> Vec<u8> {
        crate::written(|out| format.write_key(row, out).unwrap())
    }

    #[test]
    fn only_text_parts_before_the_last_are_escaped() {
        let format = keyed_by(&[Type::Text, Type::Text, Type::Int { bits: 32 }], Encoding::Text, 0);
        let row = [Value::Text("a_\\"), Value::Text("b_\\"), Value::Int(-1)];
        assert_eq!(key(&format, &row), br"a\_\\_b_\_-1");
    }

    #[test]
    fn no_two_keys_share_a_row() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let choices = [Type::Text, Type::Text, Type::Bytes, Type::Int { bits: 32 }];
            let kinds: Vec<_> =
                (0..random.usize(2..5)).map(|_| choices[random.usize(..4)].clone()).collect();
            let format = keyed_by(&kinds, Encoding::ALL[random.usize(..2)], random.u16(1..3));
            let mut seen = BTreeMap::new();
            for _ in 0..300 {
                let mut text = || {
                    String::from_iter(
                        (0..random.u8(..3)).map(|_| ['_', '\\', '0', '\0'][random.usize(..4)]),
                    )
                };
                let texts: Vec<String> = kinds.iter().map(|_| text()).collect();
                let row = Vec::from_iter(kinds.iter().zip(&texts).map(|(kind, text)| match kind {
                    Type::Text => Value::Text(text),
                    Type::Bytes => Value::Bytes(text.as_bytes()),
                    _ => Value::Int(text.len() as i64),
                }));
                let described = format!("{row:?}");
                assert_eq!(
                    *seen.entry(key(&format, &row)).or_insert(described.clone()),
                    described,
                    "seed {seed}"
                );
            }
        }
    }
}
