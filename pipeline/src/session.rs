//! One stretch of work against one source server, under one hold of the lock and one plan.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rowferry_model::log::{Lock, Log, NewTables, Position, SubscribedTable, Subscription};
use rowferry_model::scan::Source;
use rowferry_model::schema::{SourceTable, TargetTable};
use rowferry_model::sink::{Sink, TableSink};
use rowferry_model::state::{State, TableState};
use rowferry_model::{Error, Result};

use crate::clock::Clock;
use crate::context::{Context, Live};
use crate::copy::{copy_tables, record_copy_ends};
use crate::follow::Follower;
use crate::lookout::Lookout;
use crate::survey::{Report, Survey};
use crate::{Connector, Plan, PlannedTable, enrol, upkeep};

#[derive(Clone)]
pub(crate) struct OpenTable {
    pub(crate) source: Arc<SourceTable>,
    /// The source's place in the subscription.
    pub(crate) source_index: usize,
    pub(crate) target: Arc<TargetTable>,
    pub(crate) sink: Arc<dyn TableSink>,
}

struct Session<'a> {
    context: &'a Arc<Context>,
    source: Arc<dyn Source>,
    log: Arc<dyn Log>,
    lock: Arc<dyn Lock>,
    sink: Arc<dyn Sink>,
}

/// Returns `Ok` only when asked to stop.
pub(crate) async fn run(context: &Arc<Context>, connector: &dyn Connector) -> Result<()> {
    let (source, log) = connector.source().await?;
    let lock: Arc<dyn Lock> = {
        let _waiting = context.monitor.waiting("the pipeline's lock at the source".into());
        log.lock(&context.settings.name).await?.into()
    };
    let work = async {
        let sink = connector.sink().await?;
        let session = Session { context, source, log, lock: lock.clone(), sink };
        let (report, planned_at) = session.prepare().await?;
        session.replicate(&report, planned_at).await
    };
    tokio::select! {
        biased;
        outcome = work => outcome,
        lost = upkeep::keep_lock(context, &*lock) => lost,
    }
}

impl Session<'_> {
    async fn prepare(&self) -> Result<(Report, Position)> {
        let Self { context, source, log, sink, .. } = self;
        let Context { ledger, settings, monitor, .. } = &***context;
        loop {
            let state = ledger.read(State::clone);
            let mut survey = Survey::new(settings, &state);
            let planned_at = survey.source(&**source, &**log).await?;
            survey.target(&**sink).await?;
            survey.review(&**log).await?;
            let report = survey.report;
            report.findings.warnings.iter().for_each(|warning| monitor.warn_once(warning.clone()));
            let Some(planned_at) = planned_at.filter(|_| report.findings.problems.is_empty())
            else {
                return Err(Error::from_all(&report.findings.problems));
            };
            log.flush().await?;
            enrol::bind(context, &**source, &**sink, &report, &planned_at).await?;
            let waiting = monitor.waiting(
                "the source to set up its log, which waits for the transactions open there".into(),
            );
            let new = match report.resumed.len() {
                0 => NewTables::All,
                resumed if resumed < report.plan.tables.len() => NewTables::Some,
                _ => NewTables::None,
            };
            if !log.provide(&report.plan.sources, new).await? {
                drop(waiting);
                enrol::tables(context, &**source, &**sink, &report, &planned_at).await?;
                return Ok((report, planned_at));
            }
        }
    }

    async fn replicate(&self, report: &Report, planned_at: Position) -> Result<()> {
        let (context, log, plan) = (self.context, &*self.log, &report.plan);
        let tables = self.open_tables(plan).await?;
        let start = context.ledger.position().unwrap_or_else(|| planned_at.clone());
        let mut clock = Clock::new(context.clone(), self.lock.clone(), self.sink.tick());
        let copy_version = clock.next().await?;
        let reader = log.follow(&start, self.subscription(plan, planned_at)).await?;
        upkeep::save_and_confirm(context, log).await?;
        tracing::info!(tables = tables.len(), "following the log from {start}");
        context.monitor.session_started();
        let lookout = Arc::new(Lookout::default());
        let go_live = |is_plan_confirmed| {
            let (log, lookout) = (self.log.clone(), lookout.clone());
            context.live.send_replace(Some(Live { log, is_plan_confirmed, lookout }));
        };
        go_live(false);

        let following = Follower::new(context, log, &tables).run(reader, &mut clock);
        let copying = async {
            let has_copies = |state: &State| state.tables.values().any(|t| !t.copy.is_complete());
            if log.shows_ddl() || context.ledger.read(has_copies) {
                tokio::select! {
                    biased;
                    () = context.stop.requested() => return Ok(()),
                    passed = self.pass_barrier(&start) => passed?,
                }
            }
            if log.shows_ddl() {
                self.confirm_plan(plan).await?;
            }
            go_live(true);
            copy_tables(context, &*self.source, &tables, copy_version).await
        };
        let outcome = tokio::select! {
            biased;
            outcome = futures_util::future::try_join(following, copying) => outcome.map(drop),
            failure = record_copy_ends(context, log) => failure,
            failure = upkeep::save_progress(context, log) => failure,
            failure = upkeep::watch_claims(context, &*self.sink, plan) => failure,
            failure = upkeep::measure_retained_log(context, log) => failure,
            failure = lookout.run(context, &*self.source, log, report), if !log.shows_ddl() => failure,
        };
        if outcome.is_ok() {
            // If this fails, the source only keeps its log until the next start confirms it.
            let _ = upkeep::save_and_confirm(context, log).await;
        }
        outcome.and(clock.retire().await)
    }

    async fn open_tables(&self, plan: &Plan) -> Result<Vec<OpenTable>> {
        let sinks = self.sink.open(&plan.targets()).await?;
        let tables = plan.tables.iter().zip(sinks).map(|(table, sink)| OpenTable {
            source: plan.sources[table.source].clone(),
            source_index: table.source,
            target: table.target.clone(),
            sink,
        });
        Ok(tables.collect())
    }

    fn subscription(&self, plan: &Plan, planned_at: Position) -> Subscription {
        let subscribed = |state: &State, fed: &[PlannedTable]| {
            let TableState { since, imprint, .. } = state.tables[&fed[0].target.name].clone();
            SubscribedTable { table: plan.sources[fed[0].source].clone(), since, imprint }
        };
        let context = self.context.clone();
        let tables = context
            .ledger
            .read(|state| plan.by_source().map(|fed| subscribed(state, fed)).collect());
        let selection = context.settings.selection.clone();
        let feeds: Vec<_> = plan.by_source().map(<[PlannedTable]>::to_vec).collect();
        let is_caught_up = Box::new(move |source: usize| {
            context.ledger.read(|state| {
                let record = |table: &PlannedTable| state.tables.get(&table.target.name);
                feeds[source].iter().all(|table| record(table).is_some_and(|t| t.caught_up))
            })
        });
        Subscription { tables, selection, planned_at, is_caught_up }
    }

    async fn pass_barrier(&self, checkpoint: &Position) -> Result<()> {
        let shown = Mutex::new(None);
        let show = |reason| {
            let waiting = self.context.monitor.waiting(format!("{reason} to become visible"));
            *shown.lock().expect("nothing panics here") = Some(waiting);
        };
        self.log.barrier(checkpoint, &show).await
    }

    /// A table may have been in the log, but not yet in the catalogue, when the plan was made.
    async fn confirm_plan(&self, plan: &Plan) -> Result<()> {
        let planned: BTreeSet<_> = plan.sources.iter().map(|table| &table.name).collect();
        for SourceTable { name, .. } in self.source.tables().await? {
            if self.context.settings.selection.selects(&name) && !planned.contains(&name) {
                return Err(Error::new_table(&name));
            }
        }
        Ok(())
    }
}
