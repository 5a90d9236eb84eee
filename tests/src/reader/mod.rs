//! Compares a source table with its target, sharing no decoding with rowferry.
//!
//! The source itself works out each value and turns it into text. The target is read by its own
//! client. Rowferry does neither: it decodes what is stored, and encodes cells by hand.

mod cassandra;
mod hbase;
mod mysql;
mod postgres;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::client::{Cells, Client};
use crate::target::Target;

#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Cassandra(&'a crate::cassandra::Client),
    Hbase(&'a crate::hbase::Client),
}

/// One table on both sides, in a form that can be compared.
trait Pair {
    /// What each of a row's cells is called.
    fn names(&self) -> Vec<String>;

    /// Side 0 is the source, and side 1 the target.
    fn visit_both(&self, source: &mut Client, visit: &mut dyn FnMut(usize, Cells));
}

pub struct Reader<'a, T> {
    source: Client,
    target: &'a T,
    space: &'a str,
    has_other_columns: bool,
}

impl<'a, T: Target> Reader<'a, T> {
    pub fn new(mut source: Client, target: &'a T, space: &'a str, has_other_columns: bool) -> Self {
        source.run(source.dialect.pick(mysql::SETTINGS, postgres::SETTINGS));
        Self { source, target, space, has_other_columns }
    }

    /// Fails unless the target holds what the database says it should, and gives the row count.
    /// Views named `expected_TABLE` say what that is. With none, it is every table as it stands.
    pub fn assert_all_equal(&mut self) -> u64 {
        let relations = self.relations();
        let view = |[name, relation, _]: &[String; 3]| {
            Some((name.strip_prefix("expected_")?.to_owned(), relation.clone()))
        };
        let mut pairs: Vec<(String, String)> = relations.iter().filter_map(view).collect();
        if pairs.is_empty() {
            let tables = relations.into_iter().filter(|[.., is_view]| is_view == "0");
            pairs = tables.map(|[name, relation, _]| (name, relation)).collect();
        }
        let expected: BTreeSet<_> = pairs.iter().map(|(table, _)| table.clone()).collect();
        assert_eq!(BTreeSet::from_iter(self.target.tables(self.space)), expected);
        pairs.iter().map(|(table, relation)| self.compare(relation, table)).sum()
    }

    /// Compares the source's table or view `name` with the target's `table`.
    pub fn assert_equal(&mut self, name: &str, table: &str) -> u64 {
        let found = self.relations().into_iter().find(|[found, ..]| found == name);
        self.compare(&found.expect("the source has that table")[1], table)
    }

    fn relations(&mut self) -> Vec<[String; 3]> {
        self.source.rows(self.source.dialect.pick(mysql::RELATIONS, postgres::RELATIONS))
    }

    fn compare(&mut self, relation: &str, table: &str) -> u64 {
        let (source, space, has_others) = (&mut self.source, self.space, self.has_other_columns);
        let pair: Box<dyn Pair> = match self.target.stored() {
            Stored::Cassandra(target) => {
                Box::new(cassandra::Tables::new(source, relation, target, space, table, has_others))
            }
            Stored::Hbase(target) => {
                Box::new(hbase::Tables::new(source, relation, target, space, table, has_others))
            }
        };

        // Sums of hashes keep memory flat. Only a mismatch reads the rows themselves.
        let mut sums = [(0_u64, 0_u64); 2];
        pair.visit_both(source, &mut |side, cells| {
            let mut hasher = DefaultHasher::new();
            cells.hash(&mut hasher);
            sums[side] = (sums[side].0 + 1, sums[side].1.wrapping_add(hasher.finish()));
        });
        if sums[0] == sums[1] {
            return sums[0].0;
        }
        let mut rows = [BTreeSet::new(), BTreeSet::new()];
        pair.visit_both(source, &mut |side, cells| rows[side].extend([cells]));
        let only = |side: usize| -> String {
            let rows = rows[side].difference(&rows[1 - side]).take(3);
            rows.map(|row| format!("  {:.3000}\n", format!("{row:?}"))).collect()
        };
        let first =
            |side: usize| rows[side].difference(&rows[1 - side]).next().into_iter().flatten();
        let names = pair.names();
        let pairs = names.iter().zip(first(0).zip(first(1))).filter(|(_, (a, b))| a != b);
        pairs.take(5).for_each(|(c, (a, b))| {
            eprintln!("{}: {:.300} is {:.300}", c, format!("{a:?}"), format!("{b:?}"))
        });
        let (source_count, target_count) = (sums[0].0, sums[1].0);
        panic!(
            "{table} {names:?} has {target_count} rows for {source_count}\n\
             only in the source:\n{}only in the target:\n{}",
            only(0),
            only(1)
        );
    }
}
