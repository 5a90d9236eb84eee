//! Writes many rows with one call to each server that holds some of them.
//!
//! A row counts as written only if the reply says so for each of its mutations.

use std::collections::HashMap;
use std::ops::Range;

use futures_util::future::join_all;
use rowferry_config::Host;
use rowferry_model::{ErrorKind, Result};

use super::connection::Service;
use super::errors::{Fault, malformed};
use super::regions::Region;
use super::{Table, proto};

#[derive(Clone, Copy)]
pub(crate) enum MutationKind {
    Put = 2,
    Delete = 3,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    OfTheTable = 0,
    SyncWal = 3,
}

/// The rows of a call, by number.
pub(crate) trait RowWrites: Sync {
    fn key(&self, row: u32) -> &[u8];

    /// At least what the row's cells take in a cell block.
    fn block_bytes(&self, row: u32) -> usize;

    fn write(&self, row: u32, out: &mut Mutations);
}

/// A call that is being put together.
pub(crate) struct Mutations {
    pub(crate) cell_block: Vec<u8>,
    durability: Durability,
    actions: Vec<proto::Action>,
    row: u32,
    /// The row of each action in the call, in order.
    rows: Vec<u32>,
}

impl Mutations {
    /// Makes a mutation of the last `cell_count` cells, if there are any.
    pub(crate) fn add(&mut self, kind: MutationKind, cell_count: i32) {
        if cell_count > 0 {
            let mutation = proto::Mutation {
                kind: kind as i32,
                durability: self.durability as i32,
                cell_count,
            };
            self.actions
                .push(proto::Action { index: self.rows.len() as u32, mutation: Some(mutation) });
            self.rows.push(self.row);
        }
    }
}

pub(crate) struct Unwritten {
    /// In key order.
    rows: Vec<u32>,
    most_in_call: usize,
}

impl From<&[u32]> for Unwritten {
    fn from(rows: &[u32]) -> Self {
        Self { rows: rows.to_vec(), most_in_call: rows.len() }
    }
}

/// Rows that were not written, and why.
type Failure = (Vec<u32>, Fault);

impl Table {
    /// Tries each row at most once, and leaves in `unwritten` those that are not written.
    pub(crate) async fn write(
        &self,
        writes: &impl RowWrites,
        unwritten: &mut Unwritten,
        durability: Durability,
    ) -> Result<()> {
        while !unwritten.rows.is_empty() {
            let count = unwritten.rows.len().min(unwritten.most_in_call);
            let failures = self.write_once(writes, &unwritten.rows[..count], durability).await?;
            let mut failed: Vec<_> = failures.iter().flat_map(|(rows, _)| rows).copied().collect();
            failed.sort_unstable_by_key(|&row| writes.key(row));
            failed.dedup();
            unwritten.rows.splice(..count, failed);
            if failures.iter().any(|(_, fault)| fault.wants_smaller_calls()) {
                unwritten.most_in_call = count.div_ceil(2);
            }
            let errors = failures.into_iter().map(|(_, fault)| fault.error);
            errors.min_by_key(|error| error.kind == ErrorKind::Retry).map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    async fn write_once(
        &self,
        writes: &impl RowWrites,
        rows: &[u32],
        durability: Durability,
    ) -> Result<Vec<Failure>> {
        let map = self.regions().await?;
        let (mut by_server, mut failures) =
            (HashMap::<&Host, Vec<_>>::new(), Vec::<Failure>::new());
        let mut rest = rows;
        while let Some(&first) = rest.first() {
            let located = map.locate(writes.key(first));
            let count = located
                .as_ref()
                .map_or(1, |region| rest.partition_point(|&row| region.holds(writes.key(row))));
            let run;
            (run, rest) = rest.split_at(count);
            match located {
                Ok(region) => by_server.entry(&region.server).or_default().push((region, run)),
                Err(gap) => failures.push((run.to_vec(), gap.into())),
            }
        }
        let calls =
            by_server.iter().map(|(server, runs)| self.write_to(server, runs, writes, durability));
        failures.extend(join_all(calls).await.into_iter().flatten());
        if failures.iter().any(|(_, fault)| fault.casts_doubt_on_location()) {
            map.stale.set();
        }
        Ok(failures)
    }

    async fn write_to(
        &self,
        server: &Host,
        runs: &[(&Region, &[u32])],
        writes: &impl RowWrites,
        durability: Durability,
    ) -> Vec<Failure> {
        let all_rows = || runs.iter().flat_map(|(_, run)| *run).copied();
        let (mut action_rows, mut spans) = (Vec::new(), Vec::new());
        let body = || {
            let cell_block =
                Vec::with_capacity(all_rows().map(|row| writes.block_bytes(row)).sum());
            let mut out =
                Mutations { cell_block, durability, actions: Vec::new(), row: 0, rows: Vec::new() };
            let mut regions = Vec::new();
            for &(region, run) in runs {
                let first = out.rows.len();
                for &row in run {
                    out.row = row;
                    writes.write(row, &mut out);
                }
                spans.push(first..out.rows.len());
                let actions = std::mem::take(&mut out.actions);
                regions.push(proto::RegionAction { region: region.specifier(), actions });
            }
            action_rows = out.rows;
            (proto::MultiRequest { regions }, out.cell_block)
        };
        let reply = self
            .client
            .call((server, Service::Regions), "Multi", body)
            .await
            .map_err(Fault::without_row_data);
        let failures = reply.and_then(|(reply, _)| Ok(failures_in(&reply, &spans, &action_rows)?));
        failures.unwrap_or_else(|fault| vec![(all_rows().collect(), fault)])
    }
}

/// `spans` has the actions of each region, and `rows` the row of each action.
fn failures_in(
    reply: &proto::MultiResponse,
    spans: &[Range<usize>],
    rows: &[u32],
) -> Result<Vec<Failure>> {
    let fault = |thrown: &proto::Pair| {
        let [class, trace] =
            [&thrown.name, &thrown.value].map(|text| String::from_utf8_lossy(text));
        Fault::thrown(&class, &trace, false).without_row_data()
    };
    let (mut failures, mut is_answered) = (Vec::<Failure>::new(), vec![false; rows.len()]);
    for (region, span) in reply.regions.iter().zip(spans) {
        if let Some(thrown) = &region.exception {
            is_answered[span.clone()].fill(true);
            failures.push((rows[span.clone()].to_vec(), fault(thrown)));
            continue;
        }
        for action in &region.results {
            let index = Some(action.index as usize)
                .filter(|index| span.contains(index))
                .ok_or_else(malformed)?;
            is_answered[index] = true;
            match (&action.exception, &action.result) {
                (Some(thrown), _) => failures.push((vec![rows[index]], fault(thrown))),
                (None, result) => drop(result.as_ref().ok_or_else(malformed)?),
            }
        }
    }
    if is_answered.contains(&false) { Err(malformed()) } else { Ok(failures) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy() -> Option<proto::Pair> {
        Some(proto::Pair { name: "a.RegionTooBusyException".into(), value: "full".into() })
    }

    fn written(index: u32) -> proto::ResultOrException {
        proto::ResultOrException { index, result: Some(proto::Empty {}), exception: None }
    }

    fn failed_rows(first: Vec<proto::ResultOrException>, regions: usize) -> Result<Vec<u32>> {
        let mut all = vec![
            proto::RegionActionResult { results: first, exception: None },
            proto::RegionActionResult { results: Vec::new(), exception: busy() },
        ];
        all.truncate(regions);
        let failures =
            failures_in(&proto::MultiResponse { regions: all }, &[0..2, 2..4], &[10, 11, 12, 13])?;
        assert!(failures.iter().all(|(_, fault)| !fault.casts_doubt_on_location()));
        Ok(failures.into_iter().flat_map(|(rows, _)| rows).collect())
    }

    #[test]
    fn only_the_rows_that_failed_are_left() {
        let failed = proto::ResultOrException { index: 0, result: None, exception: busy() };
        assert_eq!(failed_rows(vec![written(1), failed], 2), Ok(vec![10, 12, 13]));
        assert_eq!(failed_rows(vec![written(1), written(0)], 2), Ok(vec![12, 13]));
    }

    #[test]
    fn a_reply_that_passes_over_a_row_acknowledges_nothing() {
        let blank = proto::ResultOrException { result: None, ..written(1) };
        for (second, regions) in
            [(written(0), 2), (written(2), 2), (written(99), 2), (blank, 2), (written(1), 1)]
        {
            assert_eq!(failed_rows(vec![written(0), second], regions), Err(malformed()));
        }
    }
}
