//! A small table for this module's own tests.

use std::sync::Arc;

use rowferry_model::cells::{CellLayout, Encoding};
use rowferry_model::schema::{TableName, TargetColumn, TargetTable, Type};

use super::format::RowFormat;

/// Every column is in the key.
pub(super) fn keyed_by(kinds: &[Type], encoding: Encoding, salt_buckets: u16) -> RowFormat {
    let column = |(source_index, kind): (usize, &Type)| TargetColumn {
        name: format!("c{source_index}"),
        kind: kind.clone(),
        nullable: false,
        is_flag: false,
        source_index,
        source_name: format!("c{source_index}"),
    };
    RowFormat::new(
        Arc::new(TargetTable {
            name: "t".into(),
            source: TableName { schema: "db".into(), name: "t".into() },
            columns: kinds.iter().enumerate().map(column).collect(),
            key: (0..kinds.len()).collect(),
            cells: CellLayout { encoding, salt_buckets, ..CellLayout::default() },
            may_adopt: false,
        }),
        false,
    )
}
