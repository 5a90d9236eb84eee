//! Tells a column that the log will show being added from one that has only come into view.

use std::collections::BTreeSet;

use rowferry_model::log::{Imprint, Review};
use serde::{Deserialize, Serialize};

/// Stored as it serialises.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    /// All of them, so that one which a setting brings in is not taken for new.
    columns: BTreeSet<String>,
    /// New since the imprint before. The reader casts doubt on the table unless it meets their ADD.
    pub(super) awaited: BTreeSet<String>,
}

impl Record {
    pub(super) fn of(imprint: Option<&Imprint>) -> Option<Self> {
        serde_json::from_str(&imprint?.0).ok()
    }
}

pub(super) fn renew(columns: BTreeSet<String>, earlier: Option<&Imprint>) -> Review {
    let new_columns =
        Record::of(earlier).map(|earlier| &columns - &earlier.columns).unwrap_or_default();
    let record = Record { columns, awaited: new_columns.clone() };
    Review {
        imprint: serde_json::to_string(&record).ok().map(Imprint),
        unseen_change: None,
        new_columns,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_that_state_format_3_stores_reads_whole() {
        let stored = Imprint(r#"{"columns":["a"],"awaited":["a"]}"#.into());
        let review = renew(["a".into(), "b".into()].into(), Some(&stored));
        assert_eq!(review.imprint.unwrap().0, r#"{"columns":["a","b"],"awaited":["b"]}"#);
    }
}
