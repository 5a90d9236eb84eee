//! The foreign keys through which InnoDB can change our tables' rows without logging them.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowferry_model::Result;
use rowferry_model::schema::{SourceTable, TableName};

use super::tokens::{Tokens, tokenize};
use crate::mysql::errors::is_missing_table;
use crate::mysql::server::{Flavor, Server, quote_table};

const CASCADING_TABLES: &str = "SELECT constraint_schema, table_name FROM information_schema.referential_constraints \
    WHERE update_rule IN ('CASCADE', 'SET NULL') OR delete_rule IN ('CASCADE', 'SET NULL')";

#[derive(Debug, PartialEq)]
pub(in crate::mysql) struct ForeignKey {
    pub(super) name: String,
    pub(super) child: TableName,
    pub(in crate::mysql) parent: TableName,
    /// Each of the child's columns with the parent's, in lower case.
    pub(super) columns: Vec<(String, String)>,
    pub(super) acts_on_delete: bool,
    pub(super) acts_on_update: bool,
}

/// Those of `tables`, of their parents, and so on up.
pub(in crate::mysql) async fn unlogged_cascades(
    server: &Server,
    tables: &[Arc<SourceTable>],
) -> Result<Vec<ForeignKey>> {
    // From MySQL 9.6 on, the server can run cascades itself, and then logs them.
    let sql = "SHOW GLOBAL VARIABLES WHERE variable_name = 'innodb_native_foreign_keys' AND value = 'OFF'";
    if !server.query::<(String, String)>(sql, ()).await?.is_empty() {
        return Ok(Vec::new());
    }
    // MariaDB's catalogue hides constraints from an account that may only read.
    let listed: Option<BTreeSet<(String, String)>> = match server.flavor {
        Flavor::Mysql => Some(server.query(CASCADING_TABLES, ()).await?.into_iter().collect()),
        Flavor::Mariadb => None,
    };
    let mut unread = Vec::from_iter(tables.iter().map(|table| table.name.clone()));
    // Nor does MySQL's show those of a parent that we have no grant on, so each parent is asked.
    unread.retain(|table| {
        listed
            .as_ref()
            .is_none_or(|listed| listed.contains(&(table.schema.clone(), table.name.clone())))
    });
    let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
    while let Some(table) = unread.pop() {
        if !seen.insert(table.clone()) {
            continue;
        }
        let sql = format!("SHOW CREATE TABLE {}", quote_table(&table));
        let shown = match server.query::<(String, String)>(&sql, ()).await {
            // With the checks off, a parent can be dropped or never made.
            Err(error) if is_missing_table(&error) => continue,
            Err(error) => {
                let fix = format!("GRANT SELECT ON {} TO {};", quote_table(&table), server.account);
                return Err(error.with_fix(fix));
            }
            Ok(shown) => shown,
        };
        for key in shown
            .iter()
            .flat_map(|(_, definition)| definition.lines())
            .filter_map(|line| parse(&table, line))
        {
            unread.push(key.parent.clone());
            found.push(key);
        }
    }
    Ok(found)
}

/// Takes a line of SHOW CREATE TABLE.
fn parse(child: &TableName, line: &str) -> Option<ForeignKey> {
    let tokens = tokenize(line);
    let mut rest = Tokens(&tokens);
    rest.skip(&["CONSTRAINT"]).then_some(())?;
    let name = rest.name()?.1;
    rest.skip(&["FOREIGN", "KEY"]).then_some(())?;
    let own_columns = rest.bracketed_names()?;
    rest.skip(&["REFERENCES"]);
    let (schema, parent) = rest.name()?;
    let columns = own_columns.into_iter().zip(rest.bracketed_names()?).collect();
    let rules =
        Vec::from_iter(std::iter::from_fn(|| (!rest.0.is_empty()).then(|| rest.any_word())));
    let acts_on = |event: &str| {
        rules.windows(2).any(|pair| pair[0] == event && ["CASCADE", "SET"].contains(&&*pair[1]))
    };
    let (acts_on_delete, acts_on_update) = (acts_on("DELETE"), acts_on("UPDATE"));
    let parent = TableName { schema: schema.unwrap_or_else(|| child.schema.clone()), name: parent };
    (acts_on_delete || acts_on_update).then(|| ForeignKey {
        name,
        child: child.clone(),
        parent,
        columns,
        acts_on_delete,
        acts_on_update,
    })
}
