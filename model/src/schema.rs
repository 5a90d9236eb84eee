//! Tables as the source has them, and as the target is to have them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cells::CellLayout;
use crate::error::COPY_TABLE_AFRESH;
use crate::key::Key;
use crate::rows::OVERSIZED;
use crate::value::IMPOSSIBLE_DATE;
use crate::{Error, Rows, Value};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

/// The values that a column can hold, whatever the source calls its type.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Bool,
    Int {
        bits: u8,
    },
    UInt {
        bits: u8,
    },
    Float,
    Double,
    Decimal,
    Text,
    Bytes,
    Date,
    Timestamp {
        fraction_digits: u8,
    },
    Duration,
    Time,
    Uuid,
    /// Of any other type.
    List(Box<Type>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    /// `None` if the source adapter cannot read this column.
    pub kind: Option<Type>,
    /// What the `types` setting has it delivered as instead. See [`cast`](crate::cast).
    pub read_as: Option<Type>,
    pub nullable: bool,
    /// The type in the source's own words.
    pub declared: String,
    pub collation: Option<String>,
}

impl Column {
    /// The type of the values that a source delivers for it.
    pub fn delivered(&self) -> Option<&Type> {
        self.read_as.as_ref().or(self.kind.as_ref())
    }

    /// Whether it is an integer that by custom holds a boolean, as MySQL's BOOL does.
    pub fn is_flag(&self) -> bool {
        self.declared == "tinyint(1)"
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyPart {
    pub column: Column,
    pub descending: bool,
    /// False if the index holds only a prefix of the column, and so cannot give its order.
    pub indexed_whole: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceTable {
    pub name: TableName,
    /// A column stands twice if two targets read it as different types.
    pub columns: Vec<Column>,
    /// The primary key, else a unique key on NOT NULL columns, else empty.
    pub key: Vec<KeyPart>,
    pub estimated_rows: u64,
    pub estimated_row_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TargetColumn {
    pub name: String,
    pub kind: Type,
    pub nullable: bool,
    /// See [`Column::is_flag`]. Not if `types` names it.
    pub is_flag: bool,
    /// Where the value stands in the rows that the source delivers.
    pub source_index: usize,
    pub source_name: String,
}

/// The unit of state, windows and splits. One source table may feed several.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TargetTable {
    pub name: String,
    pub source: TableName,
    pub columns: Vec<TargetColumn>,
    /// Indexes into `columns` that identify a source row.
    pub key: Vec<usize>,
    pub cells: CellLayout,
    /// If it has rows and no owner, it is to be taken over.
    pub may_adopt: bool,
}

impl TargetTable {
    /// The columns outside the key, each with its index.
    pub fn value_columns(&self) -> impl Iterator<Item = (usize, &TargetColumn)> {
        self.columns.iter().enumerate().filter(|(at, _)| !self.key.contains(at))
    }

    pub fn key_of(&self, row: &[Value<'_>]) -> Key {
        Key::of(self.key.iter().map(|&column| row[column]))
    }

    /// A row that is unset but for the key's parts in a row of `keys`.
    pub fn row_with_key<'a>(&self, keys: &'a Rows, index: usize) -> Vec<Value<'a>> {
        let mut row = vec![Value::Unset; self.columns.len()];
        (0..keys.width())
            .zip(&self.key)
            .for_each(|(part, &column)| row[column] = keys.get(index, part));
        row
    }

    /// The error for a change whose key is unset in `column`.
    pub fn unknown_key(&self, column: usize) -> Error {
        let (table, name) = (&self.source, &self.columns[column].source_name);
        Error::halt(format!("table {table}: the log does not give the key column {name}")).with_fix(
            format!("make the table's replica identity cover it; then {COPY_TABLE_AFRESH}"),
        )
    }

    /// Names a row in an error, by its key alone.
    pub fn describe_row(&self, row: &[Value<'_>]) -> String {
        let part = |&at: &usize| format!("{} = {}", self.columns[at].source_name, row[at]);
        let key: Vec<String> = self.key.iter().map(part).collect();
        format!("table {}, key ({})", self.source, key.join(", "))
    }

    /// The error for a value that the target cannot hold, with the setting that would carry it.
    pub fn bad_value(&self, row: &[Value<'_>], column: usize, in_key: bool, cause: &str) -> Error {
        let TargetColumn { source_name: name, kind, .. } = &self.columns[column];
        let carrier = if *kind == Type::Text { "blob" } else { "text" };
        let setting = match row[column] {
            Value::Invalid(description) if description != OVERSIZED => {
                Some(format!("types = {{ {name:?} = {carrier:?} }}"))
            }
            Value::Null if *kind != Type::Text => {
                Some(format!("types = {{ {name:?} = \"text\" }}"))
            }
            _ => (!in_key).then(|| format!("exclude = [{name:?}]")),
        };
        let otherwise =
            setting.map_or(String::new(), |setting| format!(", or set {setting} in its [[table]]"));
        // Only its key may be shown.
        let cause = match cause.split_once(IMPOSSIBLE_DATE) {
            Some((start, _)) if !in_key => &format!("{start}an impossible date"),
            _ => cause,
        };
        Error::bad_row(format!("column {name}: {cause}"))
            .at(self.describe_row(row))
            .with_fix(format!("correct or delete the row at the source{otherwise}"))
    }
}
