//! Takes rows at even distances through a table, in short queries, and counts it on the way.

use rowferry_model::Result;
use rowferry_model::scan::{Scan, Scanner, Split};
use rowferry_model::sink::KeySample;

use crate::planner::rows_in_split;

/// What a small table gets. One that is larger than its estimate, or than this many splits, gets more.
const USUAL_SAMPLES: u64 = 64;
const MOST_SAMPLES: usize = 2048;
const MOST_KEYS: usize = 32 * MOST_SAMPLES;
const LEAST_STRIDE_ROWS: u64 = 8192;

/// For a table whose statistics give no size.
const LEAST_ROW_BYTES: u64 = 32;

/// Once it is out of time, the sample is of the part that it has passed.
pub async fn sample(
    scanner: &mut dyn Scanner,
    scan: &Scan,
    has_time: impl Fn() -> bool + Send,
) -> Result<KeySample> {
    let row_bytes = scan.estimated_row_bytes.max(LEAST_ROW_BYTES);
    let stride =
        (scan.estimated_rows / USUAL_SAMPLES).max(LEAST_STRIDE_ROWS).min(rows_in_split(row_bytes));
    let (mut kept, mut keep_every, mut last, mut strides) = (Vec::new(), 1, None, 0);
    // With no index to give the key's order, each step would sort the table.
    while scan.is_indexed() && has_time() {
        let next = scanner.bound_after(scan, last.as_ref(), stride).await?;
        let Some(bound) = next.filter(|next| Some(next) != last.as_ref()) else { break };
        strides += 1;
        if strides % keep_every == 0 {
            kept.push(bound.clone());
        }
        if kept.len() == MOST_SAMPLES {
            kept = kept.into_iter().skip(1).step_by(2).collect();
            keep_every *= 2;
        }
        last = Some(bound);
    }

    let mut keys = Vec::new();
    for after in kept {
        let Some(through) = scanner.bound_after(scan, Some(&after), 1).await? else { break };
        let split = Split::Range { after: Some(after), through: Some(through) };
        let mut cursor = scanner.read(scan, &split).await?;
        // A place in a partitioned table holds a row of each partition.
        while let Some(row) = cursor.next(1).await? {
            keys.push(row);
        }
        if keys.len() > MOST_KEYS {
            break;
        }
    }
    let table_rows = strides * stride;
    Ok(KeySample { keys, table_rows, table_bytes: table_rows.saturating_mul(row_bytes) })
}
