//! Reads splits with COPY, in text. They are cut by [`pages`] where we may, and otherwise by key.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use memchr::{memchr, memchr2};
use rowferry_model::scan::{Bound, Cursor, Isolation, Relation, Scan, Scanner, Split};
use rowferry_model::{Error, Result, Rows};

use super::catalog::{Catalog, Table};
use super::conn::{Conn, receive, tag};
use super::decode::{Reading, Scratch};
use super::pages::{self, PageBound};
use super::server::{Server, literal};
use super::split_sql::ScanSql;
use crate::net::{READ_TIMEOUT, open_up_to, unexpected_answer, within};

/// Stale statistics must not turn each read into a scan or sort of the table.
pub(super) const BY_INDEX: [(&str, &str); 2] = [("enable_seqscan", "off"), ("enable_sort", "off")];

pub(super) async fn open(
    server: &Arc<Server>,
    catalog: Arc<Catalog>,
    most: usize,
    isolation: Isolation,
) -> Result<Vec<Box<dyn Scanner>>> {
    let mut conns = open_up_to(most, || server.open(&BY_INDEX)).await?;
    if let (Isolation::SharedSnapshot, [first, others @ ..]) = (isolation, &mut conns[..]) {
        const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";
        first.run(BEGIN).await?;
        let snapshot = literal(&first.value::<String>("pg_export_snapshot()", &[]).await?);
        for conn in others {
            conn.run(&format!("{BEGIN}; SET TRANSACTION SNAPSHOT {snapshot}")).await?;
        }
    }
    let scanner = |conn| {
        Box::new(PostgresScanner {
            server: server.clone(),
            catalog: catalog.clone(),
            isolation,
            conn,
        }) as _
    };
    Ok(conns.into_iter().map(scanner).collect())
}

struct PostgresScanner {
    server: Arc<Server>,
    catalog: Arc<Catalog>,
    isolation: Isolation,
    conn: Conn,
}

#[async_trait]
impl Scanner for PostgresScanner {
    async fn bound_after(
        &mut self,
        scan: &Scan,
        after: Option<&Bound>,
        rows: u64,
    ) -> Result<Option<Bound>> {
        let table = table_of(&self.catalog, scan)?;
        if let Some(table) = paged(table, scan) {
            return pages::bound_after(&mut self.conn, table, after, rows).await;
        }
        let sql = ScanSql::new(&self.catalog, table, scan)?.select_bound(after, rows)?;
        let Some(key) = within(READ_TIMEOUT, self.conn.rows(&sql, &[])).await?.pop() else {
            return Ok(None);
        };
        let text = |part: Option<Bytes>| {
            String::from_utf8(part.ok_or_else(unexpected_answer)?.into()).map_err(|_| {
                Error::bad_row("a key holds text that is not UTF-8")
                    .at(&scan.relation)
                    .with_fix("correct the row at the source")
            })
        };
        key.into_iter().map(text).collect::<Result<_>>().map(|parts| Some(Bound(parts)))
    }

    async fn still_holds(&mut self, scan: &Scan, bound: &Bound) -> Result<bool> {
        match (paged(table_of(&self.catalog, scan)?, scan), PageBound::of(bound)) {
            (Some(table), Some(bound)) => self.conn.value(&bound.still_holds(table), &[]).await,
            (table, bound) => Ok(table.is_none() && bound.is_none()),
        }
    }

    async fn read<'a>(&'a mut self, scan: &Scan, split: &Split) -> Result<Box<dyn Cursor + 'a>> {
        let table = table_of(&self.catalog, scan)?;
        let sql = ScanSql::new(&self.catalog, table, scan)?;
        let (condition, bounds) = match (paged(table, scan), split) {
            (Some(table), Split::Range { after, through }) => {
                pages::range(table, after.as_ref(), through.as_ref())?
            }
            _ => (sql.condition(split)?, Vec::new()),
        };
        self.start(scan, &condition, &bounds).await
    }

    async fn look_up<'a>(&'a mut self, scan: &Scan, keys: &Rows) -> Result<Box<dyn Cursor + 'a>> {
        let condition =
            ScanSql::new(&self.catalog, table_of(&self.catalog, scan)?, scan)?.any_of(keys);
        self.start(scan, &condition, &[]).await
    }
}

impl PostgresScanner {
    async fn start<'a>(
        &'a mut self,
        scan: &Scan,
        condition: &str,
        bounds: &[PageBound],
    ) -> Result<Box<dyn Cursor + 'a>> {
        let table = table_of(&self.catalog, scan)?;
        let readings = Reading::all(&self.catalog, table, &scan.columns)?;
        let mut sql = ScanSql::new(&self.catalog, table, scan)?.copy_where(condition);
        if let Some(table) = table {
            // Before, for a long split's first rows; and after, under the lock that the COPY took.
            let files: String =
                bounds.iter().map(|bound| format!(" AND {}", bound.still_holds(table))).collect();
            let guard = format!("SELECT WHERE NOT ({}{files})", table.is_unchanged());
            sql = format!("{guard}; {sql}; {guard}");
        }
        let if_changed = table.map_or_else(unexpected_answer, Table::changed);
        within(READ_TIMEOUT, self.conn.start(&sql, &[])).await?;
        Ok(Box::new(PostgresCursor { scanner: self, readings, if_changed, has_ended: false }))
    }
}

fn table_of<'a>(catalog: &'a Catalog, scan: &Scan) -> Result<Option<&'a Table>> {
    match &scan.relation {
        Relation::Table(name) => catalog.table(name).map(Some),
        Relation::Query(_) => Ok(None),
    }
}

/// A row's place is hidden from a role that may read only some columns.
fn paged<'a>(table: Option<&'a Table>, scan: &Scan) -> Option<&'a Table> {
    table.filter(|table| {
        table.may_select_all && scan.split_key.iter().all(|part| !part.column.nullable)
    })
}

struct PostgresCursor<'a> {
    scanner: &'a mut PostgresScanner,
    readings: Vec<Reading>,
    /// For a row from a guard, which says that this is not the table that was planned.
    if_changed: Error,
    has_ended: bool,
}

#[async_trait]
impl Cursor for PostgresCursor<'_> {
    async fn next(&mut self, max_bytes: usize) -> Result<Option<Rows>> {
        let (mut rows, mut unescaped, mut scratch) =
            (Rows::new(self.readings.len()), Vec::new(), Scratch::default());
        let fill = async {
            while !self.has_ended && rows.size_bytes() < max_bytes {
                let line = match receive(&mut self.scanner.conn.inbox).await? {
                    (tag::COPY_DATA, line) => line,
                    (tag::DATA_ROW, _) => return Err(self.if_changed.clone()),
                    (other, _) => {
                        self.has_ended = other == tag::READY;
                        continue;
                    }
                };
                let mut rest = Some(line.strip_suffix(b"\n").ok_or_else(unexpected_answer)?);
                rows.push_row();
                for reading in &self.readings {
                    let field;
                    (field, rest) = next_field(rest.ok_or_else(unexpected_answer)?, &mut unescaped);
                    reading.deliver(field, &mut scratch, &mut rows);
                }
            }
            Ok(())
        };
        within(READ_TIMEOUT, fill).await?;
        Ok(Some(rows).filter(|rows| !rows.is_empty()))
    }

    async fn abandon(self: Box<Self>) -> Result<()> {
        let PostgresScanner { server, isolation, conn, .. } = self.scanner;
        match isolation {
            _ if self.has_ended => {}
            // A request to cancel could arrive late and hit the next query; hanging up cannot.
            Isolation::PerSplit => *conn = server.open(&BY_INDEX).await?,
            Isolation::SharedSnapshot => drop(within(READ_TIMEOUT, conn.next(tag::READY)).await?),
        }
        Ok(())
    }
}

/// Gives the field's text, or `None` for NULL, and the rest of the line if another field follows.
#[inline]
fn next_field<'a: 'b, 'b>(
    line: &'a [u8],
    unescaped: &'b mut Vec<u8>,
) -> (Option<&'b [u8]>, Option<&'a [u8]>) {
    let stop = memchr2(b'\t', b'\\', line).unwrap_or(line.len());
    if line.get(stop) != Some(&b'\\') {
        return (Some(&line[..stop]), line.get(stop + 1..));
    }
    let end = memchr(b'\t', &line[stop..]).map_or(line.len(), |at| stop + at);
    let (mut field, rest) = (&line[..end], line.get(end + 1..));
    if field == b"\\N" {
        return (None, rest);
    }
    unescaped.clear();
    while let Some(at) = memchr(b'\\', field) {
        unescaped.extend_from_slice(&field[..at]);
        unescaped.extend(field.get(at + 1).map(|&escaped| match escaped {
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            itself => itself,
        }));
        field = field.get(at + 2..).unwrap_or_default();
    }
    unescaped.extend_from_slice(field);
    (Some(unescaped), rest)
}
