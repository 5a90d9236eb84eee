//! Reads rows, a region at a time.

use rowferry_model::Result;

use super::cell::{Cell, read_block};
use super::connection::Service;
use super::errors::malformed;
use super::regions::Region;
use super::{Client, Table, proto};

const PAGE_BYTES: u64 = 2 << 20;

/// The server ends a scanner that is dropped half way after a minute.
pub(super) struct RegionScan {
    region: Region,
    /// The next request, until the region is exhausted.
    request: Option<proto::ScanRequest>,
}

impl RegionScan {
    /// An empty `stop` is the region's end.
    pub(super) fn new(region: Region, family: &str, start: &[u8], stop: &[u8]) -> Self {
        let scan = proto::Scan {
            columns: vec![proto::Column { family: family.into() }],
            start_row: start.into(),
            stop_row: stop.into(),
            cache_blocks: false,
            max_result_size: PAGE_BYTES,
        };
        let request = proto::ScanRequest {
            region: region.specifier(),
            scan: Some(scan),
            // With these, a long run of deleted rows gives empty pages instead of a timeout.
            handles_partials: true,
            handles_heartbeats: true,
            next_call_seq: Some(0),
            ..Default::default()
        };
        Self { region, request: Some(request) }
    }

    /// The cells of up to `rows` rows, in order. A page may be empty, or end inside a row.
    pub(super) async fn next(&mut self, client: &Client, rows: u32) -> Result<Option<Vec<Cell>>> {
        let Some(mut request) = self.request.take() else { return Ok(None) };
        request.number_of_rows = rows;
        let (place, body) =
            ((&self.region.server, Service::Regions), || (request.clone(), Vec::new()));
        let (reply, cells): (proto::ScanResponse, _) =
            client.call(place, "Scan", body).await.map_err(super::Fault::without_row_data)?;
        if reply.more_results != Some(false) && reply.more_results_in_region != Some(false) {
            self.request = Some(proto::ScanRequest {
                region: None,
                scan: None,
                scanner_id: Some(reply.scanner_id.ok_or_else(malformed)?),
                next_call_seq: request.next_call_seq.map(|count| count + 1),
                ..request
            });
        }
        read_block(cells).map(Some)
    }
}

/// The rows of one family from a key up to another. After an error it goes on with the first row
/// that it has not given, wherever that now is.
pub(crate) struct RangeScan {
    family: String,
    /// `None` once it is over.
    next_row: Option<Vec<u8>>,
    /// Empty for the table's end.
    stop: Vec<u8>,
    /// With the cells of a row that may go on in its next page.
    open: Option<(RegionScan, Vec<Cell>)>,
}

impl RangeScan {
    pub(crate) fn new(family: &str, start: Vec<u8>, stop: Vec<u8>) -> Self {
        Self { family: family.into(), next_row: Some(start), stop, open: None }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.next_row.is_none()
    }

    /// The cells of about `rows` whole rows, or of none.
    pub(crate) async fn next(&mut self, table: &Table, rows: u32) -> Result<Vec<Cell>> {
        let Some(start) = &self.next_row else { return Ok(Vec::new()) };
        let map = table.regions().await?;
        let (mut scan, mut cells) = match self.open.take() {
            Some(open) => open,
            None => (
                RegionScan::new(map.locate(start)?.clone(), &self.family, start, &self.stop),
                Vec::new(),
            ),
        };
        let page = scan.next(&table.client, rows).await.inspect_err(|_| map.stale.set())?;
        cells.extend(page.into_iter().flatten());
        if scan.request.is_none() {
            let is_wanted = |next: &&[u8]| self.stop.is_empty() || *next < &self.stop[..];
            self.next_row = scan.region.next_start().filter(is_wanted).map(Vec::from);
            return Ok(cells);
        }
        let last_row = cells.last().map(|cell| cell.row.clone());
        let unfinished =
            cells.split_off(cells.partition_point(|cell| Some(&cell.row) != last_row.as_ref()));
        self.next_row = last_row.map(|row| row.to_vec()).or(self.next_row.take());
        self.open = Some((scan, unfinished));
        Ok(cells)
    }
}

impl Table {
    /// Reads no other family.
    pub(crate) async fn has_rows(&self, family: &str) -> Result<bool> {
        let mut scan = RangeScan::new(family, Vec::new(), Vec::new());
        while !scan.is_over() {
            let cells = scan.next(self, 1).await?;
            if let Some((mut open, _)) = scan.open.take_if(|(_, begun)| !begun.is_empty()) {
                open.request.iter_mut().for_each(|request| request.close_scanner = true);
                return open.next(&self.client, 0).await.map(|_| true);
            } else if !cells.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first row of each region but the first.
    pub(crate) async fn boundaries(&self) -> Result<Vec<Vec<u8>>> {
        Ok(self
            .regions()
            .await?
            .all()
            .iter()
            .filter_map(Region::next_start)
            .map(Vec::from)
            .collect())
    }
}
