//! Decides whether something in the log concerns us.
//!
//! A table's copy sees all that its `since` covers, so nothing before that matters to the table,
//! not even what would otherwise cast doubt on it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rowferry_model::log::{Extent, Subscription};
use rowferry_model::schema::{SourceTable, TableName};
use rowferry_model::selection::Selection;
use rowferry_model::{Error, ErrorKind, Result};

use super::alteration::Alteration;
use super::cascades::{self, Parent};
use super::event::{Event, Query, take_names};
use super::foreign_keys::ForeignKey;
use super::gate::Concern;
use super::progress::Here;
use super::statement::Statement;
use super::status_vars::Reach;
use super::tokens::Name;
use crate::batch::Batcher;
use crate::mysql::imprint::Record;
use crate::mysql::position::{BinlogPosition, Place};
use crate::mysql::server::{Flavor, Server};
use crate::wire::Input;

pub(super) struct Scope {
    flavor: Flavor,
    database: String,
    ignore_case: bool,
    tables: Vec<(Arc<SourceTable>, Place)>,
    by_name: HashMap<String, usize>,
    selection: Arc<Selection>,
    planned_at: Place,
    /// Tables of which no more is delivered, since they will be copied afresh.
    redefined: BTreeSet<usize>,
    /// By table: new columns, in lower case, whose ADD we have yet to meet.
    awaited: BTreeSet<(usize, String)>,
    dropped: Vec<TableName>,
    /// Tables, of any database, whose changes cascade to ours.
    parents: Vec<Parent>,
    parent_by_name: HashMap<(String, String), usize>,
}

impl Scope {
    pub(super) fn new(
        server: &Server,
        subscription: Subscription,
        foreign_keys: &[ForeignKey],
    ) -> Result<Self> {
        let mut scope = Self {
            flavor: server.flavor,
            database: server.database.clone(),
            ignore_case: server.names_ignore_case,
            tables: Vec::new(),
            by_name: HashMap::new(),
            selection: subscription.selection,
            planned_at: BinlogPosition::parse(&subscription.planned_at)?.place,
            redefined: BTreeSet::new(),
            awaited: BTreeSet::new(),
            dropped: subscription.dropped,
            parents: Vec::new(),
            parent_by_name: HashMap::new(),
        };
        let tables = Vec::from_iter(subscription.tables.iter().map(|entry| entry.table.clone()));
        for (name, parent) in cascades::parents(foreign_keys, &tables) {
            scope
                .parent_by_name
                .insert((scope.fold(&name.schema), scope.fold(&name.name)), scope.parents.len());
            scope.parents.push(parent);
        }
        for entry in subscription.tables {
            let awaited =
                Record::of(entry.imprint.as_ref()).map(|record| record.awaited).unwrap_or_default();
            let planned =
                entry.table.columns.iter().filter(|column| awaited.contains(&column.name));
            scope
                .awaited
                .extend(planned.map(|column| (scope.tables.len(), column.name.to_lowercase())));
            scope.by_name.insert(scope.fold(&entry.table.name.name), scope.tables.len());
            scope.tables.push((entry.table, BinlogPosition::parse(&entry.since)?.place));
        }
        Ok(scope)
    }

    pub(super) fn table(&self, index: usize) -> &SourceTable {
        &self.tables[index].0
    }

    /// How far a change could matter to us, at any place in the log.
    pub(super) fn concern(&self, change: &Event) -> Concern {
        match change {
            Event::TableMap(_, body) => match take_names(&mut Input(body)) {
                Ok([database, table]) if self.parent_named(&database, &table).is_some() => {
                    Concern::Tables
                }
                Ok([database, _]) if !self.is_our_database(&database) => Concern::None,
                Ok([_, table])
                    if self.index_of(&table).is_none()
                        && !self.selection.selects(&self.named_here(&table)) =>
                {
                    Concern::Database
                }
                _ => Concern::Tables,
            },
            Event::Query(query) if query.statement != Statement::Harmless => Concern::Tables,
            _ => Concern::None,
        }
    }

    pub(super) fn has_live_table(&self, here: &Here) -> bool {
        (0..self.tables.len()).any(|index| self.is_live(index, here))
    }

    fn is_our_database(&self, name: &str) -> bool {
        name == self.database || (self.ignore_case && self.fold(name) == self.fold(&self.database))
    }

    /// The subscribed table that row events for `name` are to be delivered for.
    pub(super) fn rows_wanted(
        &self,
        database: &str,
        name: &str,
        here: &Here,
    ) -> Result<Option<usize>> {
        if !self.is_our_database(database) {
            return Ok(None);
        }
        if let Some(index) = self.index_of(name) {
            return Ok(Some(index).filter(|&index| self.is_live(index, here)));
        }
        match self.unplanned(name, here) {
            // It was dropped as the plan was being made.
            Some(table) if self.dropped.contains(&table) => Err(Error::new_table(&table)),
            Some(table) => {
                Err(Error::halt(format!("table {table} is selected, but we cannot see it"))
                    .with_fix(format!("grant SELECT on it, or add {name:?} to `skip`")))
            }
            None => Ok(None),
        }
    }

    /// Casts doubt on the tables that the statement may have changed. Fails if the plan is out of date.
    pub(super) fn judge(&mut self, query: &Query, here: &Here, out: &mut Batcher) -> Result<()> {
        let Query { statement, default_database: default, reach } = query;
        let is_ours =
            |(database, _): &Name| self.is_our_database(database.as_deref().unwrap_or(default));
        let parent = |(database, name): &Name| {
            self.parent_named(database.as_deref().unwrap_or(default), name)
        };
        match statement {
            Statement::CreatesTable(name) if parent(name).is_some() => {
                self.require_fresh_plan(&name.1, here)
            }
            Statement::CreatesTable(name) if is_ours(name) => self.allow_arrival(&name.1, here),
            Statement::AltersTable(name, alteration) => {
                let (own, parent) =
                    (self.index_of(&name.1).filter(|_| is_ours(name)), parent(name));
                if own.or(parent).is_some() {
                    self.require_fresh_plan(&name.1, here)?;
                }
                self.awaited.retain(|(table, name)| {
                    Some(*table) != own || !alteration.added.contains(name)
                });
                if alteration.drops_constraint {
                    let below =
                        parent.into_iter().flat_map(|parent| self.parents[parent].descendants());
                    self.doubt_rows(
                        below.chain(own),
                        "a foreign key was dropped, and may have cascaded before",
                        here,
                        out,
                    );
                }
                let changed = own.filter(|&own| changes_values(alteration, self.table(own)));
                self.redefine(changed, "the binlog holds a statement (ALTER)", here, out);
                Ok(())
            }
            Statement::ChangesTables { verb, tables } => {
                let names = Vec::from_iter(
                    tables.iter().filter(|name| is_ours(name)).map(|(_, name)| name.as_str()),
                );
                names.iter().try_for_each(|name| self.allow_arrival(name, here))?;
                let reason = format!("the binlog holds a statement ({verb})");
                for (name, parent) in tables.iter().filter_map(|name| Some((name, parent(name)?))) {
                    self.require_fresh_plan(&name.1, here)?;
                    let reason = format!("{reason} on its parent {}", name.1);
                    self.doubt_rows(self.parents[parent].descendants(), &reason, here, out);
                }
                self.redefine(self.named(names.into_iter()), &reason, here, out);
                Ok(())
            }
            Statement::DropsDatabase(name) if self.is_our_database(name) => {
                self.redefine(0..self.tables.len(), "the binlog holds DROP DATABASE", here, out);
                Ok(())
            }
            Statement::Other { verb, target, names } => {
                let is_ours = |name: &String| self.is_our_database(name);
                let reaches_us = match reach {
                    Reach::Databases(databases) => databases.iter().any(is_ours),
                    Reach::Anywhere => true,
                    Reach::Unrecorded => {
                        // MariaDB never says where triggers led, so only a service's own bookkeeping is trusted.
                        let is_bookkeeping = target.as_ref().is_some_and(|(database, table)| {
                            database.as_ref().unwrap_or(default) == "mysql"
                                || table.contains("heartbeat")
                        });
                        self.is_our_database(default)
                            || names.iter().any(is_ours)
                            || (self.flavor == Flavor::Mariadb && !is_bookkeeping)
                    }
                };
                if !reaches_us {
                    return Ok(());
                }
                let reason =
                    format!("the binlog holds a statement ({verb}) logged as text, not as rows");
                if ["ALTER", "CREATE", "DROP", "RENAME"].contains(&verb.as_str()) {
                    self.require_fresh_plan(verb, here)?;
                    self.redefine(self.named(names.iter().map(String::as_str)), &reason, here, out);
                }
                // Through a trigger, view or function, it may change tables that it does not name.
                self.doubt_all(&reason, here, out);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn doubt_all(&self, reason: &str, here: &Here, out: &mut Batcher) {
        self.doubt_rows(0..self.tables.len(), reason, here, out);
    }

    pub(super) fn doubt_rows(
        &self,
        tables: impl IntoIterator<Item = usize>,
        reason: &str,
        here: &Here,
        out: &mut Batcher,
    ) {
        for index in tables.into_iter().filter(|&index| self.is_live(index, here)) {
            out.doubt(index, reason, Extent::AnyRow);
        }
    }

    pub(super) fn redefine(
        &mut self,
        tables: impl IntoIterator<Item = usize>,
        reason: &str,
        here: &Here,
        out: &mut Batcher,
    ) {
        for index in tables {
            if self.is_live(index, here) {
                out.doubt(index, reason, Extent::Definition);
                self.redefined.insert(index);
            }
        }
    }

    /// A column whose ADD is not in the log by the time of the plan came by a grant, or unlogged.
    pub(super) fn doubt_awaited(&mut self, reached: &Place, out: &mut Batcher) {
        if !self.awaited.is_empty() && reached.covers(&self.planned_at) {
            for (table, name) in std::mem::take(&mut self.awaited) {
                out.doubt(table, &format!("column {name} appeared"), Extent::Definition);
            }
        }
    }

    pub(super) fn is_before_plan(&self, here: &Here) -> bool {
        here.is_before(&self.planned_at)
    }

    pub(super) fn parent_named(&self, database: &str, name: &str) -> Option<usize> {
        (!self.parents.is_empty())
            .then(|| self.parent_by_name.get(&(self.fold(database), self.fold(name))).copied())?
    }

    pub(super) fn parent(&self, index: usize) -> &Parent {
        &self.parents[index]
    }

    /// The next session has the columns and foreign keys that the statement left, and judges it then.
    pub(super) fn require_fresh_plan(&self, name: &str, here: &Here) -> Result<()> {
        match self.is_before_plan(here) {
            true => Ok(()),
            false => {
                Err(Error::new(ErrorKind::Replan, format!("the definition of {name} changed")))
            }
        }
    }

    fn allow_arrival(&self, name: &str, here: &Here) -> Result<()> {
        match self.unplanned(name, here).filter(|_| self.index_of(name).is_none()) {
            Some(table) => Err(Error::new_table(&table)),
            None => Ok(()),
        }
    }

    fn unplanned(&self, name: &str, here: &Here) -> Option<TableName> {
        let table = self.named_here(name);
        (!self.is_before_plan(here) && self.selection.selects(&table)).then_some(table)
    }

    /// A statement is logged in its client's character set. A name that is not ASCII may not have
    /// survived being read as UTF-8, so then it stands for every such name.
    fn named<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<usize> {
        let mut found = Vec::new();
        for name in names {
            found.extend(self.index_of(name));
            if name.contains(char::REPLACEMENT_CHARACTER) {
                found.extend(
                    (0..self.tables.len()).filter(|&at| !self.table(at).name.name.is_ascii()),
                );
            }
        }
        found
    }

    fn named_here(&self, name: &str) -> TableName {
        TableName { schema: self.database.clone(), name: self.fold(name) }
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.by_name.get(&self.fold(name)).copied()
    }

    pub(super) fn is_live(&self, index: usize, here: &Here) -> bool {
        !here.is_before(&self.tables[index].1) && !self.redefined.contains(&index)
    }

    fn fold(&self, name: &str) -> String {
        if self.ignore_case { name.to_lowercase() } else { name.to_owned() }
    }
}

fn changes_values(alteration: &Alteration, table: &SourceTable) -> bool {
    let columns =
        BTreeSet::from_iter(table.columns.iter().map(|column| column.name.to_lowercase()));
    let key = BTreeSet::from_iter(table.key.iter().map(|part| part.column.name.to_lowercase()));
    let is_our_key = |names: &Vec<String>| {
        names.iter().filter(|name| columns.contains(*name)).cloned().collect::<BTreeSet<_>>() == key
    };
    alteration.columns.iter().any(|name| columns.contains(name))
        || alteration.unique_keys.iter().any(is_our_key)
}
