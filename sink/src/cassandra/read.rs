//! Reads a table back, a page at a time, at LOCAL_QUORUM in one data centre.

use std::sync::Arc;

use async_trait::async_trait;
use rowferry_model::error::REMAKE_TABLE;
use rowferry_model::key::Key;
use rowferry_model::stored::{Part, StoredCell, StoredCursor, StoredRow};
use rowferry_model::time::Version;
use rowferry_model::{Error, Result};
use scylla::deserialize::row::ColumnIterator;
use scylla::response::{PagingState, PagingStateResponse};
use scylla::statement::Consistency;
use scylla::statement::prepared::PreparedStatement;

use super::cql;
use super::encode::{cells, make_comparable};
use super::errors::{classify, is_read_refused};
use super::request::EncodedRow;
use super::table::CassandraTable;

const RANGES: i64 = 32;

/// Cassandra sizes a page only in rows, so the first is small and shows how large they are.
const FIRST_PAGE_ROWS: usize = 16;
const MOST_PAGE_ROWS: usize = 5000;
const PAGE_BYTES: usize = 2 << 20;

/// No partition has the lowest token.
pub(super) fn token_ranges() -> Vec<Part> {
    let end = |index: i64| {
        token_cell(if index == RANGES {
            i64::MAX
        } else {
            (index - RANGES / 2) * (i64::MIN / -(RANGES / 2))
        })
    };
    (0..RANGES).map(|index| Part::Range(end(index), end(index + 1))).collect()
}

fn token_cell(token: i64) -> Key {
    Key([&8_i32.to_be_bytes()[..], &token.to_be_bytes()].concat())
}

pub(super) struct Pages {
    table: Arc<CassandraTable>,
    site: usize,
    with_versions: bool,
    /// How many of the key's columns are given. With none, the values are two tokens.
    key_columns: usize,
    values: Vec<u8>,
    /// The values of the ranges that were cut off this one.
    later: Vec<Vec<u8>>,
    page_rows: usize,
    place: PagingState,
}

impl Pages {
    pub(super) fn new(
        table: Arc<CassandraTable>,
        site: usize,
        part: Part,
        with_versions: bool,
    ) -> Self {
        let (key_columns, values) = match part {
            Part::Range(after, through) => (0, [after.0, through.0].concat()),
            Part::Prefix(key) | Part::Row(key) => (cells(&key.0).count(), key.0),
        };
        Self {
            table,
            site,
            with_versions,
            key_columns,
            values,
            later: Vec::new(),
            page_rows: FIRST_PAGE_ROWS,
            place: PagingState::start(),
        }
    }

    /// Cassandra refuses a page that crosses too many tombstones, however few rows it is to hold.
    /// The rows that were read already come again.
    fn halve_range(&mut self) -> Result<()> {
        let tokens = Vec::from_iter(
            cells(&self.values)
                .filter_map(|(_, token)| token.try_into().ok())
                .map(i64::from_be_bytes),
        );
        let (&[after, through], 0) = (&tokens[..], self.key_columns) else {
            return Err(self.too_many_tombstones());
        };
        let middle = after.midpoint(through);
        if middle == after || middle == through {
            return Err(self.too_many_tombstones());
        }
        let range = |after, through| [token_cell(after).0, token_cell(through).0].concat();
        self.later.push(range(middle, through));
        (self.values, self.place) = (range(after, middle), PagingState::start());
        Ok(())
    }

    fn too_many_tombstones(&self) -> Error {
        Error::halt(format!(
            "target table {}: a partition has too many tombstones to be read",
            self.table.target.name
        ))
        .with_fix(format!("raise Cassandra's tombstone_failure_threshold; or {REMAKE_TABLE}"))
    }

    async fn statement(&self) -> Result<PreparedStatement> {
        let CassandraTable { cluster, target, layout, selects, .. } = &*self.table;
        let (mut selects, form) = (selects.lock().await, (self.key_columns, self.with_versions));
        let mut statement = match selects.get(&form) {
            Some(statement) => statement.clone(),
            None => {
                let text = cql::select(&cluster.keyspace, &target.name, layout, form.0, form.1);
                let prepared = cluster.session.prepare(text).await.map_err(classify)?;
                selects.entry(form).or_insert(prepared).clone()
            }
        };
        statement.set_page_size(self.page_rows as i32);
        statement.set_load_balancing_policy(Some(self.table.sites[self.site].1.clone()));
        if self.site > 0 {
            statement.set_consistency(Consistency::LocalQuorum);
        }
        Ok(statement)
    }
}

fn unexpected(cause: impl std::fmt::Display) -> Error {
    Error::halt(format!("the target gave an answer of an unexpected form: {cause}"))
}

#[async_trait]
impl StoredCursor for Pages {
    async fn next(
        &mut self,
        visit: &mut (dyn for<'a> FnMut(StoredRow<'a>) + Send),
    ) -> Result<bool> {
        let (statement, table) = (self.statement().await?, self.table.clone());
        let page = table.cluster.session.execute_single_page(
            &statement,
            EncodedRow(&self.values),
            self.place.clone(),
        );
        let (page, place) = match page.await {
            Ok(page) => page,
            Err(error) if is_read_refused(&error) => return self.halve_range().map(|()| true),
            Err(error) => {
                // A page of large rows may be what failed.
                self.page_rows = self.page_rows.div_ceil(2);
                return Err(classify(error));
            }
        };
        let page = page.into_rows_result().map_err(unexpected)?;
        let layout = &table.layout;
        let (key_count, count) = (layout.key().len(), layout.columns.len());
        let (mut fields, mut key, mut found) = (Vec::new(), Vec::new(), Vec::new());
        for row in page.rows::<ColumnIterator>().map_err(unexpected)? {
            fields.clear();
            for field in row.map_err(unexpected)? {
                fields.push(field.map_err(unexpected)?.slice.map(|slice| slice.as_slice()));
            }
            let (own, rest) =
                fields.split_at_checked(count).ok_or_else(|| unexpected("too few columns"))?;
            let (times, others) = rest.split_at(rest.len().min(count - key_count));
            key.clear();
            for part in own[..key_count].iter().map(|part| part.unwrap_or_default()) {
                key.extend((part.len() as i32).to_be_bytes());
                key.extend_from_slice(part);
            }
            make_comparable(layout, 0, &mut key);
            found.clear();
            found.extend((key_count..count).filter_map(|slot| {
                let time = times.get(slot - key_count).and_then(|time| (*time)?.try_into().ok());
                Some(StoredCell {
                    slot,
                    value: own[slot]?,
                    version: Version(time.map_or(i64::MIN, i64::from_be_bytes)),
                })
            }));
            visit(StoredRow {
                key: &key,
                cells: &found,
                may_be_bare_with_others: others.iter().any(Option::is_some),
            });
        }
        let row_bytes = page.rows_bytes_size() / page.rows_num().max(1);
        self.page_rows =
            (PAGE_BYTES / row_bytes.max(1)).clamp(1, MOST_PAGE_ROWS.min(32 * self.page_rows));
        match place {
            PagingStateResponse::HasMorePages { state } => self.place = state,
            PagingStateResponse::NoMorePages => {
                let Some(range) = self.later.pop() else { return Ok(false) };
                (self.values, self.place) = (range, PagingState::start());
            }
        }
        Ok(true)
    }
}
