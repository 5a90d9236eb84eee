//! Decides how a table joins a session, from what the state and the target say of it. No I/O.
//!
//! A table resumes only if it is the very table that this state filled, and every value in it is
//! still right. One of ours that is not is copied over and swept. Any other must be missing or
//! empty, unless a person hands it over.

use std::collections::BTreeSet;

use rowferry_model::Error;
use rowferry_model::error::REMAKE_TABLE;
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::Claim;
use rowferry_model::state::{ColumnShape, Shape, TableState};

#[derive(Debug, PartialEq)]
pub(crate) enum Admission {
    /// Unless its definition has changed, which is judged later.
    Resume,
    Copy,
    /// If it has rows, they are copied over for this reason, or it is refused.
    CopyIfEmpty(Result<&'static str, Error>),
    Refuse(Error),
}

pub(crate) fn admit(
    table: &TargetTable,
    recorded: Option<&TableState>,
    claim: Option<&Claim>,
    pipeline: &str,
    our_mark: Option<&str>,
) -> Admission {
    let Some(claim) = claim else { return Admission::Copy };
    let name = &table.name;
    let Some(owner) = claim.owner.as_deref() else {
        let refusal = Error::config(format!("the target table {name} holds rows that rowferry did not write"))
            .with_fix(format!("choose another table with `to`, or empty it; or replace its rows with `rowferry run --adopt {name}`"));
        return Admission::CopyIfEmpty(if table.may_adopt {
            Ok("it was adopted")
        } else {
            Err(refusal)
        });
    };
    if Some(owner) != our_mark {
        let is_namesake = owner.split_once('/').is_some_and(|(found, _)| found == pipeline);
        let fix = match (is_namesake, table.may_adopt) {
            (true, true) => return Admission::CopyIfEmpty(Ok("it was adopted")),
            (true, false) => {
                format!("if its state is lost or torn down, `rowferry run --adopt {name}`")
            }
            (false, _) => "if that pipeline is gone, drop the table".into(),
        };
        return Admission::Refuse(
            Error::config(format!("the target table {name} has another owner, pipeline {owner}"))
                .with_fix(format!(
                    "use that pipeline's state directory, or choose another table with `to`; {fix}"
                )),
        );
    }
    let Some(recorded) = recorded.filter(|recorded| recorded.incarnation == claim.incarnation)
    else {
        return Admission::CopyIfEmpty(Ok("its rows were not kept current"));
    };
    let (before, now) = (&recorded.shape, shape(table));
    let is_requested = recorded.upkeep.dirty.as_ref().is_some_and(|dirty| dirty.is_requested);
    let (change, fix) = if before.source != now.source && !is_requested {
        (format!("that was copied from {}", before.source), "run `rowferry recopy` on it")
    } else if target_key(before) != target_key(&now) {
        let [old, new] = [before, &now].map(|shape| target_key(shape).join(", "));
        (
            format!("its key changed from ({old}) to ({new})"),
            "if a key column was renamed, keep its old name with `rename`",
        )
    } else {
        return Admission::Resume;
    };
    let cause = format!("table {} no longer matches its copy {name}: {change}", table.source);
    Admission::Refuse(Error::halt(cause).with_fix(format!("{fix}; or {REMAKE_TABLE}")))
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

fn target_key(shape: &Shape) -> Vec<&str> {
    let column = |from: &String| shape.columns.iter().find(|column| column.from == *from);
    shape.key.iter().filter_map(column).map(|column| column.to.as_str()).collect()
}

/// Columns that `before` fills and `now` does not.
pub(crate) fn retired<'a>(before: &'a Shape, now: &Shape) -> impl Iterator<Item = &'a String> {
    before
        .columns
        .iter()
        .map(|column| &column.to)
        .filter(|name| now.columns.iter().all(|column| column.to != **name))
}

/// Why the rows that the target holds do not suit the shape `now`. The log fills `new_columns`.
pub(crate) fn needs_copy(
    recorded: &TableState,
    now: &Shape,
    new_columns: &BTreeSet<String>,
) -> Option<String> {
    let (before, upkeep) = (&recorded.shape, &recorded.upkeep);
    let reason = |column: &ColumnShape| {
        let was_filled = before.columns.iter().any(|earlier| earlier.to == column.to);
        let may_hold_values =
            was_filled || upkeep.came_with_rows || upkeep.retired_columns.contains(&column.to);
        let change = match before.columns.iter().find(|earlier| earlier.from == column.from) {
            Some(earlier) if earlier == column => return None,
            None if new_columns.contains(&column.from) && !may_hold_values => return None,
            None => "added or renamed",
            Some(earlier) if earlier.kind != column.kind => "retyped",
            Some(_) => "renamed",
        };
        Some(format!("column {} was {change}", column.from))
    };
    now.columns.iter().find_map(reason)
}
