//! Decides whether something in the log concerns us.
//!
//! A table's copy sees all that its `since` covers, so nothing before that matters to the table,
//! not even what would otherwise halt. That is how a table gets going again after a halt.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rowferry_model::error::COPY_TABLE_AFRESH;
use rowferry_model::log::Subscription;
use rowferry_model::schema::{SourceTable, TableName};
use rowferry_model::selection::Selection;
use rowferry_model::{Error, Result};

use super::event::{Event, Query, take_names};
use super::gate::Concern;
use super::progress::Here;
use super::statement::Statement;
use super::status_vars::Reach;
use super::tokens::Name;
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
}

impl Scope {
    pub(super) fn new(server: &Server, subscription: Subscription) -> Result<Self> {
        let mut scope = Self {
            flavor: server.flavor,
            database: server.database.clone(),
            ignore_case: server.names_ignore_case,
            tables: Vec::new(),
            by_name: HashMap::new(),
            selection: subscription.selection,
            planned_at: BinlogPosition::parse(&subscription.planned_at)?.place,
        };
        for entry in subscription.tables {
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
            Some(table) => {
                Err(Error::halt(format!("table {table} is selected, but we cannot see it"))
                    .with_fix(format!("grant SELECT on it, or add {name:?} to `skip`")))
            }
            None => Ok(None),
        }
    }

    /// Fails if the statement changes a table of ours or brings a new one.
    pub(super) fn allow(&self, query: &Query, here: &Here) -> Result<()> {
        let Query { statement, default_database: default, reach } = query;
        let ours =
            |(database, _): &&Name| self.is_our_database(database.as_deref().unwrap_or(default));
        match statement {
            Statement::CreatesTable(name) if ours(&name) => self.allow_arrival(&name.1, here),
            Statement::ChangesTables { verb, tables } => {
                let names = || tables.iter().filter(ours).map(|(_, name)| name.as_str());
                self.refuse_for(self.named(names()), &format!("a statement ({verb})"), here)?;
                names().try_for_each(|name| self.allow_arrival(name, here))
            }
            Statement::DropsDatabase(name) if self.is_our_database(name) => {
                self.refuse_for_all("DROP DATABASE", here)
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
                // Through a trigger, view or function, it may change tables that it does not name.
                self.refuse_for_all(
                    &format!("a statement ({verb}) logged as text, not as rows"),
                    here,
                )
            }
            _ => Ok(()),
        }
    }

    pub(super) fn refuse_for_all(&self, what: &str, here: &Here) -> Result<()> {
        if !self.has_live_table(here) {
            return Ok(());
        }
        Err(Error::halt(format!("the binlog holds {what}, which may have changed any table"))
            .with_fix("drop all this pipeline's tables in the target and start rowferry again"))
    }

    /// Halts, unless each of the tables is copied after this point.
    pub(super) fn refuse_for(
        &self,
        tables: impl IntoIterator<Item = usize>,
        what: &str,
        here: &Here,
    ) -> Result<()> {
        let affected = tables.into_iter().filter(|&index| self.is_live(index, here));
        let names: BTreeSet<_> = affected.map(|index| self.table(index).name.to_string()).collect();
        if names.is_empty() {
            return Ok(());
        }
        let names = Vec::from_iter(names).join(" and table ");
        Err(Error::halt(format!(
            "table {names}: the binlog holds {what}, which rowferry cannot follow yet"
        ))
        .with_fix(COPY_TABLE_AFRESH))
    }

    fn allow_arrival(&self, name: &str, here: &Here) -> Result<()> {
        match self.unplanned(name, here).filter(|_| self.index_of(name).is_none()) {
            Some(table) => Err(Error::new_table(&table)),
            None => Ok(()),
        }
    }

    fn unplanned(&self, name: &str, here: &Here) -> Option<TableName> {
        let table = self.named_here(name);
        (!here.is_before(&self.planned_at) && self.selection.selects(&table)).then_some(table)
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

    fn is_live(&self, index: usize, here: &Here) -> bool {
        !here.is_before(&self.tables[index].1)
    }

    fn fold(&self, name: &str) -> String {
        if self.ignore_case { name.to_lowercase() } else { name.to_owned() }
    }
}
