//! Brings together the records that share a key, in bounded memory, however many there are.
//!
//! Records go into piles by a hash of their key, and a pile goes to a scratch file as it grows. One
//! that is too large to sort is dealt into piles again.

use std::hash::BuildHasher;
use std::io::{self, BufReader, Read, Seek};
use std::sync::Arc;

use hashbrown::DefaultHashBuilder;
use rowferry_model::state::{Scratch, Store};
use rowferry_model::{Error, Result};

const PILES: usize = 32;
const HEAD_BYTES: usize = 1 + 8 + 4 + 4;

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) buffer_bytes: usize,
    pub(super) sorted_bytes: u64,
}

pub(super) const USUAL_SIZES: Sizes = Sizes { buffer_bytes: 256 << 10, sorted_bytes: 24 << 20 };

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Record<'a> {
    pub(super) origin: u8,
    pub(super) digest: u64,
    pub(super) key: &'a [u8],
    pub(super) source_key: &'a [u8],
}

impl<'a> Record<'a> {
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.push(self.origin);
        out.extend(self.digest.to_le_bytes());
        [self.key, self.source_key]
            .iter()
            .for_each(|part| out.extend((part.len() as u32).to_le_bytes()));
        [self.key, self.source_key].iter().for_each(|part| out.extend_from_slice(part));
    }

    /// Each record that [`Record::write`] has put into `bytes`.
    pub(super) fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (head, rest) = bytes.split_first_chunk::<HEAD_BYTES>()?;
            let (key, rest) = rest.split_at_checked(lengths(head)[0])?;
            let source_key;
            (source_key, bytes) = rest.split_at_checked(lengths(head)[1])?;
            Some(Self {
                origin: head[0],
                digest: u64::from_le_bytes(*head[1..].first_chunk()?),
                key,
                source_key,
            })
        })
    }
}

fn lengths(head: &[u8; HEAD_BYTES]) -> [usize; 2] {
    [9, 13].map(|at| u32::from_le_bytes(std::array::from_fn(|byte| head[at + byte])) as usize)
}

#[derive(Default)]
struct Pile {
    file: Option<Box<dyn Scratch>>,
    buffer: Vec<u8>,
    bytes: u64,
}

pub(super) struct Spill {
    store: Arc<dyn Store>,
    sizes: Sizes,
    hasher: DefaultHashBuilder,
    piles: Vec<Pile>,
}

fn unusable(error: io::Error) -> Error {
    Error::halt(format!("cannot use a scratch file in the state directory: {error}"))
        .with_fix("make room there")
}

impl Spill {
    pub(super) fn new(store: Arc<dyn Store>, sizes: Sizes) -> Self {
        let piles = std::iter::repeat_with(Pile::default).take(PILES).collect();
        Self { store, sizes, hasher: DefaultHashBuilder::default(), piles }
    }

    /// Takes records as [`Record::write`] writes them.
    pub(super) fn add(&mut self, records: &[u8]) -> Result<()> {
        for record in Record::all(records) {
            let pile = &mut self.piles[self.hasher.hash_one(record.key) as usize % PILES];
            record.write(&mut pile.buffer);
            if pile.buffer.len() >= self.sizes.buffer_bytes {
                let file = match &mut pile.file {
                    Some(file) => file,
                    empty => empty.insert(self.store.scratch()?),
                };
                file.write_all(&pile.buffer).map_err(unusable)?;
                pile.bytes += pile.buffer.len() as u64;
                pile.buffer.clear();
            }
        }
        Ok(())
    }

    /// Takes out some of the records, with all those that share their keys. No more may be added.
    pub(super) fn next_pile(&mut self) -> Result<Option<Vec<u8>>> {
        while let Some(Pile { file, mut buffer, bytes }) = self.piles.pop() {
            let Some(mut file) = file else { return Ok(Some(buffer)) };
            file.rewind().map_err(unusable)?;
            if bytes <= self.sizes.sorted_bytes {
                buffer.reserve_exact(bytes as usize);
                file.read_to_end(&mut buffer).map_err(unusable)?;
                return Ok(Some(buffer));
            }
            self.deal_again(BufReader::new(file), bytes, buffer)?;
        }
        Ok(None)
    }

    fn deal_again(
        &mut self,
        mut file: impl Read,
        mut bytes: u64,
        mut record: Vec<u8>,
    ) -> Result<()> {
        let mut finer = Self::new(self.store.clone(), self.sizes);
        let mut last = Vec::new();
        finer.add(&record)?;
        while bytes > 0 {
            let mut head = [0; HEAD_BYTES];
            file.read_exact(&mut head).map_err(unusable)?;
            record.clear();
            record.extend(head);
            record.resize(HEAD_BYTES + lengths(&head).iter().sum::<usize>(), 0);
            file.read_exact(&mut record[HEAD_BYTES..]).map_err(unusable)?;
            bytes = bytes.saturating_sub(record.len() as u64);
            // One key that is written over and over would never fit, but its records are all alike.
            if record != last {
                finer.add(&record)?;
                std::mem::swap(&mut record, &mut last);
            }
        }
        self.piles.extend(finer.piles);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::testing::World;

    #[test]
    fn each_key_comes_out_whole_in_one_pile_of_bounded_size() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut spill =
                Spill::new(World::new(), Sizes { buffer_bytes: 100, sorted_bytes: 500 });
            let mut expected = BTreeMap::<Vec<u8>, Vec<u64>>::new();
            for digest in 0..5000 {
                let is_hot = random.bool();
                let (key, mut record) = (
                    if is_hot { "hot".into() } else { random.u16(..2000).to_string() },
                    Vec::new(),
                );
                let digest = if is_hot { 0 } else { digest };
                Record { origin: 1, digest, key: key.as_bytes(), source_key: b"s" }
                    .write(&mut record);
                spill.add(&record).unwrap();
                expected.entry(key.into_bytes()).or_default().push(digest);
            }
            while let Some(pile) = spill.next_pile().unwrap() {
                assert!(pile.len() < 700, "seed {seed}");
                let mut found = BTreeMap::<_, Vec<u64>>::new();
                Record::all(&pile)
                    .for_each(|record| found.entry(record.key).or_default().push(record.digest));
                for (key, mut digests) in found {
                    let mut wanted = expected.remove(key).unwrap();
                    digests.sort_unstable();
                    [&mut digests, &mut wanted].into_iter().for_each(Vec::dedup);
                    assert_eq!(digests, wanted, "seed {seed}");
                }
            }
            assert!(expected.is_empty(), "seed {seed}");
        }
    }
}
