//! Reads from the table what the log left out.
//!
//! The row may have changed again, or be gone and read as NULL. Either way a later change in the
//! log puts the target right. What must not be read is an *older* value, so a look-up first waits
//! until the change's transaction is visible.

use std::collections::BTreeSet;

use rowferry_model::Result;

use super::pending::Pending;
use crate::net::{READ_TIMEOUT, within};
use crate::postgres::barrier::wait_until_visible;
use crate::postgres::conn::Conn;
use crate::postgres::scan::BY_INDEX;
use crate::postgres::server::Server;
use crate::postgres::split_sql::select_by_keys;

/// A key has at most 32 parts, and a statement 65,535 parameters.
const MOST_KEYS: usize = 1000;

/// Rows past this are read again later, so that small changes to huge rows need little memory.
const KEPT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct LookUps {
    conn: Option<Conn>,
    /// How many rows the last look-up kept.
    last_kept: usize,
}

impl LookUps {
    /// Completes the first of `changes`, and as many more as is cheap. All are of one table.
    pub(super) async fn complete<'a>(
        &mut self,
        server: &Server,
        changes: impl Iterator<Item = &'a mut Pending>,
    ) -> Result<()> {
        let mut changes: Vec<_> = changes.take((2 * self.last_kept).clamp(1, MOST_KEYS)).collect();
        let Some(followed) = changes.first().map(|first| first.layout.followed.clone()) else {
            return Ok(());
        };
        let mut transactions: Vec<_> = changes.iter().map(|change| change.transaction.id).collect();
        transactions.dedup();
        wait_until_visible(server, &transactions).await?;

        let wanted: BTreeSet<_> =
            changes.iter().flat_map(|change| change.missing.iter().copied()).collect();
        let columns: Vec<_> = wanted.iter().map(|&at| &followed.table.columns[at]).collect();
        let table = followed.catalog.table(&followed.table.name)?;
        let sql = select_by_keys(table, &followed.key, &columns, changes.len());
        let conn = match &mut self.conn {
            Some(conn) => conn,
            empty => empty.insert(server.open(&BY_INDEX).await?),
        };
        let keys = changes.iter().map(|change| change.key()).collect::<Result<Vec<_>>>()?.concat();
        within(READ_TIMEOUT, conn.start(&sql, &keys)).await?;

        let (mut kept, mut bytes) = (0, 0);
        while let Some(row) = within(READ_TIMEOUT, conn.next_row()).await? {
            let Some(change) = changes.get_mut(kept).filter(|_| bytes < KEPT_BYTES) else {
                continue;
            };
            bytes += row.iter().flatten().map(|text| text.len()).sum::<usize>();
            let missing = std::mem::take(&mut change.missing);
            let cells = wanted.iter().copied().zip(row);
            change.found =
                cells.filter(|(column, _)| missing.binary_search(column).is_ok()).collect();
            kept += 1;
        }
        self.last_kept = kept;
        if kept == 0 { Err(table.changed()) } else { Ok(()) }
    }
}
