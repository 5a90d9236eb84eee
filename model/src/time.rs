//! Instants and versions, both in microseconds since 1970.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// A reading of a wall clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WallTime(pub i64);

impl WallTime {
    /// Zero if `earlier` is in fact later, since wall clocks step back.
    pub fn since(self, earlier: WallTime) -> Duration {
        Duration::from_micros(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }
}

/// The timestamp of a write. Of two writes to one cell, the target keeps the higher version.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub i64);

/// The year, month and day so many days after 1970-01-01, in any era. The year 0 is 1 BC.
#[inline]
pub fn civil_date(days: i64) -> (i64, u8, u8) {
    // The calendar repeats after 400 years.
    const DAYS_IN_CYCLE: i64 = 146_097;
    let in_cycle = jiff::Timestamp::from_second(days.rem_euclid(DAYS_IN_CYCLE) * 86_400);
    let date = jiff::tz::Offset::UTC.to_datetime(in_cycle.expect("400 years are in range")).date();
    (
        i64::from(date.year()) + 400 * days.div_euclid(DAYS_IN_CYCLE),
        date.month() as u8,
        date.day() as u8,
    )
}
