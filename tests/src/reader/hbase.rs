//! A table in HBase, in the default layout: row keys and cells as text, in the family `cf`.

use super::{Pair, mysql, postgres};
use crate::client::{Cells, Client};
use crate::database::Dialect;
use crate::hbase;

/// A column of the source, and the SQL that gives its text.
pub(super) struct Printed {
    pub(super) column: String,
    pub(super) sql: String,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// It may hold any character, and so is escaped in a key.
    Text,
    /// These two are compared as numbers. The SQL gives each as a double.
    Float,
    Double,
    /// The SQL leaves the spaces out.
    Hex,
    Other,
}

pub(super) struct Tables<'a> {
    relation: String,
    columns: Vec<Printed>,
    key: Vec<usize>,
    target: &'a hbase::Client,
    table: String,
    /// Their cells keep a row in being, so its marker may be missing.
    has_other_columns: bool,
}

impl<'a> Tables<'a> {
    /// A view has the key of the table that is named like its target, or else its first column.
    pub(super) fn new(
        source: &mut Client,
        relation: &str,
        target: &'a hbase::Client,
        namespace: &str,
        table: &str,
        has_other_columns: bool,
    ) -> Self {
        let (columns, key) = match source.dialect {
            Dialect::Postgres => {
                (postgres::printed(source, relation), postgres::key(source, table))
            }
            _ => (mysql::printed(source, relation), mysql::key(source, table)),
        };
        let place = |[name]: &[String; 1]| columns.iter().position(|found| found.column == *name);
        let key: Option<Vec<_>> = key.iter().map(place).collect();
        let key = key.filter(|key| !key.is_empty()).unwrap_or(vec![0]);
        Self {
            relation: relation.into(),
            columns,
            key,
            target,
            has_other_columns,
            table: format!("{namespace}:{table}"),
        }
    }

    fn values(&self) -> impl Iterator<Item = (usize, &Printed)> {
        self.columns.iter().enumerate().filter(|(at, _)| !self.key.contains(at))
    }

    /// The row key, each value, and the marker.
    fn expected(&self, row: Cells) -> Cells {
        let texts = row.into_iter().zip(&self.columns).map(|(text, column)| {
            text.map(|text| match column.kind {
                Kind::Float => format!("{:?}", text.parse::<f64>().expect("a number") as f32),
                Kind::Double => format!("{:?}", text.parse::<f64>().expect("a number")),
                Kind::Hex => {
                    let pairs = (0..text.len()).step_by(2).map(|at| &text[at..at + 2]);
                    Vec::from_iter(pairs).join(" ").to_ascii_lowercase()
                }
                Kind::Text | Kind::Other => text,
            })
        });
        let mut texts: Cells = texts.collect();
        let is_text = |at: &usize| self.columns[*at].kind == Kind::Text;
        let part = |(index, at): (usize, &usize)| {
            let text = texts[*at].take().expect("no key is NULL");
            let is_escaped = is_text(at) && self.key[index + 1..].iter().any(is_text);
            if is_escaped { text.replace('\\', "\\\\").replace('_', "\\_") } else { text }
        };
        let mut cells = vec![Some(Vec::from_iter(self.key.iter().enumerate().map(part)).join("_"))];
        cells.extend(self.values().map(|(at, _)| texts[at].take()));
        cells.push(
            (!self.has_other_columns && cells[1..].iter().all(Option::is_none)).then(String::new),
        );
        cells
    }

    fn found(&self, (key, mut stored): hbase::Row) -> Cells {
        let text = |bytes| String::from_utf8(bytes).expect("the layout is UTF-8");
        let mut take = |qualifier: &str| {
            let at = stored.iter().position(|(name, _)| name == qualifier.as_bytes())?;
            Some(text(stored.swap_remove(at).1))
        };
        let mut cells = vec![Some(text(key))];
        cells.extend(self.values().map(|(_, column)| {
            take(&column.column).map(|text| match column.kind {
                Kind::Float => format!("{:?}", text.parse::<f32>().expect("a number")),
                Kind::Double => format!("{:?}", text.parse::<f64>().expect("a number")),
                _ => text,
            })
        }));
        cells.push(take("").filter(|_| !self.has_other_columns));
        assert!(
            self.has_other_columns || stored.is_empty(),
            "{} has a cell too many: {stored:?}",
            self.table
        );
        cells
    }
}

impl Pair for Tables<'_> {
    fn names(&self) -> Vec<String> {
        let values = self.values().map(|(_, column)| column.column.clone());
        ["row key".into()].into_iter().chain(values).chain(["marker".into()]).collect()
    }

    fn visit_both(&self, source: &mut Client, visit: &mut dyn FnMut(usize, Cells)) {
        let list = Vec::from_iter(self.columns.iter().map(|column| column.sql.as_str())).join(", ");
        source.for_each_row(&format!("SELECT {list} FROM {}", self.relation), |row| {
            visit(0, self.expected(row))
        });
        self.target.for_each_row(&self.table, "cf", |row| visit(1, self.found(row)));
    }
}
