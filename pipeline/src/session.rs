//! One stretch of work against one source server, under one hold of the lock and one plan.

use std::sync::Arc;

use rowferry_model::log::{Lock, Log, Position, SubscribedTable, Subscription};
use rowferry_model::runtime::Runtime;
use rowferry_model::scan::Source;
use rowferry_model::schema::{SourceTable, TargetTable};
use rowferry_model::sink::{Sink, TableSink};
use rowferry_model::state::State;
use rowferry_model::{Error, Result};
use tokio::sync::watch;

use crate::clock::Clock;
use crate::copy::{copy_tables, record_copy_ends};
use crate::follow::Follower;
use crate::ledger::Ledger;
use crate::limiter::Limiter;
use crate::monitor::Monitor;
use crate::stop::Stop;
use crate::survey::{Report, Survey};
use crate::{Connector, Plan, Settings, enrol, upkeep};

/// What outlives a session.
pub(crate) struct Context {
    pub(crate) settings: Settings,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) ledger: Ledger,
    pub(crate) monitor: Monitor,
    pub(crate) limiter: Limiter,
    pub(crate) stop: Stop,
    /// The log, while a session is following it.
    pub(crate) live: watch::Sender<Option<Arc<dyn Log>>>,
}

impl Context {
    pub(crate) fn new(settings: Settings, runtime: Arc<dyn Runtime>, ledger: Ledger) -> Self {
        Self {
            settings,
            monitor: Monitor::new(runtime.clone()),
            runtime,
            ledger,
            limiter: Limiter::new(),
            stop: Stop::default(),
            live: watch::Sender::default(),
        }
    }
}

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
        let (plan, planned_at) = session.prepare().await?;
        session.replicate(&plan, planned_at).await
    };
    tokio::select! {
        biased;
        outcome = work => outcome,
        lost = upkeep::keep_lock(context, &*lock) => lost,
    }
}

impl Session<'_> {
    async fn prepare(&self) -> Result<(Plan, Position)> {
        let Context { ledger, settings, monitor, .. } = &**self.context;
        let state = ledger.read(State::clone);
        // Taken before the catalogue is read, so that no schema change falls between the two. If
        // it fails, the survey can say why.
        let planned_at = self.log.end(ledger.position().as_ref()).await;
        let mut survey = Survey::new(settings, &state);
        survey.source(&*self.source, &*self.log).await?;
        survey.target(&*self.sink).await?;
        let Report { plan, findings, resumed, .. } = survey.report;
        findings.warnings.into_iter().for_each(|warning| monitor.warn_once(warning));
        if !findings.problems.is_empty() {
            return Err(Error::from_all(&findings.problems));
        }
        let planned_at = planned_at?;
        enrol::bind(self.context, &*self.source, &*self.sink, &planned_at).await?;
        enrol::tables(self.context, &*self.sink, &plan, &resumed, &planned_at).await?;
        Ok((plan, planned_at))
    }

    async fn replicate(&self, plan: &Plan, planned_at: Position) -> Result<()> {
        let (context, log) = (self.context, &*self.log);
        let tables = self.open_tables(plan).await?;
        let start = context.ledger.position().unwrap_or_else(|| planned_at.clone());
        let mut clock = Clock::new(context.clone(), self.lock.clone(), self.sink.tick());
        let copy_version = clock.next().await?;
        let reader = log.follow(&start, self.subscription(plan, planned_at)).await?;
        tracing::info!("following {} tables from {start}", tables.len());
        context.monitor.session_started();
        context.live.send_replace(Some(self.log.clone()));

        let following = Follower::new(context, log, &tables).run(reader, &mut clock);
        let copying = copy_tables(context, (&*self.source, log), &tables, copy_version, &start);
        let outcome = tokio::select! {
            biased;
            outcome = futures_util::future::try_join(following, copying) => outcome.map(drop),
            failure = record_copy_ends(context, log) => failure,
            failure = upkeep::save_progress(context, log) => failure,
            failure = upkeep::watch_claims(context, &*self.sink) => failure,
            failure = upkeep::measure_retained_log(context, log) => failure,
        };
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

    /// A source table is followed from the earliest point that any of its targets needs.
    fn subscription(&self, plan: &Plan, planned_at: Position) -> Subscription {
        let subscribe = |table: &Arc<SourceTable>| SubscribedTable {
            table: table.clone(),
            since: planned_at.clone(),
        };
        let mut tables: Vec<_> = plan.sources.iter().map(subscribe).collect();
        self.context.ledger.read(|state| {
            for planned in &plan.tables {
                let since = &state.tables[&planned.target.name].since;
                let earliest = &mut tables[planned.source].since;
                if !self.log.covers(since, earliest) {
                    *earliest = since.clone();
                }
            }
        });
        Subscription { tables, selection: self.context.settings.selection.clone(), planned_at }
    }
}
