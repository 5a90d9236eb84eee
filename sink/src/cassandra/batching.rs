//! Groups writes into batches that cost Cassandra least and draw no warning. No I/O.
//!
//! Its CPU is the limit on a copy. Ten writes in a batch cost about half as much as ten alone, and
//! less again in token order, which keeps the memtable's search paths in cache.

use std::ops::Range;

use super::limits::Limits;

/// Cassandra sets no size for a batch within one partition. These keep one from holding it long.
const PARTITION_BATCH_BYTES: usize = 64 << 10;
const MOST_WRITES_IN_BATCH: usize = 200;

/// What Cassandra counts for a row and for a cell beyond their contents, when it sizes a batch.
pub(super) const ROW_OVERHEAD: usize = 48;
pub(super) const CELL_OVERHEAD: usize = 20;

/// One encoded row, as ranges of a shared buffer.
#[derive(Debug, Clone)]
pub(super) struct Write {
    pub(super) cells: Range<usize>,
    pub(super) partition_key: Range<usize>,
    pub(super) is_delete: bool,
    /// Its size as Cassandra counts it, or a little more.
    pub(super) weight: usize,
    pub(super) token: i64,
    /// Equal for writes that have the same replicas.
    pub(super) replicas: u128,
}

/// Sorts `writes`, and gives the stretches of them that each make a batch.
pub(super) fn cut(writes: &mut [Write], buffer: &[u8], limits: Limits) -> Vec<Range<usize>> {
    writes.sort_unstable_by_key(|write| (write.replicas, write.token));
    let partition = |write: &Write| &buffer[write.partition_key.clone()];
    let mut batches: Vec<Range<usize>> = Vec::new();
    let (mut partitions, mut weight) = (0, 0);
    for (at, write) in writes.iter().enumerate() {
        if let Some(batch) = batches.last_mut() {
            let previous = &writes[at - 1];
            let same_partition =
                previous.token == write.token && partition(previous) == partition(write);
            partitions += usize::from(!same_partition);
            weight += write.weight;
            let fits = match partitions {
                1 => weight <= PARTITION_BATCH_BYTES.min(limits.mutation_bytes),
                _ => weight <= limits.batch_bytes && partitions <= limits.batch_partitions,
            };
            if fits && previous.replicas == write.replicas && batch.len() < MOST_WRITES_IN_BATCH {
                batch.end += 1;
                continue;
            }
        }
        batches.push(at..at + 1);
        (partitions, weight) = (1, write.weight);
    }
    batches
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn write(partition: usize, replicas: usize, weight: usize) -> Write {
        Write {
            cells: 0..0,
            partition_key: partition..partition + 1,
            is_delete: false,
            weight,
            token: partition as i64,
            replicas: (partition % replicas) as u128,
        }
    }

    #[test]
    fn batches_hold_each_write_once_and_stay_under_the_thresholds() {
        let buffer: Vec<u8> = (0..=255).collect();
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (partitions, heaviest) = (random.usize(1..256), random.usize(100..9000));
            let mut writes: Vec<_> = (0..500)
                .map(|_| write(random.usize(0..partitions), 3, random.usize(50..heaviest)))
                .collect();
            let batches = cut(&mut writes, &buffer, Limits::DEFAULT);
            assert!(batches.iter().cloned().flatten().eq(0..500), "seed {seed}");
            for batch in batches.into_iter().map(|range| &writes[range]) {
                let tokens: BTreeSet<_> = batch.iter().map(|write| write.token).collect();
                let weight: usize = batch.iter().map(|write| write.weight).sum();
                assert!(tokens.len() == 1 || (tokens.len() <= 10 && weight <= 5120), "seed {seed}");
                assert!(
                    batch.iter().all(|write| write.replicas == batch[0].replicas),
                    "seed {seed}"
                );
            }
        }
    }

    #[test]
    fn batches_are_as_full_as_allowed() {
        let buffer: Vec<u8> = (0..=255).collect();
        let sizes = |mut writes: Vec<Write>| -> Vec<usize> {
            cut(&mut writes, &buffer, Limits::DEFAULT).iter().map(Range::len).collect()
        };
        assert_eq!(sizes((0..25).map(|key| write(key, 1, 500)).collect()), [10, 10, 5]);
        assert_eq!(sizes((0..100).map(|_| write(7, 1, 500)).collect()), [100]);
    }
}
