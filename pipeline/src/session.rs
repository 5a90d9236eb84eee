//! One stretch of work against one source server, under one hold of the lock and one plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowferry_model::error::Findings;
use rowferry_model::log::{Lock, Log, NewTables, Position, SubscribedTable, Subscription};
use rowferry_model::scan::Source;
use rowferry_model::schema::SourceTable;
use rowferry_model::sink::Sink;
use rowferry_model::state::{State, TableState};
use rowferry_model::time::WallTime;
use rowferry_model::{Error, ErrorKind, Result};

use crate::clock::Clock;
use crate::context::{Context, Live};
use crate::copy::{copy_tables, record_copy_ends};
use crate::follow::Follower;
use crate::health::Part;
use crate::survey::{Report, Survey};
use crate::sweep::sweep_tables;
use crate::verify::schedule;
use crate::workshop::{Closing, OpenTable, Workshop};
use crate::writer::Writer;
use crate::{Connector, Plan, PlannedTable, Settings, doubts, enrol, upkeep};

struct Session<'a> {
    context: &'a Arc<Context>,
    settings: &'a Arc<Settings>,
    source: Arc<dyn Source>,
    log: Arc<dyn Log>,
    lock: Arc<dyn Lock>,
    sink: Arc<dyn Sink>,
}

/// Returns `Ok` only when asked to drain.
pub(crate) async fn run(
    context: &Arc<Context>,
    settings: &Arc<Settings>,
    connector: &dyn Connector,
) -> Result<()> {
    let (source, log) = connector.source().await?;
    let lock: Arc<dyn Lock> = {
        let _waiting = context.monitor.waiting("the pipeline's lock at the source".into());
        log.lock(&settings.name).await?.into()
    };
    let work = async {
        let sink = connector.sink().await?;
        let session = Session { context, settings, source, log, lock: lock.clone(), sink };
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
        let Self { context, settings, source, log, sink, .. } = self;
        let Context { ledger, monitor, .. } = &***context;
        loop {
            let state = ledger.read(State::clone);
            let mut survey = Survey::new(settings, &state);
            let planned_at = survey.source(&**source, &**log).await?;
            survey.target(&**sink).await?;
            if monitor.is_first_session() {
                survey.find_emptied(&**sink).await;
            }
            survey.review(&**log).await?;
            let report = survey.report;
            if self.has_changed_since(&report).await? {
                return Err(Error::new(
                    ErrorKind::Replan,
                    "the source's tables changed as we read them",
                ));
            }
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

    /// DDL may have run between the survey's queries, or have been logged before it could be seen.
    async fn has_changed_since(&self, report: &Report) -> Result<bool> {
        if !self.log.shows_ddl() && report.findings.problems.is_empty() {
            return Ok(false);
        }
        let (catalog, selection) = (self.source.tables().await?, &self.settings.selection);
        let now = Plan::new(&catalog, selection, &report.dropped, &mut Findings::default());
        Ok(!now.has_same_sources(&report.plan))
    }

    async fn replicate(&self, report: &Report, planned_at: Position) -> Result<()> {
        let (context, log, plan) = (self.context, &*self.log, &report.plan);
        let shop = Arc::new(self.open_workshop(plan).await?);
        let closing = Closing(&shop);
        let start = context.ledger.position().unwrap_or_else(|| planned_at.clone());
        let copy_version = shop.next_version().await?;
        let reader = log.follow(&start, self.subscription(report, planned_at)).await?;
        upkeep::save_and_confirm(context, log).await?;
        tracing::info!(tables = shop.tables.len(), "following the log from {start}");
        context.monitor.session_started();
        context.proven_settings.send_replace(Some(self.settings.clone()));
        let go_live = |is_plan_confirmed| {
            context.live.send_replace(Some(Live { shop: shop.clone(), is_plan_confirmed }));
        };
        go_live(false);

        let following = Follower::new(&shop).run(reader);
        let copying = async {
            let has_copies = |state: &State| state.tables.values().any(|t| !t.copy.is_complete());
            if log.shows_ddl() || context.ledger.read(has_copies) {
                tokio::select! {
                    biased;
                    () = context.drain.requested() => return Ok(()),
                    passed = shop.pass_barrier(&start) => passed?,
                }
            }
            if log.shows_ddl() {
                self.confirm_plan(plan).await?;
            }
            go_live(true);
            copy_tables(&shop, copy_version).await
        };
        let (runtime, sweeper) = (&context.runtime, shop.clone());
        let outcome = tokio::select! {
            biased;
            outcome = futures_util::future::try_join(following, copying) => outcome.map(drop),
            failure = record_copy_ends(context, log) => failure,
            failure = upkeep::save_progress(context, log) => failure,
            failure = upkeep::watch_claims(context, &*self.sink, plan) => failure,
            failure = shop.lookout.run(&shop, report), if !log.shows_ddl() => failure,
            failure = runtime.task(async move { sweep_tables(&sweeper).await }) => failure,
            failure = runtime.task(doubts::work_off(shop.clone(), false)) => failure,
            failure = runtime.task(doubts::work_off(shop.clone(), true)) => failure,
            failure = runtime.task(schedule::keep(shop.clone())) => failure,
        };
        drop(closing);
        if outcome.is_ok() {
            // If this fails, the source only keeps its log until the next start confirms it.
            let _ = upkeep::save_and_confirm(context, log).await;
        }
        outcome.and(shop.clock.lock().await.retire().await)
    }

    async fn open_workshop(&self, plan: &Plan) -> Result<Workshop> {
        let Self { context, settings, source, log, lock, sink } = self;
        let sinks = sink.open(&plan.targets()).await?;
        let tables =
            plan.tables.iter().zip(sinks).enumerate().map(|(index, (table, sink))| OpenTable {
                index,
                source: plan.sources[table.source].clone(),
                source_index: table.source,
                target: table.target.clone(),
                sink,
            });
        let writes_end = context.unanswered.end(context.runtime.now());
        Ok(Workshop {
            context: Arc::clone(context),
            settings: Arc::clone(settings),
            source: source.clone(),
            log: log.clone(),
            sink: sink.clone(),
            tables: tables.collect(),
            clock: Clock::new(Arc::clone(context), lock.clone(), sink.tick()).into(),
            writer: Writer::new(Arc::clone(context)),
            quiet_at: WallTime(writes_end.0 + sink.write_patience().as_micros() as i64),
            flow: Default::default(),
            lookout: Default::default(),
            watches: Default::default(),
            is_closed: false.into(),
        })
    }

    fn subscription(
        &self,
        Report { plan, dropped, .. }: &Report,
        planned_at: Position,
    ) -> Subscription {
        let subscribed = |state: &State, fed: &[PlannedTable]| {
            let TableState { since, imprint, .. } = state.tables[&fed[0].target.name].clone();
            SubscribedTable { table: plan.sources[fed[0].source].clone(), since, imprint }
        };
        let context = self.context.clone();
        let tables = context
            .ledger
            .read(|state| plan.by_source().map(|fed| subscribed(state, fed)).collect());
        let selection = self.settings.selection.clone();
        let feeds: Vec<_> = plan.by_source().map(<[PlannedTable]>::to_vec).collect();
        let watcher = context.clone();
        let waiting = Box::new(move |reason| {
            watcher.health.pulse(Part::Reader);
            watcher.monitor.reader_waits(reason);
        });
        let is_caught_up = Box::new(move |source: usize| {
            context.ledger.read(|state| {
                let record = |table: &PlannedTable| state.tables.get(&table.target.name);
                feeds[source].iter().all(|table| record(table).is_some_and(|t| t.caught_up))
            })
        });
        Subscription {
            tables,
            selection,
            planned_at,
            dropped: dropped.clone(),
            is_caught_up,
            waiting,
        }
    }

    /// A table may have been in the log, but not yet in the catalogue, when the plan was made.
    async fn confirm_plan(&self, plan: &Plan) -> Result<()> {
        let planned: BTreeSet<_> = plan.sources.iter().map(|table| &table.name).collect();
        for SourceTable { name, .. } in self.source.tables().await? {
            if self.settings.selection.selects(&name) && !planned.contains(&name) {
                return Err(Error::new_table(&name));
            }
        }
        Ok(())
    }
}
