//! Reads rows, a region at a time.

use rowferry_model::Result;

use super::cell::{Cell, read_block};
use super::connection::Service;
use super::errors::malformed;
use super::regions::Region;
use super::{Client, Table, proto};

const KEY_ONLY_FILTER: &str = "org.apache.hadoop.hbase.filter.KeyOnlyFilter";

/// The filter's one field, which says not to put the value's length in its place.
const WITHOUT_LENGTHS: [u8; 2] = [1 << 3, 0];

/// The server ends a scanner that is dropped half way after a minute.
pub(super) struct RegionScan<'a> {
    client: &'a Client,
    region: &'a Region,
    /// The next request, until the region is exhausted.
    request: Option<proto::ScanRequest>,
}

impl<'a> RegionScan<'a> {
    pub(super) fn new(client: &'a Client, region: &'a Region, scan: proto::Scan) -> Self {
        let request = proto::ScanRequest {
            region: region.specifier(),
            scan: Some(scan),
            // With these, a long run of deleted rows gives empty pages instead of a timeout.
            handles_partials: true,
            handles_heartbeats: true,
            next_call_seq: Some(0),
            ..Default::default()
        };
        Self { client, region, request: Some(request) }
    }

    /// The cells of up to `rows` rows, in order. A page may be empty, or end inside a row.
    pub(super) async fn next(&mut self, rows: u32) -> Result<Option<Vec<Cell>>> {
        let Some(mut request) = self.request.take() else { return Ok(None) };
        request.number_of_rows = rows;
        let (place, body) =
            ((&self.region.server, Service::Regions), || (request.clone(), Vec::new()));
        let (reply, cells): (proto::ScanResponse, _) =
            self.client.call(place, "Scan", body).await?;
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

    async fn close(mut self) -> Result<()> {
        self.request.iter_mut().for_each(|request| request.close_scanner = true);
        self.next(0).await.map(drop)
    }
}

impl Table {
    /// Reads no other family.
    pub(crate) async fn has_rows(&self, family: &str) -> Result<bool> {
        let map = self.regions().await?;
        let mut start = Some(&[][..]);
        while let Some(row) = start {
            let region = map.locate(row)?;
            let scan = proto::Scan {
                columns: vec![proto::Column { family: family.into() }],
                filter: Some(proto::Pair {
                    name: KEY_ONLY_FILTER.into(),
                    value: WITHOUT_LENGTHS.into(),
                }),
                ..Default::default()
            };
            let mut scan = RegionScan::new(&self.client, region, scan);
            while let Some(cells) = scan.next(1).await? {
                if !cells.is_empty() {
                    return scan.close().await.map(|()| true);
                }
            }
            start = region.next_start();
        }
        Ok(false)
    }
}
