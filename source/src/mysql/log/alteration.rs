//! What an ALTER TABLE can have done to the values that a table holds.

use super::tokens::{Token, Tokens};

/// One that keeps every row, and changes no values but those of `columns`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Alteration {
    /// Added with values, dropped, or renamed from or to. In lower case, as are the names below.
    pub(super) columns: Vec<String>,
    /// Every column that it adds.
    pub(super) added: Vec<String>,
    /// The names in each new unique index. Before it, rows may have shared them.
    pub(super) unique_keys: Vec<Vec<String>>,
    /// A foreign key that is gone may have cascaded.
    pub(super) drops_constraint: bool,
}

/// Wherever these stand, rows may come, go or change.
const CHANGING_ROWS: [&str; 7] =
    ["CONVERT", "DISCARD", "EXCHANGE", "IGNORE", "IMPORT", "TRUNCATE", "VERSIONING"];

/// A column that is added with one of these may not be NULL in the rows that exist.
const FILLING: [&str; 7] = ["AS", "AUTO_INCREMENT", "GENERATED", "KEY", "NOT", "PRIMARY", "SERIAL"];

/// First words of clauses that leave every row as it is.
#[rustfmt::skip]
const HARMLESS: [&str; 26] = [
    "ALGORITHM", "ANALYZE", "AUTO_INCREMENT", "CHARACTER", "CHARSET", "CHECK", "COALESCE",
    "COLLATE", "COMMENT", "COMPRESSION", "DEFAULT", "DISABLE", "ENABLE", "ENCRYPTION", "FORCE",
    "KEY_BLOCK_SIZE", "LOCK", "OPTIMIZE", "PARTITION", "REBUILD", "REMOVE", "REORGANIZE",
    "ROW_FORMAT", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES",
];

impl Alteration {
    /// Takes what follows the table's name. `None` if it may have changed anything.
    pub(super) fn of(clauses: &[Token]) -> Option<Self> {
        let words = outer_words(clauses);
        let is_risky = |word: &String| CHANGING_ROWS.contains(&word.as_str());
        let pair_is_risky = |pair: &[String]| {
            pair == ["DROP", "PARTITION"] || (pair[0] == "ENGINE" && pair[1] != "INNODB")
        };
        // Reorganising a list partition deletes the rows whose values it leaves out.
        let shrinks_list = words.contains(&"REORGANIZE".into())
            && clauses
                .iter()
                .any(|token| token.text().is_some_and(|word| word.eq_ignore_ascii_case("IN")));
        if shrinks_list || words.iter().any(is_risky) || words.windows(2).any(pair_is_risky) {
            return None;
        }
        let mut found = Self::default();
        split_list(clauses).into_iter().try_for_each(|clause| found.add_clause(Tokens(clause)))?;
        Some(found)
    }

    pub(super) fn unique_index(definition: &[Token]) -> Self {
        Self { unique_keys: vec![names_in_brackets(definition)], ..Self::default() }
    }

    fn add_clause(&mut self, mut rest: Tokens<'_>) -> Option<()> {
        let verb = rest.any_word();
        let is_column = rest.skip(&["COLUMN"]);
        let object = if is_column { String::new() } else { { rest }.any_word() };
        match (verb.as_str(), object.as_str()) {
            ("ADD", "CONSTRAINT" | "PRIMARY" | "UNIQUE") => {
                let words = outer_words(rest.0);
                // Outside strict mode, a new primary key turns NULL into a default.
                words.iter().all(|word| word != "PRIMARY").then_some(())?;
                self.unique_keys
                    .extend(words.contains(&"UNIQUE".into()).then(|| names_in_brackets(rest.0)));
            }
            (
                "ADD",
                "CHECK" | "FOREIGN" | "FULLTEXT" | "INDEX" | "KEY" | "PARTITION" | "SPATIAL",
            )
            | ("DROP", "CHECK" | "INDEX" | "KEY" | "PRIMARY")
            | ("RENAME", "INDEX" | "KEY") => {}
            ("DROP", "CONSTRAINT" | "FOREIGN") => self.drops_constraint = true,
            ("ADD", _) => {
                rest.skip(&["IF", "NOT", "EXISTS"]);
                match rest.0 {
                    [Token::Symbol('('), list @ .., Token::Symbol(')')] => split_list(list)
                        .into_iter()
                        .try_for_each(|column| self.add_column(column))?,
                    column => self.add_column(column)?,
                }
            }
            ("DROP", _) => {
                rest.skip(&["IF", "EXISTS"]);
                self.columns.push(rest.name()?.1.to_lowercase());
            }
            ("RENAME", _) if is_column => {
                rest.skip(&["IF", "EXISTS"]);
                self.columns.extend(rest.names()?.into_iter().map(|(_, name)| name.to_lowercase()));
            }
            // MariaDB gives that default to the rows that exist.
            ("ALTER", _) => self.columns.extend(
                rest.name()
                    .map(|(_, name)| name.to_lowercase())
                    .filter(|name| self.added.contains(name)),
            ),
            ("ENGINE", _) => {}
            (verb, _) => HARMLESS.contains(&verb).then_some(())?,
        }
        Some(())
    }

    fn add_column(&mut self, definition: &[Token]) -> Option<()> {
        let (name, rest) = definition.split_first()?;
        self.added.push(name.text()?.to_lowercase());
        let words = outer_words(rest);
        let has = |wanted: &str| words.iter().any(|word| word == wanted);
        let default = rest
            .iter()
            .position(|token| Tokens(std::slice::from_ref(token)).any_word() == "DEFAULT");
        let has_default = default.is_some_and(|at| Tokens(&rest[at + 1..]).any_word() != "NULL");
        // Under an old setting, a TIMESTAMP is NOT NULL unless it says otherwise.
        if has_default || FILLING.iter().any(|word| has(word)) || (has("TIMESTAMP") && !has("NULL"))
        {
            self.columns.push(name.text()?.to_lowercase());
        }
        Some(())
    }
}

/// Each token with how many brackets stand around it. Brackets count as inside themselves.
fn with_depth(tokens: &[Token]) -> impl Iterator<Item = (usize, &Token)> {
    tokens.iter().scan(0_usize, |depth, token| {
        *depth += usize::from(*token == Token::Symbol('('));
        let here = *depth;
        *depth = depth.saturating_sub(usize::from(*token == Token::Symbol(')')));
        Some((here, token))
    })
}

/// The bare words outside brackets, in capitals.
fn outer_words(tokens: &[Token]) -> Vec<String> {
    let word = |(depth, token): (usize, &Token)| match token {
        Token::Word(word) if depth == 0 => Some(word.to_uppercase()),
        _ => None,
    };
    with_depth(tokens).filter_map(word).collect()
}

fn names_in_brackets(tokens: &[Token]) -> Vec<String> {
    let inside = with_depth(tokens).filter(|(depth, _)| *depth == 1);
    inside.filter_map(|(_, token)| token.text().map(str::to_lowercase)).collect()
}

fn split_list(tokens: &[Token]) -> Vec<&[Token]> {
    let (mut items, mut start) = (Vec::new(), 0);
    for (at, (depth, token)) in with_depth(tokens).enumerate() {
        if depth == 0 && *token == Token::Symbol(',') {
            items.push(&tokens[start..at]);
            start = at + 1;
        }
    }
    items.push(&tokens[start..]);
    items
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mysql::log::tokens::tokenize;

    fn changed(clauses: &str) -> Option<String> {
        Alteration::of(&tokenize(clauses)).map(|found| found.columns.join(" "))
    }

    #[test]
    fn only_columns_that_may_hold_other_values_are_named() {
        for (clauses, columns) in [
            (
                "ADD a INT, ADD COLUMN `b` DECIMAL(5, 2) NULL DEFAULT NULL AFTER a, ALGORITHM = INSTANT",
                "",
            ),
            ("ADD (a INT DEFAULT 5, b TEXT COMMENT 'not, default'), ADD C INT NOT NULL", "a c"),
            ("ADD a TEXT DEFAULT 'NULL', ADD b INT DEFAULT (NULL + 1), ADD c INT AS (1)", "a b c"),
            ("ADD a TIMESTAMP, ADD b TIMESTAMP NULL, ADD COLUMN IF NOT EXISTS c INT", "a"),
            ("DROP a, DROP COLUMN `key`, RENAME COLUMN x TO y, DROP INDEX i", "a key x y"),
            ("ADD INDEX (a), ALTER a SET DEFAULT 1, ENGINE = InnoDB COMMENT 'x'", ""),
            ("ADD a INT, ALTER a SET DEFAULT 5", "a"),
            ("ADD PARTITION (PARTITION p VALUES LESS THAN (5))", ""),
        ] {
            assert_eq!(changed(clauses).as_deref(), Some(columns), "{clauses}");
        }
    }

    #[test]
    fn what_is_not_known_to_keep_the_rows_does_not() {
        for clauses in [
            "MODIFY a INT",
            "CHANGE a b INT",
            "DROP PARTITION p",
            "LOCK = NONE, TRUNCATE PARTITION p",
            "CONVERT TO CHARSET latin1",
            "ADD PRIMARY KEY (a)",
            "COMMENT 'x' ENGINE = BLACKHOLE",
            "RENAME TO u",
            "REORGANIZE PARTITION p INTO (PARTITION p VALUES IN (1))",
            "NEWTHING",
            "ADD",
            "",
        ] {
            assert_eq!(changed(clauses), None, "{clauses}");
        }
    }
}
