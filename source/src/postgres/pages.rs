//! Splits a table by where its rows lie, so that it is read in disk order whatever its key.
//!
//! An update may move a row into pages that were already read, but the log then brings the whole
//! row. A rewrite such as VACUUM FULL moves rows with nothing in the log, so each bound names the
//! files that it is for, and the copy starts over if they change. A split of a partitioned table
//! is the same pages of every partition.

use rowferry_model::Result;
use rowferry_model::scan::Bound;
use serde::Deserialize;

use super::catalog::Table;
use super::conn::Conn;
use super::server::literal;
use crate::net::unexpected_answer;

/// Tells these bounds from those of a key.
const MARK: &str = "\0page";

const SAMPLE_PAGES: u64 = 8;
const MOST_PAGES: u64 = 1024;

#[derive(Default)]
pub(super) struct PageBound {
    page: u64,
    line: u16,
    /// Later partitions do not count: all their rows are in the log.
    newest_partition: u32,
    files: String,
}

#[derive(Deserialize)]
struct Sample {
    rows: u64,
    /// The page and line of the wanted row, if the sample reaches it.
    exact: Option<(u64, u16)>,
    table_pages: u64,
    files: String,
}

impl PageBound {
    pub(super) fn of(bound: &Bound) -> Option<Self> {
        let [mark, page, line, newest, files] = &bound.0[..] else { return None };
        let (page, line, newest_partition) =
            (page.parse().ok()?, line.parse().ok()?, newest.parse().ok()?);
        (mark == MARK).then(|| Self { page, line, newest_partition, files: files.clone() })
    }

    fn to_bound(&self) -> Bound {
        let Self { page, line, newest_partition, files } = self;
        Bound(vec![
            MARK.into(),
            page.to_string(),
            line.to_string(),
            newest_partition.to_string(),
            files.clone(),
        ])
    }

    fn place(&self) -> String {
        format!("'({},{})'::tid", self.page, self.line)
    }

    /// An expression that is true while the table has the files that this bound is for.
    pub(super) fn still_holds(&self, table: &Table) -> String {
        format!("{} = {}", files(table, self.newest_partition), literal(&self.files))
    }
}

fn files(table: &Table, newest: u32) -> String {
    let list = "string_agg(pg_relation_filenode(id)::text, ',' ORDER BY id)";
    format!(
        "(SELECT encode(sha224(coalesce({list}, '')::bytea), 'base64') FROM unnest({}) AS id)",
        table.leaf_ids(newest)
    )
}

/// Gives the condition, and the bounds that must still hold once the rows are read.
pub(super) fn range(
    table: &Table,
    after: Option<&Bound>,
    through: Option<&Bound>,
) -> Result<(String, Vec<PageBound>)> {
    let parse = |bound: Option<&Bound>| {
        bound.map(|bound| PageBound::of(bound).ok_or_else(|| table.changed())).transpose()
    };
    let (after, through) = (parse(after)?, parse(through)?);
    let mut condition =
        format!("ctid > {}", after.as_ref().unwrap_or(&PageBound::default()).place());
    condition.extend(through.iter().map(|bound| format!(" AND ctid <= {}", bound.place())));
    Ok((condition, after.into_iter().chain(through).collect()))
}

/// Judges from the rows in the next few pages, and so trusts no statistics.
pub(super) async fn bound_after(
    conn: &mut Conn,
    table: &Table,
    after: Option<&Bound>,
    rows: u64,
) -> Result<Option<Bound>> {
    let (condition, mut bounds) = range(table, after, None)?;
    let after = bounds.pop();
    let first_page = after.as_ref().map_or(0, |after| after.page);
    let newest = || table.leaves().map(|leaf| leaf.id).max().unwrap_or(0);
    let newest_partition = after.as_ref().map_or_else(newest, |after| after.newest_partition);
    let sql = format!(
        "SELECT count(*) AS rows, translate((array_agg(ctid ORDER BY ctid))[{}]::text, '()', '[]')::json AS exact, \
         (SELECT coalesce(max(pg_relation_size(id)), 0) / current_setting('block_size')::int FROM unnest({}) AS id) AS table_pages, \
         {} AS files FROM {} WHERE {condition} AND ctid < '({},0)'::tid",
        rows.min(i32::MAX as u64),
        table.leaf_ids(u32::MAX),
        files(table, newest_partition),
        table.for_select(),
        first_page + SAMPLE_PAGES,
    );
    let sample: Sample = conn.select(&sql, &[]).await?.pop().ok_or_else(unexpected_answer)?;
    if after.is_some_and(|after| after.files != sample.files) {
        return Err(table.changed());
    }
    let pages =
        (SAMPLE_PAGES.saturating_mul(rows) / sample.rows.max(1)).clamp(SAMPLE_PAGES, MOST_PAGES);
    let (page, line) = sample.exact.unwrap_or((first_page + pages, 0));
    Ok((page < sample.table_pages)
        .then(|| PageBound { page, line, newest_partition, files: sample.files }.to_bound()))
}
