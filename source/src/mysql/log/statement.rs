//! Sorts the statements that the binlog holds as text. It needs only their first words and the
//! names in them, so there is no grammar to fall behind. What is not known to be harmless is not.

/// A database, if one was given, and a table.
pub(super) type Name = (Option<String>, String);

#[derive(Debug, PartialEq)]
pub(super) enum Statement {
    Begin,
    Commit,
    /// Ends a transaction whose rows are in the log but were undone.
    Rollback,
    RollbackToSavepoint,
    XaStart(String),
    XaCommit(String),
    XaRollback(String),
    Harmless,
    CreatesTable(Name),
    /// Changes the definition or the rows of these tables, with no row events.
    ChangesTables {
        verb: String,
        tables: Vec<Name>,
    },
    DropsDatabase(String),
    /// May change rows anywhere that its `names` lead.
    Other {
        verb: String,
        names: Vec<String>,
    },
}

#[derive(Debug, PartialEq)]
enum Token {
    Word(String),
    /// In backticks, or in the double quotes of `ANSI_QUOTES`.
    Quoted(String),
    Symbol(char),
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
        Some(("START", xid)) => return Statement::XaStart(xid.to_owned()),
        Some(("COMMIT", xid)) => return Statement::XaCommit(xid.to_owned()),
        Some(("ROLLBACK", xid)) => return Statement::XaRollback(xid.to_owned()),
        Some(("END", _)) => return Statement::Harmless,
        _ => {}
    }
    let tokens = tokenize(sql);
    let mut rest = Tokens(&tokens);
    let verb = rest.any_word();
    known(&verb, rest).unwrap_or_else(|| {
        let names = tokens.iter().filter_map(|token| token.text().map(str::to_owned));
        Statement::Other { verb, names: names.collect() }
    })
}

fn known(verb: &str, mut rest: Tokens<'_>) -> Option<Statement> {
    let changes = |tables| Some(Statement::ChangesTables { verb: verb.to_owned(), tables });
    match verb {
        "ROLLBACK" => Some(Statement::RollbackToSavepoint),
        "SAVEPOINT" | "RELEASE" | "GRANT" | "REVOKE" | "FLUSH" | "ANALYZE" | "OPTIMIZE" | "SET" => {
            Some(Statement::Harmless)
        }
        "TRUNCATE" | "REPAIR" => {
            rest.skip(&["TABLE"]);
            changes(rest.names()?)
        }
        "CREATE" | "ALTER" | "DROP" | "RENAME" => match (verb, rest.any_word().as_str()) {
            ("CREATE", "TABLE") => {
                rest.skip(&["IF", "NOT", "EXISTS"]);
                Some(Statement::CreatesTable(rest.name()?))
            }
            ("ALTER", "TABLE") => changes(altered_tables(rest)?),
            ("DROP" | "RENAME", "TABLE" | "TABLES") => {
                rest.skip(&["IF", "EXISTS"]);
                changes(rest.names()?)
            }
            ("DROP", "INDEX") => {
                rest.name()?;
                rest.skip(&["ON"]);
                changes(vec![rest.name()?])
            }
            ("DROP", "DATABASE" | "SCHEMA") => {
                rest.skip(&["IF", "EXISTS"]);
                Some(Statement::DropsDatabase(rest.name()?.1))
            }
            (_, object) => OBJECTS_WITHOUT_ROWS.contains(&object).then_some(Statement::Harmless),
        },
        _ => None,
    }
}

/// The word after CREATE, ALTER, DROP or RENAME, when no replicated table's rows can change.
#[rustfmt::skip]
const OBJECTS_WITHOUT_ROWS: [&str; 26] = [
    "ALGORITHM", "DATABASE", "DEFINER", "EVENT", "FULLTEXT", "FUNCTION", "INDEX", "INSTANCE",
    "LIBRARY", "LOGFILE", "OR", "PROCEDURE", "RESOURCE", "ROLE", "SCHEMA", "SERVER", "SPATIAL",
    "SQL", "TABLESPACE", "TEMPORARY", "TRIGGER", "UNDO", "UNIQUE", "USER", "VIEW", "AGGREGATE",
];

/// The table itself, its new name, and the table that it exchanges a partition with.
fn altered_tables(mut rest: Tokens<'_>) -> Option<Vec<Name>> {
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

impl Token {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Word(text) | Self::Quoted(text) => Some(text),
            Self::Symbol(_) => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Tokens<'a>(&'a [Token]);

impl Tokens<'_> {
    /// Takes one token, and gives it in capitals if it is a bare word.
    fn any_word(&mut self) -> String {
        match self.0.split_off_first() {
            Some(Token::Word(word)) => word.to_uppercase(),
            _ => String::new(),
        }
    }

    /// Passes over a run of these reserved words, and says if there was one.
    fn skip(&mut self, words: &[&str]) -> bool {
        let before = self.0.len();
        while words.contains(&{ *self }.any_word().as_str()) {
            self.any_word();
        }
        self.0.len() < before
    }

    fn symbol(&mut self, symbol: char) -> bool {
        self.0.first() == Some(&Token::Symbol(symbol)) && self.0.split_off_first().is_some()
    }

    fn name(&mut self) -> Option<Name> {
        let first = self.0.split_off_first()?.text()?.to_owned();
        if !self.symbol('.') {
            return Some((None, first));
        }
        Some((Some(first), self.0.split_off_first()?.text()?.to_owned()))
    }

    fn names(&mut self) -> Option<Vec<Name>> {
        let mut names = vec![self.name()?];
        while self.symbol(',') || self.skip(&["TO"]) {
            names.push(self.name()?);
        }
        Some(names)
    }
}

fn tokenize(mut sql: &str) -> Vec<Token> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    let after = |text: &'_ str, end: &str| text.find(end).map_or(text.len(), |at| at + end.len());
    let mut tokens = Vec::new();
    while let Some(first) = sql.chars().next() {
        let dashes = sql.strip_prefix("--").is_some_and(|rest| !rest.starts_with(|c| c > ' '));
        let length = if let Some(code) = sql.strip_prefix("/*!") {
            // The server ran what this comment holds, after an optional version.
            3 + code.bytes().take(6).take_while(u8::is_ascii_digit).count()
        } else if let Some(comment) = sql.strip_prefix("/*") {
            2 + after(comment, "*/")
        } else if sql.starts_with("*/") {
            2
        } else if first == '#' || dashes {
            after(sql, "\n")
        } else if matches!(first, '`' | '"' | '\'') {
            let (text, length) = quoted(sql, first);
            tokens.push(if first == '\'' { Token::Symbol(first) } else { Token::Quoted(text) });
            length
        } else if is_word(first) {
            let length = sql.find(|c| !is_word(c)).unwrap_or(sql.len());
            tokens.push(Token::Word(sql[..length].to_owned()));
            length
        } else {
            tokens.extend((first > ' ').then_some(Token::Symbol(first)));
            1
        };
        sql = &sql[length..];
    }
    tokens
}

/// The text between the quotes at the start of `sql`, and how many bytes it all takes.
fn quoted(sql: &str, quote: char) -> (String, usize) {
    let mut text = String::new();
    let mut chars = sql.char_indices().skip(1).peekable();
    while let Some((at, c)) = chars.next() {
        if c == quote && chars.next_if(|&(_, next)| next == quote).is_none() {
            return (text, at + 1);
        }
        if c == '\\' && quote == '\'' {
            chars.next();
        }
        text.push(c);
    }
    (text, sql.len())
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
            ("/*!40000 ALTER TABLE `t` DISABLE KEYS */", &["t"]),
            ("DROP TABLE IF EXISTS `a`,`d`.`b` /* generated by server */", &["a", "d/b"]),
            ("RENAME TABLE t TO _t_del, _t_gho TO t", &["t", "_t_del", "_t_gho", "t"]),
            ("ALTER TABLE p EXCHANGE PARTITION p0 WITH TABLE d.t", &["p", "d/t"]),
            (
                "ALTER TABLE a COMMENT 'it\\'s table x', RENAME COLUMN b TO c, RENAME AS t",
                &["a", "t"],
            ),
            ("DROP INDEX `PRIMARY` ON café", &["café"]),
        ] {
            assert_eq!(changed(sql), tables, "{sql}");
        }
    }

    #[test]
    fn only_known_statements_are_harmless() {
        for sql in ["CREATE DEFINER=`a`@`b` TRIGGER x AFTER INSERT ON t", "ANALYZE TABLE t"] {
            assert_eq!(classify(sql), Statement::Harmless, "{sql}");
        }
        for sql in
            ["update t set a = 1", "WITH x AS (SELECT 1) DELETE FROM t", "ALTER NEWTHING t", ""]
        {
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
