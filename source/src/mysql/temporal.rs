//! MySQL's dates and times, which need not be on the calendar.

use std::fmt::Write;

use jiff::SignedDuration;
use jiff::civil::Date;
use rowferry_model::Value;
use rowferry_model::time::{MICROS_PER_DAY, MICROS_PER_SECOND};
use rowferry_model::value::IMPOSSIBLE_DATE;

const EPOCH: Date = Date::constant(1970, 1, 1);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct DateTime {
    pub(super) year: u16,
    pub(super) month: u8,
    pub(super) day: u8,
    pub(super) micros_of_day: i64,
}

pub(super) fn clock_micros(hours: i64, minutes: i64, seconds: i64, micros: i64) -> i64 {
    ((hours * 60 + minutes) * 60 + seconds) * MICROS_PER_SECOND + micros
}

/// From the packed form: hours, 6 bits each of minutes and seconds, then 24 of microseconds.
pub(super) fn unpack_time(packed: i64) -> i64 {
    let (clock, micros) = (packed.wrapping_abs() >> 24, packed.wrapping_abs() & 0xff_ffff);
    packed.signum() * clock_micros(clock >> 12 & 0x3ff, clock >> 6 & 63, clock & 63, micros)
}

/// `-838:59:59.000000`
pub(super) fn write_time(micros: i64, out: &mut String) {
    let sign = if micros < 0 { "-" } else { "" };
    let (seconds, fraction) = (micros.abs() / MICROS_PER_SECOND, micros.abs() % MICROS_PER_SECOND);
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    let _ = write!(out, "{sign}{hours:02}:{minutes:02}:{:02}.{fraction:06}", seconds % 60);
}

impl DateTime {
    /// From the packed form: year * 13 + month, 5 bits of day, then a time with 5 bits of hours.
    pub(super) fn unpack(packed: i64) -> Self {
        let date = packed >> 41;
        Self {
            year: ((date >> 5) / 13) as u16,
            month: ((date >> 5) % 13) as u8,
            day: (date & 31) as u8,
            micros_of_day: unpack_time(packed & ((1 << 41) - 1)),
        }
    }

    pub(super) fn write_date(self, out: &mut String) {
        let _ = write!(out, "{:04}-{:02}-{:02}", self.year, self.month, self.day);
    }

    /// `2019-00-07 12:00:00.000000`
    pub(super) fn write(self, out: &mut String) {
        self.write_date(out);
        out.push(' ');
        write_time(self.micros_of_day, out);
    }

    pub(super) fn from_timestamp(micros: i64) -> Self {
        let date = EPOCH
            .saturating_add(SignedDuration::from_hours(24 * micros.div_euclid(MICROS_PER_DAY)));
        let (year, month, day) = (date.year() as u16, date.month() as u8, date.day() as u8);
        Self { year, month, day, micros_of_day: micros.rem_euclid(MICROS_PER_DAY) }
    }

    pub(super) fn date(self, scratch: &mut String) -> Value<'_> {
        self.value(scratch, Value::Date)
    }

    pub(super) fn timestamp(self, scratch: &mut String) -> Value<'_> {
        let midnight = |days| i64::from(days) * MICROS_PER_DAY;
        self.value(scratch, |days| Value::Timestamp(midnight(days) + self.micros_of_day))
    }

    fn value(self, scratch: &mut String, from_days: impl Fn(i32) -> Value<'static>) -> Value<'_> {
        match Date::new(self.year as i16, self.month as i8, self.day as i8) {
            Ok(date) => from_days((date.duration_since(EPOCH).as_hours() / 24) as i32),
            Err(_) if self == Self::default() => Value::Null,
            Err(_) => {
                scratch.clear();
                scratch.push_str(IMPOSSIBLE_DATE);
                self.write_date(scratch);
                Value::Invalid(scratch)
            }
        }
    }
}
