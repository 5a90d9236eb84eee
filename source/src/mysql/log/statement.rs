//! Sorts the statements that the binlog holds as text. It needs only their first words and the
//! names in them, so there is no grammar to fall behind. What is not known to be harmless is not.

use super::alteration::Alteration;
use super::tokens::{Name, Tokens, tokenize};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Statement {
    Begin,
    Commit,
    /// Ends a transaction whose rows are in the log but were undone.
    Rollback,
    /// Names are in lower case.
    Savepoint(String),
    RollbackToSavepoint(String),
    XaStart,
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
    Harmless,
    CreatesTable(Name),
    /// Changes the definition or the rows of these tables, with no row events.
    ChangesTables {
        verb: String,
        tables: Vec<Name>,
    },
    AltersTable(Name, Alteration),
    DropsDatabase(String),
    /// May change rows anywhere that its `names` lead.
    Other {
        verb: String,
        /// The first table that it writes, if it is a plain INSERT, REPLACE, UPDATE or DELETE.
        target: Option<Name>,
        names: Vec<String>,
    },
}

impl Statement {
    /// Whether it only shapes a transaction.
    pub(super) fn is_control(&self) -> bool {
        use Statement::*;
        !matches!(
            self,
            Harmless
                | CreatesTable(_)
                | AltersTable(..)
                | ChangesTables { .. }
                | DropsDatabase(_)
                | Other { .. }
        )
    }
}

pub(super) fn classify(sql: &str) -> Statement {
    // The server writes these itself, always in this form.
    match sql {
        "BEGIN" => return Statement::Begin,
        "COMMIT" => return Statement::Commit,
        "ROLLBACK" => return Statement::Rollback,
        _ => {}
    }
    match sql.strip_prefix("XA ").and_then(|rest| rest.split_once(' ')) {
        Some(("START", _)) => return Statement::XaStart,
        Some(("COMMIT", xid)) => return Statement::XaCommit(xid.to_owned()),
        Some(("ROLLBACK", xid)) => return Statement::XaRollback(xid.to_owned()),
        Some(("END", xid)) => return Statement::XaEnd(xid.to_owned()),
        _ => {}
    }
    // Where a string ends depends on the SQL mode if it holds a backslash.
    let (tokens, is_plain) = (tokenize(sql), !sql.contains(['\\', char::REPLACEMENT_CHARACTER]));
    let mut rest = Tokens(&tokens);
    let mut verb = rest.any_word();
    // MariaDB's way to give one statement its own settings.
    while verb == "SET" && rest.skip(&["STATEMENT"]) {
        while !rest.0.is_empty() && rest.any_word() != "FOR" {}
        verb = rest.any_word();
    }
    known(&verb, rest, is_plain).unwrap_or_else(|| {
        let names = tokens.iter().filter_map(|token| token.text().map(str::to_owned));
        rest.skip(&["LOW_PRIORITY", "IGNORE", "INTO", "FROM"]);
        let target = rest
            .name()
            .filter(|_| ["INSERT", "REPLACE", "UPDATE", "DELETE"].contains(&verb.as_str()));
        Statement::Other { verb, target, names: names.collect() }
    })
}

fn known(verb: &str, mut rest: Tokens<'_>, is_plain: bool) -> Option<Statement> {
    let changes = |tables| Some(Statement::ChangesTables { verb: verb.to_owned(), tables });
    match verb {
        "ROLLBACK" => {
            rest.skip(&["TO"]);
            Some(Statement::RollbackToSavepoint(rest.name()?.1.to_lowercase()))
        }
        "SAVEPOINT" => Some(Statement::Savepoint(rest.name()?.1.to_lowercase())),
        "RELEASE" | "GRANT" | "REVOKE" | "FLUSH" | "OPTIMIZE" | "SET" => Some(Statement::Harmless),
        // Before any other word, MariaDB runs the statement that follows.
        "ANALYZE" => rest.skip(&["TABLE", "TABLES"]).then_some(Statement::Harmless),
        "TRUNCATE" | "REPAIR" => {
            rest.skip(&["TABLE"]);
            changes(rest.names()?)
        }
        "CREATE" | "ALTER" | "DROP" | "RENAME" => {
            let drops_duplicates =
                rest.0.iter().take(2).any(|token| {
                    token.text().is_some_and(|word| word.eq_ignore_ascii_case("IGNORE"))
                });
            match (replacing(verb, &mut rest), rest.any_word().as_str()) {
                ("CREATE", "TABLE") => {
                    rest.skip(&["IF", "NOT", "EXISTS"]);
                    Some(Statement::CreatesTable(rest.name()?))
                }
                ("ALTER", "TABLE") => {
                    let tables = altered_tables(rest)?;
                    rest.skip(&["IF", "EXISTS"]);
                    let table = rest.name()?;
                    match Alteration::of(rest.0).filter(|_| is_plain && !drops_duplicates) {
                        Some(alteration) => Some(Statement::AltersTable(table, alteration)),
                        None => changes(tables),
                    }
                }
                ("CREATE" | "REPLACE", "UNIQUE") => {
                    while !rest.0.is_empty() && rest.any_word() != "ON" {}
                    Some(Statement::AltersTable(rest.name()?, Alteration::unique_index(rest.0)))
                }
                ("REPLACE", "TABLE" | "SEQUENCE") | ("DROP" | "RENAME", "TABLE" | "TABLES") => {
                    rest.skip(&["IF", "EXISTS"]);
                    changes(rest.names()?)
                }
                ("DROP", "INDEX") => {
                    rest.skip(&["IF", "EXISTS"]);
                    rest.name()?;
                    rest.skip(&["ON"]);
                    Some(Statement::AltersTable(rest.name()?, Alteration::default()))
                }
                ("DROP" | "REPLACE", "DATABASE" | "SCHEMA") => {
                    rest.skip(&["IF", "EXISTS"]);
                    Some(Statement::DropsDatabase(rest.name()?.1))
                }
                (_, object) => {
                    OBJECTS_WITHOUT_ROWS.contains(&object).then_some(Statement::Harmless)
                }
            }
        }
        _ => None,
    }
}

/// Passes over the words before the kind of object.  CREATE OR REPLACE counts as a verb of its own.
fn replacing<'a>(verb: &'a str, rest: &mut Tokens<'_>) -> &'a str {
    let replaces = rest.skip(&["OR", "REPLACE"]);
    rest.skip(&["ONLINE", "IGNORE"]);
    if replaces { "REPLACE" } else { verb }
}

/// The word after CREATE, ALTER, DROP or RENAME, when no replicated table's rows can change.
#[rustfmt::skip]
const OBJECTS_WITHOUT_ROWS: [&str; 27] = [
    "ALGORITHM", "DATABASE", "DEFINER", "EVENT", "FULLTEXT", "FUNCTION", "INDEX", "INSTANCE",
    "LIBRARY", "LOGFILE", "PACKAGE", "PROCEDURE", "RESOURCE", "ROLE", "SCHEMA", "SERVER", "SPATIAL",
    "SQL", "TABLESPACE", "TEMPORARY", "TRIGGER", "UNDO", "USER", "VIEW", "AGGREGATE",
    "SEQUENCE", "VECTOR",
];

/// The table itself, its new name, and the table that it exchanges a partition with.
fn altered_tables(mut rest: Tokens<'_>) -> Option<Vec<Name>> {
    rest.skip(&["IF", "EXISTS"]);
    let mut tables = vec![rest.name()?];
    while !rest.0.is_empty() {
        let names_a_table = match rest.any_word().as_str() {
            "TABLE" => true,
            "RENAME" => !rest.skip(&["COLUMN", "INDEX", "KEY"]),
            _ => false,
        };
        if names_a_table {
            rest.skip(&["TO", "AS"]);
            tables.extend(rest.name());
        }
    }
    Some(tables)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(sql: &str) -> Vec<String> {
        let Statement::ChangesTables { tables, .. } = classify(sql) else { panic!("{sql}") };
        let show =
            |(database, table): Name| database.map_or(table.clone(), |d| format!("{d}/{table}"));
        tables.into_iter().map(show).collect()
    }

    #[test]
    fn finds_the_tables_that_ddl_changes() {
        for (sql, tables) in [
            ("/* note */ truncate t", &["t"][..]),
            ("-- a\n# b\nTRUNCATE TABLE `a``b` . \"c d\"", &["a`b/c d"]),
            ("TRUNCATE tables", &["tables"]),
            ("/*!40000 ALTER TABLE `t` MODIFY a INT */", &["t"]),
            ("DROP TABLE IF EXISTS `a`,`d`.`b` /* generated by server */", &["a", "d/b"]),
            ("RENAME TABLE t TO _t_del, _t_gho TO t", &["t", "_t_del", "_t_gho", "t"]),
            ("ALTER TABLE p EXCHANGE PARTITION p0 WITH TABLE d.t", &["p", "d/t"]),
            (
                "ALTER TABLE a COMMENT 'it\\'s table x', RENAME COLUMN b TO c, RENAME AS t",
                &["a", "t"],
            ),
            ("TRUNCATE café", &["café"]),
            ("CREATE OR REPLACE TABLE t (id INT)", &["t"]),
            ("CREATE OR REPLACE SEQUENCE t", &["t"]),
            ("ALTER ONLINE IGNORE TABLE IF EXISTS t ADD UNIQUE (a)", &["t"]),
            ("SET STATEMENT max_statement_time = 5 FOR TRUNCATE t", &["t"]),
            ("/*M!100300 RENAME TABLE a WAIT 5 TO b, t NOWAIT TO c */", &["a", "b", "t", "c"]),
        ] {
            assert_eq!(changed(sql), tables, "{sql}");
        }
    }

    #[test]
    fn only_known_statements_are_harmless() {
        for sql in ["CREATE DEFINER=`a`@`b` TRIGGER x AFTER INSERT ON t", "ANALYZE TABLE t"] {
            assert_eq!(classify(sql), Statement::Harmless, "{sql}");
        }
        for sql in [
            "update t set a = 1",
            "WITH x AS (SELECT 1) DELETE FROM t",
            "ALTER NEWTHING t",
            "ANALYZE DELETE FROM t",
            "",
        ] {
            assert!(matches!(classify(sql), Statement::Other { .. }), "{sql}");
        }
    }

    #[test]
    fn any_text_is_classified() {
        let pieces =
            ["/*", "/*!", "*/", "'", "\"", "`", "\\", "--", "é", ".", " ", "ALTER TABLE ", "1"];
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let sql: String = (0..8).filter_map(|_| random.choice(pieces)).collect();
            assert_ne!(classify(&sql), Statement::Harmless, "{sql}");
        }
    }
}
