//! Where a new table's regions begin. No I/O.

use rowferry_model::sink::KeySample;

use super::format::RowFormat;

/// Enough to keep a server's cores busy, and to let the balancer even servers out.
const REGIONS_PER_SERVER: u64 = 2;
const LEAST_REGION_ROWS: u64 = 20_000;

/// Of the source's bytes. Cells take a few times as many, and HBase splits a region at 10 GiB.
const MOST_REGION_BYTES: u64 = 2 << 30;
const MOST_REGIONS: u64 = 1024;

/// A region's name holds its first key, and must itself fit in a row key.
const MOST_SPLIT_KEY_BYTES: usize = 1024;

pub(super) fn by_salt(buckets: u16) -> Vec<Vec<u8>> {
    (1..buckets).map(|bucket| vec![bucket as u8]).collect()
}

pub(super) fn by_sample(format: &RowFormat, sample: &KeySample, servers: usize) -> Vec<Vec<u8>> {
    let (table, mut keys) = (&format.table, Vec::new());
    for rows in &sample.keys {
        let (row, mut key) = (table.row_with_key(rows, 0), Vec::new());
        // The copy reports a bad key when it comes to it.
        if format.write_key(&row, &mut key).is_ok() {
            key.truncate(MOST_SPLIT_KEY_BYTES);
            keys.push(key);
        }
    }
    keys.sort();
    let for_speed =
        (sample.table_rows / LEAST_REGION_ROWS).min(servers as u64 * REGIONS_PER_SERVER);
    let regions = for_speed.max(sample.table_bytes / MOST_REGION_BYTES).min(MOST_REGIONS) as usize;
    let mut starts: Vec<_> =
        (1..regions).filter_map(|n| keys.get(n * keys.len() / regions)).cloned().collect();
    starts.dedup();
    starts
}

#[cfg(test)]
mod tests {
    use rowferry_model::cells::Encoding;
    use rowferry_model::schema::Type;
    use rowferry_model::{Rows, Value};

    use super::*;
    use crate::hbase::testing::keyed_by;

    fn starts(table_rows: u64, table_bytes: u64, servers: usize) -> Vec<String> {
        let sampled = |id: i64| {
            let mut rows = Rows::new(1);
            rows.push_row();
            rows.set(0, Value::Int(id));
            rows
        };
        let sample = KeySample { keys: (1..=20).map(sampled).collect(), table_rows, table_bytes };
        let format = keyed_by(&[Type::Int { bits: 64 }], Encoding::Text, 0);
        by_sample(&format, &sample, servers)
            .into_iter()
            .map(|key| String::from_utf8(key).unwrap())
            .collect()
    }

    #[test]
    fn regions_follow_the_encoded_order_and_the_tables_size() {
        assert_eq!(starts(1_000_000, 1 << 20, 2), ["14", "19", "5"]);
        assert_eq!(starts(30_000, 1 << 20, 50), [""; 0]);
        assert_eq!(starts(1_000_000, 10 << 30, 1).len(), 4);
    }
}
