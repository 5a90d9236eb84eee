//! Brings the state and the target in line with a plan that has passed its checks.
//!
//! A crash between any two steps is harmless: the owner's mark is durable before a table bears
//! it, a stale record is gone before its table is claimed anew, and no row is written to a table
//! that has no record.

use std::collections::BTreeMap;

use rowferry_model::error::COPY_TABLE_AFRESH;
use rowferry_model::log::Position;
use rowferry_model::scan::Source;
use rowferry_model::sink::{Claim, Sink};
use rowferry_model::state::{Checkpoint, CopyProgress, Identity, State, TableState, Update};
use rowferry_model::{Error, Result};

use crate::Report;
use crate::admission::shape;
use crate::context::Context;
use crate::sample::SourceSampler;

/// Ties a new state to its source and target, and forgets every table that does not resume.
pub(crate) async fn bind(
    context: &Context,
    source: &dyn Source,
    sink: &dyn Sink,
    report: &Report,
    log_end: &Position,
) -> Result<()> {
    let Context { ledger, settings, runtime, .. } = context;
    let mut updates = vec![Update::Halt(None)];
    if ledger.read(|state| state.identity.is_none()) {
        updates.push(Update::Identity(Identity {
            name: settings.name.clone(),
            owner: format!("{}/{:016x}", settings.name, runtime.random()),
            source: source.identity(),
            target: sink.identity(),
        }));
    }
    // With no table to keep current, nothing before the log's end matters.
    if report.resumed.is_empty() {
        let start = Checkpoint { position: log_end.clone(), current_at: runtime.now() };
        updates.push(Update::Checkpoint(start));
    }
    let mut forgotten = ledger.read(|state| state.tables.keys().cloned().collect::<Vec<_>>());
    forgotten.retain(|name| !report.resumed.contains(name));
    for name in forgotten {
        if report.plan.tables.iter().all(|table| table.target.name != name) {
            tracing::warn!(
                "{name} is no longer replicated; its rows in the target stay as they are"
            );
        }
        updates.push(Update::Table(name, None));
    }
    ledger.commit(updates).await
}

/// Claims and records the tables of the plan that do not resume.
pub(crate) async fn tables(
    context: &Context,
    source: &dyn Source,
    sink: &dyn Sink,
    Report { plan, resumed, imprints, .. }: &Report,
    planned_at: &Position,
) -> Result<()> {
    let ledger = &context.ledger;
    let (old, fresh): (Vec<_>, Vec<_>) =
        plan.tables.iter().partition(|t| resumed.contains(&t.target.name));
    for table in old {
        ledger.note_imprint(&table.target.name, imprints.get(&table.target.source));
    }
    // The log may deliver rows that only the new imprints account for.
    ledger.flush().await?;
    if fresh.is_empty() {
        return Ok(());
    }

    let owner = ledger.read(owner_of);
    let targets: Vec<_> = fresh.iter().map(|table| table.target.clone()).collect();
    let _waiting = context.monitor.waiting(format!("the target to set up {} tables", fresh.len()));
    sink.claim(&targets, &owner, &SourceSampler::new(&*context.runtime, source, plan)).await?;
    let claims = sink.claims(&targets).await?;
    // The log is read once for all targets of a source table, so they must start from one place.
    let siblings: BTreeMap<_, _> = ledger.read(|state| {
        state
            .tables
            .values()
            .map(|table| (table.shape.source.clone(), table.since.clone()))
            .collect()
    });
    let mut updates = Vec::new();
    for table in fresh {
        let record = TableState {
            shape: shape(&table.target),
            incarnation: our_claim(&claims, &table.target.name, &owner)?.incarnation.clone(),
            since: siblings.get(&table.target.source).unwrap_or(planned_at).clone(),
            estimated_rows: plan.sources[table.source].estimated_rows,
            copy: CopyProgress::default(),
            copy_end: None,
            caught_up: false,
            imprint: imprints.get(&table.target.source).cloned(),
        };
        updates.push(Update::Table(table.target.name.clone(), Some(Box::new(record))));
    }
    ledger.commit(updates).await
}

/// Fails unless each recorded table is still the one that we filled, and still ours.
pub(crate) fn verify_claims(state: &State, claims: &BTreeMap<String, Claim>) -> Result<()> {
    let owner = owner_of(state);
    for (name, table) in &state.tables {
        if our_claim(claims, name, &owner)?.incarnation != table.incarnation {
            return Err(Error::halt(format!("the target table {name} was dropped and made again"))
                .with_fix(COPY_TABLE_AFRESH));
        }
    }
    Ok(())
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
            .with_fix(format!("put the mark back; or {COPY_TABLE_AFRESH}"))),
    }
}
