//! The read-only look at both ends that `check` prints and that every session starts with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowferry_model::error::{COPY_ALL_AFRESH, COPY_TABLE_AFRESH, Findings};
use rowferry_model::log::{History, Imprint, Log, Position};
use rowferry_model::scan::Source;
use rowferry_model::schema::{SourceTable, TableName, TargetTable};
use rowferry_model::sink::Sink;
use rowferry_model::state::{State, TableState};
use rowferry_model::{Error, ErrorKind, Result};

use crate::admission::{Admission, admit};
use crate::{Connector, Plan, Settings};

#[derive(Debug, Default)]
pub struct Report {
    pub plan: Plan,
    pub findings: Findings,
    /// The statements that `run` would send to the target.
    pub ddl: Vec<String>,
    /// Target tables that go on from the state. The rest are copied afresh.
    pub resumed: BTreeSet<String>,
    /// By source table: the columns that its targets are keyed on.
    pub(crate) keys: BTreeMap<TableName, BTreeSet<String>>,
    pub(crate) imprints: BTreeMap<TableName, Imprint>,
}

/// Lists every problem that can be found, even with one end out of reach.
pub async fn check(connector: &dyn Connector, settings: &Settings, state: &State) -> Report {
    let mut survey = Survey::new(settings, state);
    let (source, sink) = futures_util::join!(connector.source(), connector.sink());
    let log = async {
        let (source, log) = source?;
        survey.source(&*source, &*log).await.map(|_| log)
    };
    let log = log.await;
    let sink_failure = async { survey.target(&*sink?).await }.await.err();
    let source_failure = async { survey.review(&*log?).await }.await.err();
    let mut report = survey.report;
    report.findings.problems.extend(source_failure.into_iter().chain(sink_failure));
    report
}

pub(crate) struct Survey<'a> {
    settings: &'a Settings,
    state: &'a State,
    /// Every table at the source, once that has been read.
    catalog: Option<Vec<SourceTable>>,
    /// Target tables whose copy saw transactions that this server lacks, as after a failover.
    ahead_of_source: BTreeSet<&'a String>,
    pub(crate) report: Report,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(settings: &'a Settings, state: &'a State) -> Self {
        Self {
            settings,
            state,
            catalog: None,
            ahead_of_source: BTreeSet::new(),
            report: Report::default(),
        }
    }

    /// Gives the log's end from before the catalogue was read, so that no schema change falls
    /// between the two. That is `None` only if a problem says why.
    pub(crate) async fn source(
        &mut self,
        source: &dyn Source,
        log: &dyn Log,
    ) -> Result<Option<Position>> {
        if let Some(identity) = &self.state.identity {
            self.expect_same("pipeline", &identity.name, &self.settings.name);
            self.expect_same("source", &identity.source, &source.identity());
        }
        let history = match &self.state.checkpoint {
            None => History::New,
            Some(_) if self.state.tables.is_empty() => History::Unneeded,
            Some(checkpoint) => History::From(&checkpoint.position),
        };
        let log_end = log.end(history.position()).await;
        let Report { plan, findings, .. } = &mut self.report;
        let catalog = self.catalog.insert(source.tables().await?);
        *plan = Plan::new(catalog, &self.settings.selection, findings);
        findings.merge(log.check(&plan.sources, history).await?);
        if !findings.problems.is_empty() {
            return Ok(None);
        }
        let log_end = log_end?;
        let is_lost = |table: &TableState| {
            [&table.since]
                .into_iter()
                .chain(&table.copy_end)
                .any(|seen| !log.covers(&log_end, seen))
        };
        let tables = self.state.tables.iter();
        self.ahead_of_source =
            tables.filter(|(_, table)| is_lost(table)).map(|(name, _)| name).collect();
        Ok(Some(log_end))
    }

    pub(crate) async fn target(&mut self, sink: &dyn Sink) -> Result<()> {
        let identity = self.state.identity.as_ref();
        if let Some(identity) = identity {
            self.expect_same("target", &identity.target, &sink.identity());
        }
        let vanished = self.vanished();
        let claims = sink.claims(&[self.report.plan.targets(), vanished.clone()].concat()).await?;
        for table in vanished.iter().filter(|table| claims.contains_key(&table.name)) {
            let TargetTable { name, source, .. } = &**table;
            let cause = format!("table {source} was dropped or renamed, or SELECT was revoked");
            self.report.findings.problems.push(Error::halt(cause).with_fix(format!(
                "to keep the target table {name} as it is, add {:?} to `skip`; or drop it",
                source.name
            )));
        }
        let mut admitted = Vec::new();
        for table in self.report.plan.targets() {
            let (recorded, claim) = (self.state.tables.get(&table.name), claims.get(&table.name));
            let problems = &mut self.report.findings.problems;
            match admit(&table, recorded, claim, identity.map(|identity| &*identity.owner)) {
                Admission::Resume if self.ahead_of_source.contains(&table.name) => {
                    let cause = format!(
                        "the source lacks transactions that the copy into {} saw",
                        table.name
                    );
                    problems.push(Error::halt(cause).with_fix(COPY_TABLE_AFRESH));
                }
                Admission::Resume => drop(self.report.resumed.insert(table.name.clone())),
                Admission::Copy => {}
                Admission::CopyIfEmpty(refusal) => {
                    problems.extend(sink.has_rows(&table).await?.then_some(refusal));
                }
                Admission::Refuse(refusal) => {
                    // Making such a table fit would not mend it, so that advice would mislead.
                    problems.push(refusal);
                    continue;
                }
            }
            admitted.push(table);
        }
        let inspection = sink.inspect(&admitted).await?;
        self.report.findings.problems.extend(inspection.problems);
        self.report.ddl = inspection.ddl;
        for table in admitted {
            let Some(key) = inspection.keys.get(&table.name) else { continue };
            let names = key.iter().map(|&at| table.columns[at].source_name.clone());
            self.report.keys.entry(table.source.clone()).or_default().extend(names);
        }
        Ok(())
    }

    /// Comes last, since it asks the source about the tables that the target admitted.
    pub(crate) async fn review(&mut self, log: &dyn Log) -> Result<()> {
        let Report { plan, findings, resumed, keys, imprints, .. } = &mut self.report;
        for fed in plan.by_source() {
            let source = &plan.sources[fed[0].source];
            let Some(key) = keys.get(&source.name) else { continue };
            let resuming = fed.iter().find(|table| resumed.contains(&table.target.name));
            let earlier = resuming.and_then(|t| self.state.tables[&t.target.name].imprint.as_ref());
            match log.review(source, key, earlier).await {
                Ok(imprint) => imprints.extend(imprint.map(|found| (source.name.clone(), found))),
                Err(error) if error.kind == ErrorKind::Retry => return Err(error),
                Err(problem) => findings.problems.push(problem),
            }
        }
        Ok(())
    }

    fn expect_same(&mut self, what: &str, recorded: &str, found: &str) {
        if recorded != found {
            let cause = format!("the state belongs to the {what} {recorded}, not to {found}");
            let fix = format!("give this pipeline its own state directory; or, {COPY_ALL_AFRESH}");
            self.report.findings.problems.push(Error::halt(cause).with_fix(fix));
        }
    }

    /// A table dropped while we were stopped must not be passed over for being out of the plan.
    fn vanished(&self) -> Vec<Arc<TargetTable>> {
        let Some(catalog) = &self.catalog else { return Vec::new() };
        let present: BTreeSet<_> = catalog.iter().map(|table| &table.name).collect();
        let without_columns = |(name, table): (&String, &TableState)| {
            let source = Some(&table.shape.source).filter(|source| !present.contains(source))?;
            let rules = self.settings.selection.rules_for(source);
            let rule =
                rules.iter().find(|rule| rule.target_name(source) == *name).or(rules.first())?;
            let (name, source, cells) =
                (name.clone(), source.clone(), rule.cells.clone().unwrap_or_default());
            Some(Arc::new(TargetTable {
                name,
                source,
                columns: Vec::new(),
                key: Vec::new(),
                cells,
            }))
        };
        self.state.tables.iter().filter_map(without_columns).collect()
    }
}
