//! Decides how a table joins a session, from what the state and the target say of it. No I/O.
//!
//! A table resumes only if it is the very table that this state filled, from the same columns.
//! Any other must be missing or empty: rows that the log never touched would stay for ever.

use rowferry_model::Error;
use rowferry_model::error::COPY_TABLE_AFRESH;
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::Claim;
use rowferry_model::state::{ColumnShape, Shape, TableState};

#[derive(Debug, PartialEq)]
pub(crate) enum Admission {
    Resume,
    Copy,
    /// Holds the refusal for a table that has rows.
    CopyIfEmpty(Error),
    Refuse(Error),
}

pub(crate) fn admit(
    table: &TargetTable,
    recorded: Option<&TableState>,
    claim: Option<&Claim>,
    our_mark: Option<&str>,
) -> Admission {
    let Some(claim) = claim else { return Admission::Copy };
    let name = &table.name;
    let Some(owner) = claim.owner.as_deref() else {
        return Admission::CopyIfEmpty(
            Error::config(format!(
                "the target table {name} holds rows that rowferry did not write"
            ))
            .with_fix("empty or drop it, or choose another table with `to`"),
        );
    };
    if Some(owner) != our_mark {
        return Admission::Refuse(
            Error::config(format!("the target table {name} has another owner, pipeline {owner}"))
                .with_fix(
                    "use that pipeline's state directory, or choose another table with `to`; \
                     if its state is lost, drop the table",
                ),
        );
    }
    match recorded.filter(|recorded| recorded.incarnation == claim.incarnation) {
        Some(recorded) if recorded.shape == shape(table) => Admission::Resume,
        Some(recorded) => Admission::Refuse(
            Error::halt(format!(
                "table {} no longer matches its copy {name}: {}",
                table.source,
                difference(&recorded.shape, &shape(table))
            ))
            .with_fix(format!("if you changed its settings, undo that; or {COPY_TABLE_AFRESH}")),
        ),
        None => Admission::CopyIfEmpty(
            Error::config(format!("the target table {name} holds rows that were not kept current"))
                .with_fix(COPY_TABLE_AFRESH),
        ),
    }
}

pub(crate) fn shape(table: &TargetTable) -> Shape {
    let mut columns: Vec<ColumnShape> = (table.columns.iter())
        .map(|c| ColumnShape {
            from: c.source_name.clone(),
            to: c.name.clone(),
            kind: c.kind.clone(),
        })
        .collect();
    columns.sort_by(|a, b| a.from.cmp(&b.from));
    let key = table.key.iter().map(|&at| table.columns[at].source_name.clone()).collect();
    Shape { source: table.source.clone(), columns, key }
}

fn difference(before: &Shape, now: &Shape) -> String {
    let only_in = |one: &Shape, other: &Shape| {
        one.columns.iter().find(|column| !other.columns.contains(column)).map(|c| c.from.clone())
    };
    if before.source != now.source {
        return format!("that was copied from {}", before.source);
    }
    match only_in(now, before).or_else(|| only_in(before, now)) {
        Some(column) => format!("column {column} was added, removed, renamed or retyped"),
        None => "its key changed".to_owned(),
    }
}
