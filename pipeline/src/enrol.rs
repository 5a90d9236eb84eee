//! Brings the state and the target in line with a plan that has passed its checks.
//!
//! A crash between any two steps is harmless: the owner's mark is durable before a table bears
//! it, a stale record is gone or dirty before its table is claimed anew, and no row is written to a table
//! that has no record.

use std::collections::{BTreeMap, BTreeSet};

use rowferry_model::error::REMAKE_TABLE;
use rowferry_model::log::Position;
use rowferry_model::scan::Source;
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::{Claim, Sink};
use rowferry_model::state::{
    Checkpoint, CopyProgress, Dirty, Identity, Redo, Shape, State, TableState, Update, Upkeep,
};
use rowferry_model::time::Version;
use rowferry_model::{Error, Result};

use crate::admission::{retired, shape};
use crate::context::Context;
use crate::sample::SourceSampler;
use crate::upkeep::LOOK_INTERVAL;
use crate::{PlannedTable, Report};

/// Ties the state to its source and target. Each table that does not resume is marked dirty or forgotten.
pub(crate) async fn bind(
    context: &Context,
    source: &dyn Source,
    sink: &dyn Sink,
    report: &Report,
    log_end: &Position,
) -> Result<()> {
    let (Context { ledger, runtime, .. }, settings) = (context, context.settings());
    let mut updates = vec![Update::Halt(None), Update::WritesEnd(None)];
    let identity = ledger.read(|state| state.identity.clone()).unwrap_or_else(|| Identity {
        name: settings.name.clone(),
        owner: format!("{}/{:016x}", settings.name, runtime.random()),
        source: String::new(),
        target: sink.identity(),
    });
    updates.push(Update::Identity(Identity { source: source.identity(), ..identity }));
    // With no table to keep current, nothing before the log's end matters.
    if report.resumed.is_empty() {
        let start = Checkpoint { position: log_end.clone(), current_at: runtime.now() };
        updates.push(Update::Checkpoint(start));
    }
    for (name, mut record) in ledger.read(|state| state.tables.clone()) {
        let source = &record.shape.source;
        if report.resumed.contains(&name) {
            continue;
        } else if let Some(dirty) = report.redone.get(&name) {
            record.upkeep.dirty = Some(dirty.clone());
            updates.push(Update::Table(name, Some(Box::new(record))));
            continue;
        } else if report.dropped.contains(source) {
            tracing::warn!(
                "table {source} was dropped or renamed; the rows of {name} in the target stay as they are"
            );
            updates.push(Update::Dropped(name.clone(), Some(source.clone())));
        } else if report.plan.tables.iter().all(|table| table.target.name != name) {
            tracing::warn!(
                "{name} is no longer replicated; its rows in the target stay as they are"
            );
        }
        updates.push(Update::Table(name, None));
    }
    let listed = ledger.read(|state| state.dropped.clone());
    updates.extend(
        listed
            .into_iter()
            .filter(|(_, source)| !report.dropped.contains(source))
            .map(|(name, _)| Update::Dropped(name, None)),
    );
    ledger.commit(updates).await
}

/// Claims and records the tables of the plan that do not resume, and adds new columns to those that do.
pub(crate) async fn tables(
    context: &Context,
    source: &dyn Source,
    sink: &dyn Sink,
    Report { plan, resumed, redone, imprints, succeeds_a_state, .. }: &Report,
    planned_at: &Position,
) -> Result<()> {
    let ledger = &context.ledger;
    let (old, fresh): (Vec<_>, Vec<_>) =
        plan.tables.iter().partition(|t| resumed.contains(&t.target.name));
    let is_reshaped = |table: &&PlannedTable| {
        ledger.read(|state| state.tables[&table.target.name].shape != shape(&table.target))
    };
    let (reshaped, unchanged): (Vec<_>, Vec<_>) = old.into_iter().partition(is_reshaped);
    let targets: Vec<_> = fresh.iter().chain(&reshaped).map(|table| table.target.clone()).collect();
    let (owner, mut claims) = (ledger.read(owner_of), BTreeMap::new());
    if !targets.is_empty() {
        let _waiting =
            context.monitor.waiting(format!("the target to set up {} tables", targets.len()));
        sink.claim(&targets, &owner, &SourceSampler::new(&*context.runtime, source, plan)).await?;
        claims = sink.claims(&targets).await?;
    }
    if *succeeds_a_state {
        // Its versions must all be below our floor.
        let _waiting = context.monitor.waiting("the tables' earlier owner to stop writing".into());
        context.runtime.sleep(LOOK_INTERVAL + sink.write_patience()).await;
    }
    for PlannedTable { target, .. } in unchanged {
        ledger.note_imprint(&target.name, imprints.get(&target.source));
    }
    for PlannedTable { target, .. } in reshaped {
        ledger.edit(&target.name, |record| {
            retire_columns(&record.shape, target, &mut record.upkeep);
            (record.shape, record.imprint) = (shape(target), imprints.get(&target.source).cloned());
        });
    }
    let mut queued = ledger.read(|state| {
        BTreeSet::from_iter(
            state.repairs.values().map(|repair| &repair.table).chain(state.parked.keys()).cloned(),
        )
    });
    queued.retain(|name| !resumed.contains(name));
    queued.iter().for_each(|name| ledger.clear_queues(name));
    // The log may deliver rows that only the new imprints account for.
    ledger.flush().await?;
    if fresh.is_empty() {
        return Ok(());
    }

    // Above every version so far, and above what another client wrote into a table that we adopt.
    let floor = ledger.read(|state| state.ceiling).max(Version(context.runtime.now().0));
    let mut updates = Vec::from_iter((!redone.is_empty()).then_some(Update::Ceiling(floor)));
    // The log is read once for all targets of a source table, so they must start from one place.
    let siblings: BTreeMap<_, _> = ledger.read(|state| {
        let resuming = resumed.iter().map(|name| &state.tables[name]);
        resuming.map(|table| (table.shape.source.clone(), table.since.clone())).collect()
    });
    for PlannedTable { target, source } in fresh {
        let (name, mut upkeep) = (&target.name, Upkeep::default());
        let incarnation = our_claim(&claims, name, &owner)?.incarnation.clone();
        if let Some(Dirty { reason, .. }) = redone.get(name) {
            tracing::info!("copying {name} afresh, since {reason}");
            match ledger.read(|state| {
                state.tables.get(name).filter(|record| record.incarnation == incarnation).cloned()
            }) {
                Some(earlier) => {
                    upkeep = Upkeep { dirty: None, unrepaired_rows: 0, ..earlier.upkeep };
                    retire_columns(&earlier.shape, target, &mut upkeep);
                }
                None => upkeep.came_with_rows = true,
            }
            upkeep.redo = Some(Redo { reason: reason.clone(), floor, swept: Vec::new() });
        }
        let record = TableState {
            shape: shape(target),
            incarnation,
            since: siblings.get(&target.source).unwrap_or(planned_at).clone(),
            estimated_rows: plan.sources[*source].estimated_rows,
            copy: CopyProgress::default(),
            copy_end: None,
            caught_up: false,
            imprint: imprints.get(&target.source).cloned(),
            upkeep,
        };
        updates.push(Update::Table(name.clone(), Some(Box::new(record))));
    }
    ledger.commit(updates).await
}

fn retire_columns(before: &Shape, table: &TargetTable, upkeep: &mut Upkeep) {
    for column in retired(before, &shape(table)) {
        tracing::warn!(
            "column {column} of {} is no longer replicated; its values in the target stay",
            table.name
        );
        upkeep.retired_columns.insert(column.clone());
    }
}

/// Fails unless each recorded table is still the one that we filled, and still ours.
pub(crate) fn verify_claims(state: &State, claims: &BTreeMap<String, Claim>) -> Result<()> {
    state.tables.keys().try_for_each(|name| verify_claim(state, claims, name))
}

pub(crate) fn verify_claim(
    state: &State,
    claims: &BTreeMap<String, Claim>,
    name: &str,
) -> Result<()> {
    let found = &our_claim(claims, name, &owner_of(state))?.incarnation;
    if state.tables.get(name).is_some_and(|table| table.incarnation == *found) {
        return Ok(());
    }
    Err(Error::halt(format!("the target table {name} was dropped and made again"))
        .with_fix("start rowferry again, which copies it afresh"))
}

fn owner_of(state: &State) -> String {
    state.identity.as_ref().map(|identity| identity.owner.clone()).unwrap_or_default()
}

fn our_claim<'a>(
    claims: &'a BTreeMap<String, Claim>,
    name: &str,
    owner: &str,
) -> Result<&'a Claim> {
    let Some(claim) = claims.get(name) else {
        return Err(Error::halt(format!("the target table {name} was dropped"))
            .with_fix("start rowferry again, which copies it afresh"));
    };
    match &claim.owner {
        Some(found) if found == owner => claim.flaw.clone().map_or(Ok(claim), Err),
        Some(rival) => {
            Err(Error::halt(format!("the target table {name} has another owner, pipeline {rival}"))
                .with_fix(
                    "give each pipeline its own target tables, with `to` or another target URL",
                ))
        }
        None => Err(Error::halt(format!("the target table {name} lost its owner's mark, {owner}"))
            .with_fix(format!("put the mark back; or {REMAKE_TABLE}"))),
    }
}
