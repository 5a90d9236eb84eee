//! What `verify` shows. Its JSON form is a public contract.

use serde::{Deserialize, Serialize};

/// For each table. All are counted.
const MOST_LISTED: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Missing,
    Extra,
    Different,
    /// The target cannot hold the source's row.
    BadRow,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::Missing, Self::Extra, Self::Different, Self::BadRow];

    pub fn label(self) -> &'static str {
        ["missing", "extra", "different", "bad_row"][self as usize]
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Difference {
    pub kind: Fault,
    /// As the target has it. For a bad row, the cause with the source's key.
    pub key: String,
    pub columns: Vec<String>,
    /// Those in which it is wrong. Empty for a target that has none.
    pub data_centres: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Verdict {
    pub table: String,
    pub rows: u64,
    pub missing: u64,
    pub extra: u64,
    pub different: u64,
    pub bad_rows: u64,
    pub repaired: u64,
    /// Why the comparison did not finish.
    pub error: Option<String>,
    pub differences: Vec<Difference>,
}

impl Verdict {
    pub fn count(&self, kind: Fault) -> u64 {
        [self.missing, self.extra, self.different, self.bad_rows][kind as usize]
    }

    /// Whether every value was compared, and is equal now.
    pub fn is_equal(&self) -> bool {
        self.error.is_none()
            && Fault::ALL.map(|kind| self.count(kind)).iter().sum::<u64>() == self.repaired
    }

    pub(super) fn add(&mut self, difference: Difference) {
        *[&mut self.missing, &mut self.extra, &mut self.different, &mut self.bad_rows]
            [difference.kind as usize] += 1;
        if self.differences.len() < MOST_LISTED {
            self.differences.push(difference);
        }
    }
}
