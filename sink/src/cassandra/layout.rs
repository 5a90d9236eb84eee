//! Maps a target table to CQL columns: those of a new table, or of one that exists if every
//! source value fits it. No mapping rounds, cuts or merges values. No I/O.

use std::collections::BTreeSet;

use rowferry_model::schema::{TargetTable, Type};
use rowferry_model::{Error, ErrorKind};

use super::catalog::{ExistingTable, Role};
use super::cql::{is_valid_name, owner_in, quote, quote_table};

const MAX_TABLE_CHARS: usize = 222;

/// A retried write can land this late, and must still meet the tombstone of a later delete.
const LEAST_GC_GRACE_SECONDS: i32 = 3600;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CqlType {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    VarInt,
    Decimal,
    Float,
    Double,
    Text,
    Blob,
    Date,
    Timestamp,
    Time,
    Duration,
    Uuid,
}

impl CqlType {
    /// The types that hold every value of `kind`, or each element of a list. The default is first.
    fn holding(kind: &Type, in_key: bool) -> &'static [CqlType] {
        use CqlType::*;
        let with_sign = |bits: u8| {
            let too_narrow = [8, 16, 32, 64].iter().filter(|&&width| width < bits).count();
            &[TinyInt, SmallInt, Int, BigInt, VarInt, Decimal][too_narrow..]
        };
        match *kind {
            Type::Bool => &[Boolean],
            Type::Int { bits } => with_sign(bits),
            Type::UInt { bits } => with_sign(bits + 1),
            Type::Float => &[Float, Double],
            Type::Double => &[Double],
            Type::Decimal => &[Decimal],
            Type::Text => &[Text],
            Type::Bytes => &[Blob],
            Type::Date => &[Date, Timestamp],
            Type::Timestamp { .. } => &[Timestamp],
            Type::Duration if in_key => &[BigInt],
            Type::Duration => &[Duration, BigInt],
            Type::Time => &[Time],
            Type::Uuid => &[Uuid],
            Type::List(ref element) => Self::holding(element, in_key),
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct CqlColumn {
    pub(super) name: String,
    pub(super) cql_type: CqlType,
    /// It is a frozen list of `cql_type`. A retried write to a plain one would double its elements.
    pub(super) is_list: bool,
    /// The target table's column that it is filled from.
    pub(super) from: usize,
    /// It holds the microseconds that a `timestamp` leaves over.
    pub(super) is_micros: bool,
    /// The table is ours and lacks it, so we add it.
    pub(super) is_missing: bool,
    role: Role,
}

impl CqlColumn {
    pub(super) fn type_name(&self) -> String {
        self.name_of(self.cql_type)
    }

    fn name_of(&self, cql_type: CqlType) -> String {
        let name = format!("{cql_type:?}").to_lowercase();
        if self.is_list { format!("frozen<list<{name}>>") } else { name }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Layout {
    /// The partition key, then the clustering key, then the rest.
    pub(super) columns: Vec<CqlColumn>,
    pub(super) partition_columns: usize,
    key_columns: usize,
    /// Regular ones that the table has, and that we do not fill.
    pub(super) other_columns: Vec<String>,
}

impl Layout {
    pub(super) fn new(
        keyspace: &str,
        table: &TargetTable,
        existing: Option<&ExistingTable>,
    ) -> Result<Self, Vec<Error>> {
        let mut columns = default_columns(table);
        let mut problems = name_problems(table, &columns);
        if let Some(existing) = existing {
            let name = quote_table(keyspace, &table.name);
            let misfits = columns.iter_mut().filter_map(|c| fit(c, table, existing, &name).err());
            let misfits = [misfits.collect(), unfilled_key(&columns, existing)].concat();
            // A table that fitted once no longer does because its source changed.
            let kind = if is_owned(existing) { ErrorKind::Halt } else { ErrorKind::Config };
            problems.extend(misfits.into_iter().map(|misfit| Error { kind, ..misfit }));
            problems.extend(option_problems(existing, &name));
        }
        if !problems.is_empty() {
            let place = |problem: Error| problem.at(format_args!("target table {}", table.name));
            return Err(problems.into_iter().map(place).collect());
        }
        columns.sort_by_key(|column| column.role);
        let partition_columns = columns.partition_point(|c| matches!(c.role, Role::Partition(_)));
        let key_columns = columns.partition_point(|column| column.role < Role::Regular);
        let is_other = |(name, (role, _)): &(&String, &(Role, _))| {
            *role == Role::Regular && columns.iter().all(|column| column.name != **name)
        };
        let found = existing.into_iter().flat_map(|existing| &existing.columns);
        let other_columns = found.filter(is_other).map(|(name, _)| name.clone()).collect();
        Ok(Self { columns, partition_columns, key_columns, other_columns })
    }

    pub(super) fn key(&self) -> &[CqlColumn] {
        &self.columns[..self.key_columns]
    }
}

fn is_owned(existing: &ExistingTable) -> bool {
    owner_in(&existing.options.comment).is_some()
}

fn micros_or(kind: &Type, is_micros: bool) -> &Type {
    if is_micros { &Type::Int { bits: 16 } } else { kind }
}

/// The key's first column partitions, and the rest cluster.
fn default_columns(table: &TargetTable) -> Vec<CqlColumn> {
    let mut columns = Vec::new();
    for (from, column) in table.columns.iter().enumerate() {
        let (element, is_list) = match &column.kind {
            Type::List(element) => (&**element, true),
            kind => (kind, false),
        };
        let has_micros = matches!(element, Type::Timestamp { fraction_digits: 4.. });
        let place_in_key = table.key.iter().position(|&key| key == from);
        for is_micros in [false].into_iter().chain(has_micros.then_some(true)) {
            let role = match place_in_key.map(|place| 2 * place as i32 + i32::from(is_micros)) {
                Some(0) => Role::Partition(0),
                Some(order) => Role::Clustering(order),
                None => Role::Regular,
            };
            columns.push(CqlColumn {
                name: format!("{}{}", column.name, if is_micros { "_us" } else { "" }),
                cql_type: CqlType::holding(micros_or(element, is_micros), place_in_key.is_some())
                    [0],
                is_list,
                from,
                is_micros,
                is_missing: false,
                role,
            });
        }
    }
    columns
}

fn name_problems(table: &TargetTable, columns: &[CqlColumn]) -> Vec<Error> {
    let mut problems = Vec::new();
    if !is_valid_name(&table.name, MAX_TABLE_CHARS) {
        problems.push(Error::config("Cassandra cannot hold that name").with_fix(format!(
            "give {} a [[table]] whose `to` has only letters, digits and `_`",
            table.source.name
        )));
    }
    let mut seen = BTreeSet::new();
    for column in columns.iter().filter(|c| c.name.is_empty() || !seen.insert(&c.name)) {
        let cause = format!("the column name {:?} is empty or would be used twice", column.name);
        problems.push(Error::config(cause).with_fix("give a column another name with `rename`"));
    }
    problems
}

/// Takes over the existing column's type and role, if it can hold every value.
fn fit(
    column: &mut CqlColumn,
    table: &TargetTable,
    existing: &ExistingTable,
    quoted_table: &str,
) -> Result<(), Error> {
    const REMAKE: &str = "or drop the table, and rowferry creates one that fits";
    let (name, source) = (&column.name, &table.columns[column.from]);
    let must_be_key = column.role < Role::Regular;
    let Some((role, found)) = existing.columns.get(name) else {
        if is_owned(existing) && !must_be_key {
            column.is_missing = true;
            return Ok(());
        }
        let fix = match existing.columns.keys().find(|other| other.eq_ignore_ascii_case(name)) {
            Some(other) => format!("set rename = {{ {:?} = {other:?} }}", source.source_name),
            None if must_be_key => "make it a part of the primary key".to_owned(),
            None => {
                format!("ALTER TABLE {quoted_table} ADD {} {}", quote(name), column.type_name())
            }
        };
        return Err(
            Error::config(format!("it has no column {name}")).with_fix(format!("{fix}; {REMAKE}"))
        );
    };
    let in_key = *role < Role::Regular;
    let holding = CqlType::holding(micros_or(&source.kind, column.is_micros), in_key);
    let Some(&cql_type) = holding.iter().find(|&&cql_type| column.name_of(cql_type) == *found)
    else {
        let cause = format!("its column {name} is {found}, which cannot hold every source value");
        return Err(Error::config(cause).with_fix(format!(
            "make it {}, or name its type in `types`; {REMAKE}",
            column.name_of(holding[0])
        )));
    };
    let fault = match role {
        Role::Static => "is static, so rows would share it",
        Role::Regular if must_be_key => "is not in its primary key, so source rows could merge",
        _ if in_key && source.nullable => "is in its primary key, but may be NULL at the source",
        _ => {
            (column.cql_type, column.role) = (cql_type, *role);
            return Ok(());
        }
    };
    Err(Error::config(format!("its column {name} {fault}"))
        .with_fix(format!("change that; {REMAKE}")))
}

fn unfilled_key(columns: &[CqlColumn], existing: &ExistingTable) -> Vec<Error> {
    let is_filled =
        |name: &String| columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    let unfilled = existing
        .columns
        .iter()
        .filter(|(name, (role, _))| *role < Role::Regular && !is_filled(name));
    let problem = |(name, _)| {
        Error::config(format!("no source column fills its key column {name}"))
            .with_fix("map one to it with `rename`, or drop the table")
    };
    unfilled.map(problem).collect()
}

fn option_problems(existing: &ExistingTable, quoted_table: &str) -> Vec<Error> {
    let options = &existing.options;
    let problem = |cause: &str, option: &str| {
        Error::config(cause).with_fix(format!("ALTER TABLE {quoted_table} WITH {option};"))
    };
    let expiring = (options.default_time_to_live > 0)
        .then(|| problem("its rows expire, while the source's do not", "default_time_to_live = 0"));
    let forgetful = (options.gc_grace_seconds < LEAST_GC_GRACE_SECONDS).then(|| {
        let cause = "it forgets deletes within an hour, so a late write could bring a row back";
        problem(cause, "gc_grace_seconds = 864000")
    });
    expiring.into_iter().chain(forgetful).collect()
}
