//! What to do about bad rows and schema changes, and when to verify.

use std::num::NonZeroU64;
use std::time::Duration;

use rowferry_model::{Error, Result};
use serde::Deserialize;
use toml::Spanned;

const USUAL_ROWS_PER_SECOND: NonZeroU64 = NonZeroU64::new(10_000).expect("it is not zero");

#[derive(Debug, Clone, Copy)]
pub struct VerifySchedule {
    pub every: Duration,
    pub max_rows_per_second: NonZeroU64,
    pub repair: bool,
}

#[derive(Deserialize)]
#[serde(expecting = "a section with `every`")]
pub(crate) struct VerifySection {
    pub(crate) every: Spanned<String>,
    max_rows_per_second: Option<NonZeroU64>,
    #[serde(default)]
    repair: bool,
}

impl VerifySection {
    pub(crate) fn schedule(&self) -> Result<VerifySchedule> {
        let every = humantime::parse_duration(self.every.get_ref())
            .ok()
            .filter(|every| every.as_secs() > 0);
        Ok(VerifySchedule {
            every: every.ok_or_else(|| {
                Error::config("`every` must be a second or more, with its unit, such as \"24h\"")
            })?,
            max_rows_per_second: self.max_rows_per_second.unwrap_or(USUAL_ROWS_PER_SECOND),
            repair: self.repair,
        })
    }
}

/// Whether a setting with two values has the one that is not its default.
pub(crate) fn is_other(setting: &str, value: &str, [usual, other]: [&str; 2]) -> Result<bool> {
    match [usual, other].iter().position(|known| known.eq_ignore_ascii_case(value)) {
        Some(at) => Ok(at == 1),
        None => Err(Error::config(format!("`{setting}` must be {usual:?} or {other:?}"))),
    }
}
