//! Which source tables are replicated, and under which names.

use std::borrow::Cow;
use std::collections::BTreeMap;

use wildmatch::WildMatch;

use crate::cells::CellLayout;
use crate::schema::{TableName, Type};

/// The work tables of gh-ost and pt-online-schema-change.
const WORK_TABLES: [&str; 5] = ["_*_gho", "_*_ghc", "_*_del", "_*_new", "_*_old"];

/// A table's name or `schema.name`, where `*` stands for any text and `?` for one character.
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    text: String,
    glob: WildMatch,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), glob: WildMatch::new(text) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_glob(&self) -> bool {
        self.text.contains(['*', '?'])
    }

    pub fn matches(&self, table: &TableName) -> bool {
        // Without the test for a dot, `shop*` would take in every table of the schema `shop`.
        self.glob.matches(&table.name)
            || (self.text.contains('.') && self.glob.matches(&table.to_string()))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct TableRule {
    pub from: Pattern,
    /// `*` stands for the source table's name.
    pub to: Option<String>,
    pub columns: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub rename: BTreeMap<String, String>,
    pub types: BTreeMap<String, Type>,
    /// `None` for a target with types of its own.
    pub cells: Option<CellLayout>,
}

impl TableRule {
    /// Takes the matching tables as they are.
    pub fn plain(from: &str) -> Self {
        Self {
            from: Pattern::new(from),
            to: None,
            columns: None,
            exclude: Vec::new(),
            rename: BTreeMap::new(),
            types: BTreeMap::new(),
            cells: None,
        }
    }

    pub fn target_name<'a>(&self, table: &'a TableName) -> Cow<'a, str> {
        self.to
            .as_ref()
            .map_or(table.name.as_str().into(), |to| to.replace('*', &table.name).into())
    }

    fn is_plain(&self, usual_cells: Option<&CellLayout>) -> bool {
        self.to.is_none()
            && self.cells.as_ref() == usual_cells
            && self.columns.is_none()
            && self.exclude.is_empty()
            && self.rename.is_empty()
            && self.types.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Selection {
    rules: Vec<TableRule>,
    skip: Vec<Pattern>,
    usual_cells: Option<CellLayout>,
}

impl Selection {
    /// With no rules, every table is selected.
    pub fn new(mut rules: Vec<TableRule>, skip: &[String]) -> Self {
        if rules.is_empty() {
            rules.push(TableRule::plain("*"));
        }
        let skip = skip.iter().map(String::as_str).chain(WORK_TABLES).map(Pattern::new).collect();
        Self { rules, skip, usual_cells: None }
    }

    /// Gives the layout to each rule that has none of its own.
    pub fn with_cells(mut self, usual_cells: Option<CellLayout>) -> Self {
        for rule in self.rules.iter_mut().filter(|rule| rule.cells.is_none()) {
            rule.cells.clone_from(&usual_cells);
        }
        Self { usual_cells, ..self }
    }

    pub fn rules(&self) -> &[TableRule] {
        &self.rules
    }

    /// The rules that `table` falls under, one for each of its target tables. A plain rule gives
    /// way to another for the same target, so that one table of many can get settings of its own.
    pub fn rules_for(&self, table: &TableName) -> Vec<&TableRule> {
        if self.skip.iter().any(|pattern| pattern.matches(table)) {
            return Vec::new();
        }
        let matching = self.rules.iter().filter(|rule| rule.from.matches(table));
        let (plain, mut chosen): (Vec<_>, Vec<_>) =
            matching.partition(|rule| rule.is_plain(self.usual_cells.as_ref()));
        if chosen.iter().all(|rule| rule.target_name(table) != table.name) {
            chosen.extend(plain.first());
        }
        chosen
    }

    pub fn selects(&self, table: &TableName) -> bool {
        !self.rules_for(table).is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(name: &str) -> TableName {
        TableName { schema: "shop".into(), name: name.into() }
    }

    #[test]
    fn everything_but_skipped_and_work_tables_is_selected_by_default() {
        let selection = Selection::new(Vec::new(), &["tmp_*".into()]);
        assert!(selection.selects(&table("orders")));
        for name in ["tmp_1", "_orders_gho", "__orders_new"] {
            assert!(!selection.selects(&table(name)), "{name}");
        }
    }

    #[test]
    fn a_plain_rule_gives_way_only_for_the_same_target() {
        let rules = vec![
            TableRule::plain("*"),
            TableRule::plain("ord*"),
            TableRule { exclude: vec!["card".into()], ..TableRule::plain("shop.orders") },
            TableRule { to: Some("people".into()), ..TableRule::plain("users") },
        ];
        let selection = Selection::new(rules, &[]);
        let chosen = |name| {
            selection.rules_for(&table(name)).iter().map(|r| r.from.text()).collect::<Vec<_>>()
        };
        assert_eq!(chosen("orders"), ["shop.orders"]);
        assert_eq!(chosen("order_lines"), ["*"]);
        assert_eq!(chosen("users"), ["users", "*"]);
    }

    #[test]
    fn a_glob_without_a_dot_ignores_the_schema() {
        assert!(!Pattern::new("shop*").matches(&table("orders")));
        assert!(Pattern::new("shop.*").matches(&table("orders")));
    }
}
