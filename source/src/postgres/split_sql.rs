//! The SQL that cuts and reads splits by key, and that looks rows up.
//!
//! The server alone compares keys, with the operators that its index uses. A bound is the key's own
//! text, which reads back exactly. COPY takes no parameters, so it goes in as a quoted literal.

use rowferry_model::scan::{Bound, Relation, Scan, Split};
use rowferry_model::schema::{Column, KeyPart, Type};
use rowferry_model::{Error, Result, Rows, Value};

use super::catalog::{Catalog, Table};
use super::key_text::key_text;
use super::server::{literal, quote};
use super::types::Ordering;

/// A part of the key as SQL compares it.
pub(super) struct Comparand {
    name: String,
    /// With its leading `::`, or empty if the type is not known.
    cast: String,
    operator_schema: String,
    descending: bool,
}

impl Comparand {
    pub(super) fn all(
        catalog: &Catalog,
        table: Option<&Table>,
        key: &[KeyPart],
    ) -> Result<Vec<Self>> {
        let comparand = |part: &KeyPart| {
            let attribute = table.map(|table| table.column(&part.column.name)).transpose()?;
            let (cast, operator_schema) =
                match attribute.and_then(|found| catalog.types.ordering(found.type_id)) {
                    Some(Ordering { type_name, operator_schema }) => {
                        (format!("::{type_name}"), operator_schema)
                    }
                    None => (String::new(), "pg_catalog".into()),
                };
            Ok(Self {
                name: quote(&part.column.name),
                cast,
                operator_schema,
                descending: part.descending,
            })
        };
        key.iter().map(comparand).collect()
    }

    fn column(&self) -> String {
        format!("scanned.{}{}", self.name, self.cast)
    }

    fn value(&self, text: &str) -> String {
        format!("{}{}", literal(text), self.cast)
    }

    fn operator(&self, symbol: &str) -> String {
        format!("OPERATOR({}.{symbol})", self.operator_schema)
    }

    /// `>` or `<`, for keys that come after a bound in the index's order, or before it.
    fn toward(&self, is_after: bool) -> &'static str {
        if is_after == self.descending { "<" } else { ">" }
    }
}

pub(super) struct ScanSql<'a> {
    scan: &'a Scan,
    from: String,
    key: Vec<Comparand>,
}

impl<'a> ScanSql<'a> {
    pub(super) fn new(catalog: &Catalog, table: Option<&Table>, scan: &'a Scan) -> Result<Self> {
        let from = match &scan.relation {
            Relation::Query(query) => format!("({query}\n)"),
            Relation::Table(name) => catalog.table(name)?.for_select(),
        };
        Ok(Self { scan, from, key: Comparand::all(catalog, table, &scan.split_key)? })
    }

    pub(super) fn select_bound(&self, after: Option<&Bound>, rows: u64) -> Result<String> {
        // With a cast, the planner would not see that the index has this order.
        let order = |part: &Comparand| {
            format!("scanned.{}{}", part.name, if part.descending { " DESC" } else { "" })
        };
        Ok(format!(
            "SELECT {} FROM {} AS scanned WHERE {} ORDER BY {} OFFSET {} LIMIT 1",
            list(&self.key, Comparand::column),
            self.from,
            self.range(after, None)?,
            list(&self.key, order),
            self.scan.rows_in_cut(rows) - 1,
        ))
    }

    pub(super) fn condition(&self, split: &Split) -> Result<String> {
        match split {
            Split::Range { after, through } => self.range(after.as_ref(), through.as_ref()),
            Split::Nulls => Ok(format!("NOT ({})", self.none_null())),
        }
    }

    /// For the rows whose key begins with one of `keys`.
    pub(super) fn any_of(&self, keys: &Rows) -> String {
        let is_row = |row: usize| {
            let is_equal = |(at, (part, own)): (usize, (&Comparand, &KeyPart))| {
                let value = match keys.get(row, at) {
                    // Text of an SQL_ASCII database, which no literal of ours can hold.
                    Value::Bytes(stored)
                        if own.column.kind != Some(Type::Bytes)
                            && str::from_utf8(stored).is_err() =>
                    {
                        let hex = literal(&key_text(Value::Bytes(stored), &Type::Bytes));
                        format!("convert_from({hex}, 'SQL_ASCII'){}", part.cast)
                    }
                    value => part
                        .value(&key_text(value, own.column.kind.as_ref().unwrap_or(&Type::Text))),
                };
                format!(" AND {} {} {value}", part.column(), part.operator("="))
            };
            let parts = self.key.iter().zip(&self.scan.split_key).enumerate().take(keys.width());
            format!(" OR true{}", parts.map(is_equal).collect::<String>())
        };
        format!("false{}", (0..keys.len()).map(is_row).collect::<String>())
    }

    pub(super) fn copy_where(&self, condition: &str) -> String {
        let columns = list(&self.scan.columns, |column| quote(&column.name));
        format!("COPY (SELECT {columns} FROM {} AS scanned WHERE {condition}) TO STDOUT", self.from)
    }

    fn none_null(&self) -> String {
        let nullable = self.scan.split_key.iter().filter(|part| part.column.nullable);
        nullable.fold("true".into(), |all, part| {
            format!("{all} AND {} IS DISTINCT FROM NULL", quote(&part.column.name))
        })
    }

    fn range(&self, after: Option<&Bound>, through: Option<&Bound>) -> Result<String> {
        if after.iter().chain(&through).any(|bound| bound.0.len() != self.key.len()) {
            return Err(Error::halt("a split's bound in the state does not suit the table's key"));
        }
        // An index scan stops only on the first column of a row comparison. So what both bounds
        // begin with is an equality, or one tenant's splits would each scan to its end.
        let mut conditions = vec![self.none_null()];
        let shared = after
            .zip(through)
            .map_or(0, |(a, b)| a.0.iter().zip(&b.0).take_while(|(a, b)| a == b).count());
        let shared = shared.min(self.key.len().saturating_sub(1));
        for (part, value) in
            self.key.iter().zip(after.into_iter().flat_map(|bound| &bound.0)).take(shared)
        {
            conditions.push(format!(
                "{} {} {}",
                part.column(),
                part.operator("="),
                part.value(value)
            ));
        }
        for (bound, is_after) in [(after, true), (through, false)] {
            conditions.extend(
                bound.map(|bound| beyond(&self.key[shared..], &bound.0[shared..], is_after)),
            );
        }
        Ok(conditions.join(" AND "))
    }
}

/// Keys after the bound, or up to and including it.
fn beyond(key: &[Comparand], values: &[String], is_after: bool) -> String {
    let Some(first) = key.first() else { return (!is_after).to_string() };
    let toward = first.toward(is_after);
    let [strictly, or_equal] = [toward, &format!("{toward}=")].map(|symbol| first.operator(symbol));
    if key.iter().all(|part| {
        (&part.operator_schema, part.descending) == (&first.operator_schema, first.descending)
    }) {
        let values: Vec<_> =
            key.iter().zip(values).map(|(part, value)| part.value(value)).collect();
        let operator = if is_after { strictly } else { or_equal };
        return format!("({}) {operator} ({})", list(key, Comparand::column), values.join(", "));
    }
    // A row comparison has one operator for all its columns.
    let (column, value, rest) =
        (first.column(), first.value(&values[0]), beyond(&key[1..], &values[1..], is_after));
    format!("{column} {or_equal} {value} AND ({column} {strictly} {value} OR {rest})")
}

/// Takes `count` keys as parameters. Gives one row for each in their order, of NULLs if it is gone,
/// or none at all if the table has changed.
pub(super) fn select_by_keys(
    table: &Table,
    key: &[Comparand],
    columns: &[&Column],
    count: usize,
) -> String {
    let (from, guard) = (table.for_select(), table.is_unchanged());
    let keys = (0..count).map(|row| {
        let param = |(at, part): (usize, &Comparand)| {
            format!(", ${}{}", row * key.len() + at + 1, part.cast)
        };
        format!("({row}{})", key.iter().enumerate().map(param).collect::<String>())
    });
    let is_equal = |(at, part): (usize, &Comparand)| {
        format!("{} {} wanted.column{}", part.column(), part.operator("="), at + 2)
    };
    format!(
        "SELECT found.* FROM (VALUES {}) AS wanted LEFT JOIN LATERAL \
         (SELECT {} FROM {from} AS scanned WHERE {} LIMIT 1) AS found ON true \
         WHERE {guard} ORDER BY wanted.column1",
        keys.collect::<Vec<_>>().join(", "),
        list(columns, |column| format!("scanned.{}", quote(&column.name))),
        key.iter().enumerate().map(is_equal).collect::<Vec<_>>().join(" AND "),
    )
}

fn list<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(", ")
}
