//! Sets of global transaction ids, with holes and tags.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

/// Who numbered a transaction: a server's UUID, and a tag that is usually empty.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    pub(super) uuid: u128,
    pub(super) tag: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Gtid {
    pub(super) origin: Origin,
    pub(super) number: u64,
}

/// Each origin's ranges are sorted, and neither overlap nor touch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct GtidSet(BTreeMap<Origin, Vec<RangeInclusive<u64>>>);

impl GtidSet {
    /// Reads the server's form, such as `uuid:1-5:7:tag:1,uuid:3`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for group in text.split(',').map(str::trim).filter(|group| !group.is_empty()) {
            let mut parts = group.split(':');
            let uuid = u128::from_str_radix(&parts.next()?.replace('-', ""), 16).ok()?;
            let mut origin = Origin { uuid, tag: String::new() };
            for part in parts {
                if part.starts_with(|c: char| c.is_ascii_digit()) {
                    let (first, last) = part.split_once('-').unwrap_or((part, part));
                    set.add_range(&origin, first.parse().ok()?..=last.parse().ok()?);
                } else {
                    origin.tag = part.to_owned();
                }
            }
        }
        Some(set)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Origin, &Vec<RangeInclusive<u64>>)> {
        self.0.iter()
    }

    pub(super) fn add(&mut self, gtid: &Gtid) {
        self.add_range(&gtid.origin, gtid.number..=gtid.number);
    }

    pub(super) fn holds(&self, gtid: &Gtid) -> bool {
        self.holds_range(&gtid.origin, &(gtid.number..=gtid.number))
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(origin, ranges)| ranges.iter().all(|r| self.holds_range(origin, r)))
    }

    fn holds_range(&self, origin: &Origin, wanted: &RangeInclusive<u64>) -> bool {
        self.0.get(origin).is_some_and(|ranges| {
            let at = ranges.partition_point(|range| range.end() < wanted.end());
            ranges.get(at).is_some_and(|range| range.start() <= wanted.start())
        })
    }

    fn add_range(&mut self, origin: &Origin, new: RangeInclusive<u64>) {
        let ranges = self.0.entry(origin.clone()).or_default();
        let first = ranges.partition_point(|range| range.end().saturating_add(1) < *new.start());
        let after = ranges.partition_point(|range| *range.start() <= new.end().saturating_add(1));
        let merged = ranges
            .drain(first..after.max(first))
            .fold(new, |all, range| *all.start().min(range.start())..=*all.end().max(range.end()));
        ranges.insert(first, merged);
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (origin, ranges)) in self.iter().enumerate() {
            let hex = format!("{:032x}", origin.uuid);
            let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
            write!(f, "{}{}", if index > 0 { "," } else { "" }, groups.join("-"))?;
            if !origin.tag.is_empty() {
                write!(f, ":{}", origin.tag)?;
            }
            for range in ranges {
                write!(f, ":{}", range.start())?;
                if range.end() > range.start() {
                    write!(f, "-{}", range.end())?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const UUID: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    #[test]
    fn reads_holes_tags_and_line_breaks() {
        let set = GtidSet::parse(&format!("{UUID}:1-5:7:blue:2,\n{UUID}:6:9")).unwrap();
        assert_eq!(set.to_string(), format!("{UUID}:1-7:9,{UUID}:blue:2"));
        assert_eq!(GtidSet::parse("nonsense:1"), None);
    }

    #[test]
    fn behaves_like_a_set_of_numbers() {
        let gtid = |number| Gtid { origin: Origin { uuid: 7, tag: String::new() }, number };
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let [(a, a_numbers), (b, b_numbers)] = [30, 4].map(|most| {
                let (mut set, mut numbers) = (GtidSet::default(), BTreeSet::new());
                for number in (0..random.usize(0..most)).map(|_| random.u64(1..15)) {
                    set.add(&gtid(number));
                    numbers.insert(number);
                }
                (set, numbers)
            });
            assert!((0..16).all(|n| a.holds(&gtid(n)) == a_numbers.contains(&n)), "seed {seed}");
            assert_eq!(a.covers(&b), a_numbers.is_superset(&b_numbers), "seed {seed}");
            assert_eq!(GtidSet::parse(&a.to_string()), Some(a), "seed {seed}");
        }
    }
}
