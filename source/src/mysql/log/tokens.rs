//! The words and names of an SQL statement.

/// A database, if one was given, and a table.
pub(super) type Name = (Option<String>, String);

#[derive(Debug, PartialEq)]
pub(super) enum Token {
    Word(String),
    /// In backticks, or in the double quotes of `ANSI_QUOTES`.
    Quoted(String),
    Symbol(char),
}

impl Token {
    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Word(text) | Self::Quoted(text) => Some(text),
            Self::Symbol(_) => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tokens<'a>(pub(super) &'a [Token]);

impl Tokens<'_> {
    /// Takes one token, and gives it in capitals if it is a bare word.
    pub(super) fn any_word(&mut self) -> String {
        match self.0.split_off_first() {
            Some(Token::Word(word)) => word.to_uppercase(),
            _ => String::new(),
        }
    }

    /// Passes over a run of these reserved words, and says if there was one.
    pub(super) fn skip(&mut self, words: &[&str]) -> bool {
        let before = self.0.len();
        while words.contains(&{ *self }.any_word().as_str()) {
            self.any_word();
        }
        self.0.len() < before
    }

    fn symbol(&mut self, symbol: char) -> bool {
        self.0.first() == Some(&Token::Symbol(symbol)) && self.0.split_off_first().is_some()
    }

    pub(super) fn name(&mut self) -> Option<Name> {
        let first = self.0.split_off_first()?.text()?.to_owned();
        if !self.symbol('.') {
            return Some((None, first));
        }
        Some((Some(first), self.0.split_off_first()?.text()?.to_owned()))
    }

    /// `(a, b)`, in lower case.
    pub(super) fn bracketed_names(&mut self) -> Option<Vec<String>> {
        let names = self.symbol('(').then(|| self.names())??;
        self.symbol(')').then(|| names.into_iter().map(|(_, name)| name.to_lowercase()).collect())
    }

    pub(super) fn names(&mut self) -> Option<Vec<Name>> {
        let mut names = vec![self.name()?];
        loop {
            // MariaDB lets a name be followed by how long to wait for its lock.
            self.skip(&["NOWAIT"]);
            self.skip(&["WAIT"]).then(|| self.any_word());
            if !(self.symbol(',') || self.skip(&["TO"])) {
                return Some(names);
            }
            names.push(self.name()?);
        }
    }
}

pub(super) fn tokenize(mut sql: &str) -> Vec<Token> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    let after = |text: &'_ str, end: &str| text.find(end).map_or(text.len(), |at| at + end.len());
    let mut tokens = Vec::new();
    while let Some(first) = sql.chars().next() {
        let dashes = sql.strip_prefix("--").is_some_and(|rest| !rest.starts_with(|c| c > ' '));
        let length = if let Some(code) = sql.strip_prefix("/*!").or(sql.strip_prefix("/*M!")) {
            // The server ran what this comment holds, after an optional version.
            sql.len() - code.len() + code.bytes().take(6).take_while(u8::is_ascii_digit).count()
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
