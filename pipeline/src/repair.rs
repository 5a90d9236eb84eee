//! Reads rows from the source again, and writes each whole or deletes it.
//!
//! The version is taken before the barrier, so the rows read hold every change with a lower one.
//! Every later change beats the repair, in whatever order the two arrive.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use rowferry_model::error::REMAKE_TABLE;
use rowferry_model::key::Key;
use rowferry_model::scan::{Isolation, Scanner};
use rowferry_model::sink::Bare;
use rowferry_model::time::Version;
use rowferry_model::{Error, ErrorKind, Result, Rows, Value};

use crate::readback::READS_IN_FLIGHT;
use crate::sweep::sweep;
use crate::workshop::{OpenTable, Workshop};

/// A key has at most 32 parts, and a statement 65,535 parameters.
pub(crate) const MOST_KEYS: usize = 1000;
const READ_BYTES: usize = 4 << 20;

/// A row that may be wrong in the target.
#[derive(Clone)]
pub(crate) struct Suspect {
    /// `None` if the target cannot hold the row, or it is known not to.
    pub(crate) key: Option<Vec<u8>>,
    /// Each source key that may lead to it.
    pub(crate) source_keys: Vec<Key>,
}

/// Holds one connection to the source, from its first use.
pub(crate) struct Repairer<'a> {
    pub(crate) shop: &'a Workshop,
    pub(crate) table: &'a OpenTable,
    scanner: Option<Box<dyn Scanner>>,
}

pub(crate) fn unpack<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Result<Option<Rows>> {
    let mut keys = keys.into_iter().peekable();
    let Some(mut rows) = keys.peek().map(|first| Rows::new(first.parts().max(1))) else {
        return Ok(None);
    };
    keys.try_for_each(|key| key.unpack(&mut rows)).map(|()| Some(rows))
}

impl<'a> Repairer<'a> {
    pub(crate) fn new(shop: &'a Workshop, table: &'a OpenTable) -> Self {
        Self { shop, table, scanner: None }
    }

    pub(crate) fn turn_to(&mut self, table: &'a OpenTable) -> &mut Self {
        self.table = table;
        self
    }

    /// Starts reading the source's rows with these keys, or these first parts of keys.
    pub(crate) async fn look_up(&mut self, keys: &[&Key]) -> Result<Found<'_>> {
        let usable = keys.iter().copied().filter(|key| key.can_be_looked_up());
        let Some(keys) = unpack(usable)? else { return Ok(Found(None)) };
        let scanner = match &mut self.scanner {
            Some(scanner) => scanner,
            empty => {
                empty.insert(self.shop.source.scanners(1, Isolation::PerSplit).await?.remove(0))
            }
        };
        Ok(Found(Some(scanner.look_up(&self.table.scan(), &keys).await?)))
    }

    /// For rows that are known by their source keys alone.
    pub(crate) async fn repair_keys(&mut self, keys: &[Key]) -> Result<()> {
        self.shop.check_claim(self.table).await?;
        for keys in keys.chunks(MOST_KEYS) {
            let Some(rows) = unpack(keys)? else { continue };
            let OpenTable { target, sink, .. } = self.table;
            let each = (0..rows.len()).map(|index| target.row_with_key(&rows, index));
            if rows.width() < target.key.len() {
                let parts = each.filter_map(|row| sink.prefix(&row, rows.width())).collect();
                self.repair_prefixes(keys, parts).await?;
                continue;
            }
            let suspect = |(row, source_key): (Vec<Value<'_>>, &Key)| {
                let mut key = Vec::new();
                let key = sink.key(&row, &mut key).ok().map(|()| key);
                Suspect { key, source_keys: vec![source_key.clone()] }
            };
            let suspects: Vec<_> = each.zip(keys).map(suspect).collect();
            self.repair(&suspects).await?;
        }
        Ok(())
    }

    /// A row is found only if its target key is the one asked for, since a source that is blind to
    /// case finds others too.
    pub(crate) async fn repair(&mut self, suspects: &[Suspect]) -> Result<()> {
        let (shop, table) = (self.shop, self.table);
        let version = shop.next_version().await?;
        shop.settle().await?;
        let keys: Vec<_> = suspects.iter().flat_map(|suspect| &suspect.source_keys).collect();
        let (mut found, mut bad) = (Distinct::default(), HashSet::new());
        self.rewrite(&keys, version, &mut bad, |row| found.add(table, row).map(drop)).await?;
        let mut encoder = shop.encoder(table, 0, 0);
        let gone = suspects.iter().filter_map(|suspect| suspect.key.as_ref());
        gone.filter(|key| !found.0.contains(*key)).for_each(|key| encoder.erase(key, None));
        shop.writer.send_all(encoder.finish(version)).await?;
        let mended = keys.into_iter().filter(|key| key.can_be_looked_up() && !bad.contains(*key));
        // One may have gone bad again since we read it.
        shop.recheck_parked(table, shop.context.ledger.unpark(&table.target.name, mended));
        Ok(())
    }

    /// A small copy and sweep.
    async fn repair_prefixes(
        &mut self,
        prefixes: &[Key],
        parts: Vec<rowferry_model::stored::Part>,
    ) -> Result<()> {
        let (shop, table) = (self.shop, self.table);
        let (floor, version) = (shop.next_version().await?, shop.next_version().await?);
        shop.settle().await?;
        self.rewrite(&Vec::from_iter(prefixes), version, &mut HashSet::new(), |_| Ok(())).await?;
        let sweeps: Vec<_> =
            parts.into_iter().map(|part| sweep(shop, table, part, floor)).collect();
        stream::iter(sweeps).boxed().buffer_unordered(READS_IN_FLIGHT).try_collect().await
    }

    /// Writes each row that is found, NULLs too. Adds the source keys of bad rows to `bad`.
    async fn rewrite(
        &mut self,
        keys: &[&Key],
        version: Version,
        bad: &mut HashSet<Key>,
        mut visit: impl FnMut(&[Value<'_>]) -> Result<()> + Send,
    ) -> Result<()> {
        let (shop, table) = (self.shop, self.table);
        let mut found = self.look_up(keys).await?;
        while let Some(rows) = found.next().await? {
            let (mut encoder, mut recheck) =
                (shop.encoder(table, rows.len(), rows.size_bytes()), Vec::new());
            for row in (0..rows.len()).map(|index| row_of(&rows, index)) {
                visit(&row)?;
                let is_bare = table.target.value_columns().all(|(at, _)| row[at] == Value::Null);
                match encoder.put(&row, if is_bare { Bare::Yes } else { Bare::NoLonger }) {
                    Err(error) if error.kind == ErrorKind::BadRow => {
                        bad.insert(table.target.key_of(&row));
                        // A change that came before the row was on record has not sent it to repair.
                        let mut keys = Vec::new();
                        let is_new =
                            shop.park(table, &row, error, Some(&mut *encoder), &mut keys)?;
                        recheck.extend(keys.into_iter().filter(|_| is_new));
                    }
                    written => written?,
                }
            }
            shop.writer.send_all(encoder.finish(version)).await?;
            shop.recheck_parked(table, recheck);
        }
        Ok(())
    }
}

pub(crate) struct Found<'a>(Option<Box<dyn rowferry_model::scan::Cursor + 'a>>);

impl Found<'_> {
    pub(crate) async fn next(&mut self) -> Result<Option<Rows>> {
        let Some(cursor) = &mut self.0 else { return Ok(None) };
        cursor.next(READ_BYTES).await
    }
}

pub(crate) fn row_of(rows: &Rows, index: usize) -> Vec<Value<'_>> {
    (0..rows.width()).map(|column| rows.get(index, column)).collect()
}

/// The target keys of the rows that one statement has read.
#[derive(Default)]
pub(crate) struct Distinct(HashSet<Vec<u8>>);

impl Distinct {
    /// Gives the row's target key, if the target can hold it. Halts if another row has that too.
    pub(crate) fn add(&mut self, table: &OpenTable, row: &[Value<'_>]) -> Result<Option<Vec<u8>>> {
        let mut key = Vec::new();
        if table.sink.key(row, &mut key).is_err() {
            return Ok(None);
        }
        if self.0.insert(key.clone()) {
            return Ok(Some(key));
        }
        let cause = format!(
            "another row has the same key in the target ({})",
            table.sink.describe_key(&key)
        );
        Err(Error::halt(cause)
            .at(table.target.describe_row(row))
            .with_fix(format!("change one of the two keys at the source; or {REMAKE_TABLE}")))
    }
}
