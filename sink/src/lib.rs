//! The stores that rowferry writes. Adapters classify errors and never retry.

pub mod cassandra;
pub mod hbase;
mod java_numbers;
mod sqoop_text;

use std::time::Duration;

/// Neither target has a compare-and-set for a schema. Two rivals that both found a table unowned
/// have both written their mark by then, so at most one of them reads its own.
const CLAIM_SETTLING: Duration = Duration::from_secs(1);

#[cfg(test)]
fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}
