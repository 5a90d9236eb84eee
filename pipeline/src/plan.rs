//! Turns the source's catalogue and the user's selection into target tables. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowferry_model::error::Findings;
use rowferry_model::schema::{Column, SourceTable, TableName, TargetColumn, TargetTable, Type};
use rowferry_model::selection::{Pattern, Selection, TableRule};
use rowferry_model::{Error, cast};

#[derive(Debug, Clone)]
pub struct PlannedTable {
    pub target: Arc<TargetTable>,
    /// An index into [`Plan::sources`].
    pub source: usize,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Each holds only the columns that some target takes, so that no other is ever read.
    pub sources: Vec<Arc<SourceTable>>,
    pub tables: Vec<PlannedTable>,
}

impl Plan {
    pub(crate) fn new(
        catalog: &[SourceTable],
        selection: &Selection,
        dropped: &[TableName],
        findings: &mut Findings,
    ) -> Self {
        // A rule is no mistake for naming a table that has since been dropped.
        let is_idle = |rule: &TableRule| {
            dropped.iter().any(|name| rule.from.matches(name))
                && !catalog.iter().any(|table| rule.from.matches(&table.name))
        };
        let rules = selection.rules().iter().filter(|rule| !is_idle(rule));
        rules.for_each(|rule| check_rule(rule, catalog, selection, findings));
        let mut plan = Self::default();
        for table in catalog {
            let rules = selection.rules_for(&table.name);
            if !rules.is_empty() {
                let place = |problem: Error| problem.at(format_args!("table {}", table.name));
                findings.problems.extend(plan.add(table, &rules).into_iter().map(place));
            }
        }
        plan.check_names(findings);
        plan
    }

    /// Why the table cannot be replicated as it is, whatever the servers' settings.
    pub fn obstacles(table: &SourceTable) -> Vec<Error> {
        Self::default().add(table, &[&TableRule::plain("*")])
    }

    pub(crate) fn targets(&self) -> Vec<Arc<TargetTable>> {
        self.tables.iter().map(|table| table.target.clone()).collect()
    }

    pub(crate) fn allow_adoption(&mut self, names: &[String], findings: &mut Findings) {
        for name in names {
            let pattern = Pattern::new(name);
            let is_named = |table: &&mut PlannedTable| {
                table.target.name == *name || pattern.matches(&table.target.source)
            };
            let named = self.tables.iter_mut().filter(is_named);
            if named.map(|table| Arc::make_mut(&mut table.target).may_adopt = true).count() == 0 {
                findings
                    .problems
                    .push(Error::config(format!("--adopt names {name}, which is not replicated")));
            }
        }
    }

    /// Whether both read the same tables in the same way.
    pub(crate) fn has_same_sources(&self, other: &Plan) -> bool {
        let same = |(a, b): (&Arc<SourceTable>, &Arc<SourceTable>)| {
            (&a.name, &a.columns, &a.key) == (&b.name, &b.columns, &b.key)
        };
        self.sources.len() == other.sources.len()
            && self.sources.iter().zip(&other.sources).all(same)
    }

    /// The target tables of each source table that has any.
    pub(crate) fn by_source(&self) -> impl Iterator<Item = &[PlannedTable]> {
        self.tables.chunk_by(|a, b| a.source == b.source)
    }

    /// A table with problems gets no target, but stays among the sources for their own checks.
    fn add(&mut self, table: &SourceTable, rules: &[&TableRule]) -> Vec<Error> {
        let mut source = table.clone();
        source.columns = table.columns.iter().flat_map(|column| readings(column, rules)).collect();
        let mut problems: Vec<Error> =
            source.columns.iter().filter_map(|c| unreadable(table, c)).collect();
        if table.key.is_empty() {
            problems.push(
                Error::config("it has no primary key and no unique key on NOT NULL columns")
                    .with_fix(format!(
                        "add one with ALTER TABLE ... ADD PRIMARY KEY, or add {:?} to `skip`",
                        table.name.name
                    )),
            );
        }
        for part in &table.key {
            if !rules.iter().all(|rule| takes(rule, &part.column)) {
                let name = &part.column.name;
                problems.push(
                    Error::config(format!("its key column {name} is left out"))
                        .with_fix(format!("list {name:?} in `columns`, and not in `exclude`")),
                );
            }
        }
        if problems.is_empty() {
            let planned = |rule: &&TableRule| PlannedTable {
                target: Arc::new(target(&source, rule)),
                source: self.sources.len(),
            };
            self.tables.extend(rules.iter().map(planned));
        }
        self.sources.push(Arc::new(source));
        problems
    }

    fn check_names(&self, findings: &mut Findings) {
        let mut feeders = BTreeMap::new();
        for PlannedTable { target, .. } in &self.tables {
            if let Some(other) = feeders.insert(&target.name, &target.source) {
                let cause = format!(
                    "the target table {} would be fed twice, from {other} and from {}",
                    target.name, target.source
                );
                let fix = if other.schema == target.source.schema {
                    "merge the two [[table]] sections, or give one another `to`".to_owned()
                } else {
                    let schema = &target.source.schema;
                    format!(
                        "give each schema a [[table]] of its own, such as from = \"{schema}.*\" with to = \"{schema}_*\""
                    )
                };
                findings.problems.push(Error::config(cause).with_fix(fix));
            }
        }
    }
}

/// Column names in settings are matched as people type them, in any letter case.
fn is_named(column: &Column, name: &str) -> bool {
    column.name.to_lowercase() == name.to_lowercase()
}

fn takes(rule: &TableRule, column: &Column) -> bool {
    let lists = |names: &[String]| names.iter().any(|name| is_named(column, name));
    rule.columns.as_deref().is_none_or(lists) && !lists(&rule.exclude)
}

fn read_as<'a>(rule: &'a TableRule, column: &Column) -> Option<&'a Type> {
    let wanted = rule.types.iter().find(|(name, _)| is_named(column, name)).map(|(_, kind)| kind);
    // Asking for a flag's number must change the table's shape, as it changes its cells.
    if rule.cells.is_some() && column.is_flag() && wanted == column.kind.as_ref() {
        return Some(&Type::Int { bits: 16 });
    }
    // A target with no types has no lists either, and the server's text holds any array.
    let is_printed = rule.cells.is_some() && matches!(column.kind, Some(Type::List(_)));
    wanted
        .or(is_printed.then_some(&Type::Text))
        .filter(|&wanted| column.kind.as_ref() != Some(wanted))
}

/// The column, once for each type that a rule takes it as.
fn readings(column: &Column, rules: &[&TableRule]) -> Vec<Column> {
    let mut found = Vec::new();
    for rule in rules.iter().filter(|rule| takes(rule, column)) {
        let reading = Column { read_as: read_as(rule, column).cloned(), ..column.clone() };
        if !found.contains(&reading) {
            found.push(reading);
        }
    }
    found
}

fn unreadable(table: &SourceTable, column: &Column) -> Option<Error> {
    let Column { name, declared, .. } = column;
    let Some(kind) = &column.kind else {
        let cause = format!("column {name} is {declared}, which rowferry cannot read");
        let fix = format!("convert the column, or add {name:?} to `exclude`");
        return Some(Error::config(cause).with_fix(fix));
    };
    let in_key = table.key.iter().any(|part| part.column.name == *name);
    column.read_as.as_ref().filter(|wanted| !cast::is_allowed(kind, wanted, in_key))?;
    let role = if in_key { "key column" } else { "column" };
    Some(
        Error::config(format!(
            "{role} {name} is {declared}, which cannot take its type in `types`"
        ))
        .with_fix(format!("give it one of: {}", cast::choices(kind, in_key).join(", "))),
    )
}

fn target(source: &SourceTable, rule: &TableRule) -> TargetTable {
    let target_column = |(source_index, column): (usize, &Column)| {
        let renamed = rule.rename.iter().find(|(from, _)| is_named(column, from));
        Some(TargetColumn {
            name: renamed.map_or(&column.name, |(_, to)| to).clone(),
            kind: column.delivered()?.clone(),
            nullable: column.nullable,
            is_flag: column.is_flag() && column.read_as.is_none(),
            source_index,
            source_name: column.name.clone(),
        })
    };
    let is_taken = |(_, column): &(usize, &Column)| {
        takes(rule, column) && column.read_as.as_ref() == read_as(rule, column)
    };
    let taken = source.columns.iter().enumerate().filter(is_taken);
    let columns: Vec<TargetColumn> = taken.filter_map(target_column).collect();
    let place_of = |name: &str| columns.iter().position(|column| column.source_name == name);
    TargetTable {
        name: rule.target_name(&source.name).into_owned(),
        source: source.name.clone(),
        key: source.key.iter().filter_map(|part| place_of(&part.column.name)).collect(),
        columns,
        cells: rule.cells.clone().unwrap_or_default(),
        may_adopt: false,
    }
}

/// A misspelt name must not pass: in `exclude` it would leak the column.
fn check_rule(
    rule: &TableRule,
    catalog: &[SourceTable],
    selection: &Selection,
    findings: &mut Findings,
) {
    let from = rule.from.text();
    let matched: Vec<_> = catalog.iter().filter(|table| rule.from.matches(&table.name)).collect();
    if !matched.iter().any(|table| selection.selects(&table.name)) {
        if rule.from.is_glob() {
            findings.warnings.push(format!("no table matches {from:?} yet"));
        } else {
            findings.problems.push(no_such_table(from, !matched.is_empty(), catalog));
        }
        return;
    }
    let named = (rule.columns.iter().flatten().map(|name| ("columns", name)))
        .chain(rule.exclude.iter().map(|name| ("exclude", name)))
        .chain(rule.rename.keys().map(|name| ("rename", name)))
        .chain(rule.types.keys().map(|name| ("types", name)));
    for (setting, name) in named {
        if !matched.iter().flat_map(|table| &table.columns).any(|column| is_named(column, name)) {
            findings.problems.push(
                Error::config(format!("`{setting}` names {name:?}, which is no column of {from}"))
                    .with_fix("correct the name; if the column was renamed, use its new name"),
            );
        }
    }
}

fn no_such_table(name: &str, skipped: bool, catalog: &[SourceTable]) -> Error {
    if skipped {
        return Error::config(format!("table {name} is both selected and skipped")).with_fix(
            "remove its [[table]] or its `skip` entry; the work tables of gh-ost and \
             pt-online-schema-change are always skipped",
        );
    }
    let fix = match catalog.iter().find(|table| table.name.name.eq_ignore_ascii_case(name)) {
        Some(table) => format!("write it as {:?}", table.name.name),
        None => "correct the name, or grant SELECT on it; views are not replicated".to_owned(),
    };
    Error::config(format!("the source shows no table {name}")).with_fix(fix)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::source_table;

    fn plan(rules: Vec<TableRule>) -> (Plan, Vec<String>) {
        let mut findings = Findings::default();
        let catalog = [source_table(&["id", "Card", "total"])];
        let plan = Plan::new(&catalog, &Selection::new(rules, &[]), &[], &mut findings);
        (plan, findings.problems.into_iter().map(|problem| problem.cause).collect())
    }

    #[test]
    fn a_column_that_no_target_takes_is_not_read() {
        let (plan, problems) = plan(vec![
            TableRule {
                exclude: vec!["card".into()],
                rename: [("total".into(), "cents".into())].into(),
                ..TableRule::plain("t")
            },
            TableRule {
                to: Some("ids".into()),
                columns: Some(vec!["id".into()]),
                ..TableRule::plain("t")
            },
        ]);
        assert_eq!(problems, [""; 0]);
        let read: Vec<_> = plan.sources[0].columns.iter().map(|c| c.name.as_str()).collect();
        assert_eq!(read, ["id", "total"]);
        let layout = |table: &PlannedTable| {
            table.target.columns.iter().map(|c| (c.name.clone(), c.source_index)).collect()
        };
        let layouts: Vec<Vec<_>> = plan.tables.iter().map(layout).collect();
        assert_eq!(layouts, [vec![("id".into(), 0), ("cents".into(), 1)], vec![("id".into(), 0)]]);
    }

    #[test]
    fn misspelt_names_and_a_missing_key_column_are_all_reported() {
        let exclude = vec!["crad".into(), "id".into()];
        let (_, problems) =
            plan(vec![TableRule { exclude, ..TableRule::plain("t") }, TableRule::plain("T")]);
        assert_eq!(
            problems,
            [
                "`exclude` names \"crad\", which is no column of t",
                "the source shows no table T",
                "table db.t: its key column id is left out",
            ]
        );
    }
}
