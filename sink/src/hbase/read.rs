//! Reads a table's family back.

use std::sync::Arc;

use async_trait::async_trait;
use rowferry_model::Result;
use rowferry_model::stored::{MARKER_SLOT, Part, StoredCell, StoredCursor, StoredRow};
use rowferry_model::time::Version;

use super::client::RangeScan;
use super::request::MARKER;
use super::table::HbaseTable;

const PAGE_ROWS: u32 = 10_000;

pub(super) struct Rows {
    table: Arc<HbaseTable>,
    scan: RangeScan,
}

impl Rows {
    pub(super) fn new(table: Arc<HbaseTable>, part: Part) -> Self {
        let (start, stop) = match part {
            Part::Range(start, stop) => (start.0, stop.0),
            Part::Row(key) => (key.0.clone(), [&key.0[..], &[0]].concat()),
            Part::Prefix(prefix) => {
                let mut stop = prefix.0.clone();
                while stop.pop_if(|byte| *byte == u8::MAX).is_some() {}
                stop.last_mut().into_iter().for_each(|byte| *byte += 1);
                (prefix.0, stop)
            }
        };
        Self { scan: RangeScan::new(&table.format.table.cells.family, start, stop), table }
    }
}

#[async_trait]
impl StoredCursor for Rows {
    async fn next(
        &mut self,
        visit: &mut (dyn for<'a> FnMut(StoredRow<'a>) + Send),
    ) -> Result<bool> {
        let page = self.scan.next(&self.table.regions, PAGE_ROWS).await?;
        let mut found = Vec::new();
        for row in page.chunk_by(|a, b| a.row == b.row) {
            found.clear();
            found.extend(row.iter().filter_map(|cell| {
                let slot = if cell.qualifier == MARKER {
                    MARKER_SLOT
                } else {
                    self.table.slot_of(&cell.qualifier)?
                };
                Some(StoredCell {
                    slot,
                    value: &cell.value,
                    version: Version(cell.millis.saturating_mul(1000)),
                })
            }));
            visit(StoredRow { key: &row[0].row, cells: &found, may_be_bare_with_others: false });
        }
        Ok(!self.scan.is_over())
    }
}
