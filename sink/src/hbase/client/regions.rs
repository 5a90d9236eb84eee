//! Which server holds which rows of a table, as `hbase:meta` has it.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use prost::Message;
use rowferry_config::Host;
use rowferry_model::{Error, Result};

use super::cached::{Cached, Stale};
use super::cell::Cell;
use super::errors::{malformed, outage};
use super::registry::STORED_MESSAGE;
use super::scan::RegionScan;
use super::{Client, proto};

const META_REGION: &[u8] = b"hbase:meta,,1";
const META_PAGE_ROWS: u32 = 5000;

/// A map is kept for at least this many times as long as it took to read.
const REST_FACTOR: u32 = 4;

const DISABLED: i32 = 1;
const DISABLING: i32 = 2;

#[derive(Clone)]
pub(super) struct Region {
    pub(super) name: Bytes,
    pub(super) server: Host,
    start: Vec<u8>,
    /// Empty for the last region.
    end: Vec<u8>,
}

impl Region {
    pub(super) fn specifier(&self) -> Option<proto::RegionSpecifier> {
        const BY_FULL_NAME: i32 = 1;
        Some(proto::RegionSpecifier { kind: BY_FULL_NAME, name: self.name.to_vec() })
    }

    pub(super) fn holds(&self, row: &[u8]) -> bool {
        *self.start <= *row && (self.end.is_empty() || *row < *self.end)
    }

    /// The first row of the next region.
    pub(super) fn next_start(&self) -> Option<&[u8]> {
        Some(&self.end[..]).filter(|end| !end.is_empty())
    }
}

/// In key order. It has gaps while regions split, merge or are first assigned.
pub(super) struct RegionMap {
    regions: Vec<Region>,
    pub(super) stale: Stale,
    /// While a server is down every map is stale at once, and `hbase:meta` has enough to do.
    kept_until: Instant,
}

impl RegionMap {
    pub(super) fn all(&self) -> &[Region] {
        &self.regions
    }

    pub(super) fn locate(&self, row: &[u8]) -> Result<&Region> {
        let after = self.regions.partition_point(|region| *region.start <= *row);
        self.regions[..after].last().filter(|region| region.holds(row)).ok_or_else(|| {
            self.stale.set();
            outage("a region is on no server")
        })
    }
}

/// A table, and what is known of its regions.
pub(crate) struct Table {
    pub(super) client: Arc<Client>,
    full_name: String,
    regions: Cached<RegionMap>,
}

impl Table {
    pub(crate) fn new(client: Arc<Client>, name: &str) -> Self {
        Self { full_name: client.full_name(name), client, regions: Cached::default() }
    }

    /// Halts if the table is disabled or gone, since its regions would never come back.
    pub(super) async fn regions(&self) -> Result<Arc<RegionMap>> {
        let fetch = async {
            let started = Instant::now();
            let cells = Box::pin(self.read_meta(&format!("{},,", self.full_name), "info")).await?;
            if cells.is_empty() {
                return Err(Error::halt("it was dropped")
                    .with_fix("start rowferry again, which copies it afresh"));
            }
            if Box::pin(self.is_disabled()).await? {
                return Err(disabled(&self.full_name));
            }
            let rows = cells.chunk_by(|a, b| a.row == b.row);
            let regions = rows.filter_map(|row| region(row).transpose()).collect::<Result<_>>()?;
            Ok(RegionMap {
                regions,
                stale: Stale::default(),
                kept_until: Instant::now() + started.elapsed() * REST_FACTOR,
            })
        };
        self.regions.get(|map| map.stale.is_set() && Instant::now() >= map.kept_until, fetch).await
    }

    pub(crate) async fn is_disabled(&self) -> Result<bool> {
        let cells = self.read_meta(&self.full_name, "table").await?;
        let Some(cell) = cells.iter().find(|cell| cell.qualifier == "state") else {
            return Ok(false);
        };
        let state = proto::TableState::decode(&*cell.value).map_err(|_| malformed())?.state;
        Ok([DISABLED, DISABLING].contains(&state))
    }

    /// The table's own row comes first, and then those of its regions, each named `TABLE,KEY,ID`.
    async fn read_meta(&self, start: &str, family: &str) -> Result<Vec<Cell>> {
        let directory = self.client.directory().await?;
        let read = async {
            let server =
                directory.meta.clone().ok_or_else(|| outage("hbase:meta is on no server"))?;
            let meta =
                Region { name: META_REGION.into(), server, start: Vec::new(), end: Vec::new() };
            // No table's name holds a space, so this is past ours and before every other.
            let stop = format!("{} ,,", self.full_name);
            let (mut scan, mut cells) =
                (RegionScan::new(meta, family, start.as_bytes(), stop.as_bytes()), Vec::new());
            while let Some(page) = scan.next(&self.client, META_PAGE_ROWS).await? {
                cells.extend(page);
            }
            Ok(cells)
        };
        read.await.inspect_err(|_| directory.stale.set())
    }
}

pub(crate) fn disabled(full_name: &str) -> Error {
    Error::halt("it is disabled").with_fix(format!("in the HBase shell, enable '{full_name}'"))
}

/// `None` for a region that has been split, or is yet to be opened.
fn region(row: &[Cell]) -> Result<Option<Region>> {
    let value =
        |name: &str| row.iter().find(|cell| cell.qualifier == name && !cell.value.is_empty());
    let (Some(info), Some(server)) = (value("regioninfo"), value("server")) else {
        return Ok(None);
    };
    let parse = || {
        let found = proto::RegionInfo::decode(info.value.strip_prefix(STORED_MESSAGE)?).ok()?;
        let (name, port) = str::from_utf8(&server.value).ok()?.rsplit_once(':')?;
        let server = Host { name: name.trim_matches(['[', ']']).into(), port: port.parse().ok()? };
        let name = Bytes::copy_from_slice(&info.row);
        let region = Region { name, server, start: found.start_key, end: found.end_key };
        // A region that ends before it starts would keep a walk through the table from ending.
        let is_in_order = region.next_start().is_none_or(|end| *region.start < *end);
        Some((is_in_order && !found.split && !found.offline).then_some(region))
    };
    parse().ok_or_else(malformed)
}
