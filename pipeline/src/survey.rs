//! The read-only look at both ends that `check` prints and that every session starts with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowferry_model::error::{COPY_ALL_AFRESH, COPY_TABLE_AFRESH, Findings};
use rowferry_model::log::{History, Imprint, Log, Position};
use rowferry_model::scan::Source;
use rowferry_model::schema::{SourceTable, TableName, TargetTable};
use rowferry_model::sink::Sink;
use rowferry_model::state::{Dirty, State, TableState};
use rowferry_model::{Error, ErrorKind, Result};

use crate::admission::{Admission, admit, needs_copy, shape};
use crate::{Connector, Plan, Settings};

#[derive(Debug, Default)]
pub struct Report {
    pub plan: Plan,
    pub findings: Findings,
    /// The statements that `run` would send to the target.
    pub ddl: Vec<String>,
    /// Target tables that go on from the state. The rest are copied afresh.
    pub resumed: BTreeSet<String>,
    /// Those of the rest that are copied over their old rows, and then swept.
    pub redone: BTreeMap<String, Dirty>,
    /// Selected source tables that we once replicated, and that are gone.
    pub(crate) dropped: Vec<TableName>,
    /// By source table: the columns that its targets are keyed on.
    pub(crate) keys: BTreeMap<TableName, BTreeSet<String>>,
    pub(crate) imprints: BTreeMap<TableName, Imprint>,
    /// It adopts a table from an earlier state, whose daemon may still be writing.
    pub(crate) succeeds_a_state: bool,
}

/// Lists every problem that can be found, even with one end out of reach. If a daemon
/// `is_following`, the source has moved on from `state`, and that is no problem.
pub async fn check(
    connector: &dyn Connector,
    settings: &Settings,
    state: &State,
    is_following: bool,
) -> Report {
    let mut survey = Survey { is_following, ..Survey::new(settings, state) };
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

fn is_requested(table: &TableState) -> bool {
    table.upkeep.dirty.as_ref().is_some_and(|dirty| dirty.is_requested)
}

pub(crate) struct Survey<'a> {
    settings: &'a Settings,
    state: &'a State,
    is_following: bool,
    /// Source tables that are gone or hidden, which must not be passed over for being out of the plan.
    vanished: BTreeSet<&'a TableName>,
    emptied: BTreeSet<String>,
    /// Target tables whose copy saw transactions that this server lacks, as after a failover.
    ahead_of_source: BTreeSet<&'a String>,
    pub(crate) report: Report,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(settings: &'a Settings, state: &'a State) -> Self {
        Self {
            settings,
            state,
            is_following: false,
            vanished: BTreeSet::new(),
            emptied: BTreeSet::new(),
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
        // To recopy everything is to start anew, from whatever source answers.
        let starts_anew = self.state.tables.values().all(is_requested);
        if let Some(identity) = &self.state.identity {
            self.expect_same("pipeline", &identity.name, &self.settings.name);
            if !starts_anew || self.state.tables.is_empty() {
                self.expect_same("source", &identity.source, &source.identity());
            }
        }
        let history = match &self.state.checkpoint {
            None => History::New,
            Some(_) if starts_anew => History::Unneeded,
            Some(checkpoint) => History::From(&checkpoint.position),
        };
        let log_end = log.end(history.position()).await;
        let catalog = source.tables().await?;
        self.find_vanished(&catalog, log).await?;
        let Report { plan, findings, dropped, .. } = &mut self.report;
        *plan = Plan::new(&catalog, &self.settings.selection, dropped, findings);
        plan.allow_adoption(&self.settings.adopt, findings);
        let history = if self.is_following { History::Unneeded } else { history };
        findings.merge(log.check(&plan.sources, history).await?);
        if !findings.problems.is_empty() {
            return Ok(None);
        }
        let log_end = log_end?;
        let is_lost = |table: &TableState| {
            !is_requested(table)
                && [&table.since]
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
        let vanished = self.vanished_targets();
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
            let our_mark = identity.map(|identity| &*identity.owner);
            let mark = claim.and_then(|claim| claim.owner.as_deref());
            let is_taken_over = table.may_adopt && mark.is_some() && mark != our_mark;
            self.report.succeeds_a_state |= is_taken_over;
            match admit(&table, recorded, claim, &self.settings.name, our_mark) {
                Admission::Resume if self.ahead_of_source.contains(&table.name) => {
                    let cause = format!(
                        "the source lacks transactions that the copy into {} saw",
                        table.name
                    );
                    problems.push(Error::halt(cause).with_fix(COPY_TABLE_AFRESH));
                }
                Admission::Resume => drop(self.report.resumed.insert(table.name.clone())),
                Admission::Copy => {}
                Admission::CopyIfEmpty(_) if !is_taken_over && !sink.has_rows(&table).await? => {}
                Admission::CopyIfEmpty(Ok(reason)) => {
                    self.report.redone.insert(
                        table.name.clone(),
                        Dirty { reason: reason.into(), is_requested: true },
                    );
                }
                Admission::CopyIfEmpty(Err(refusal)) => problems.push(refusal),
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

    /// Someone may have truncated a table to have it copied afresh. This is no proof that none was.
    pub(crate) async fn find_emptied(&mut self, sink: &dyn Sink) {
        for table in self.report.plan.targets() {
            let was_filled = |record: &TableState| {
                record.copy.rows > 0
                    && record.is_settled()
                    && !self.state.parked.contains_key(&table.name)
            };
            if self.report.resumed.contains(&table.name)
                && was_filled(&self.state.tables[&table.name])
                && sink.has_rows(&table).await == Ok(false)
            {
                self.emptied.insert(table.name.clone());
            }
        }
    }

    /// Comes last, since it asks the source about the tables that the target admitted.
    pub(crate) async fn review(&mut self, log: &dyn Log) -> Result<()> {
        let Report { plan, findings, resumed, redone, keys, imprints, .. } = &mut self.report;
        for fed in plan.by_source() {
            let source = &plan.sources[fed[0].source];
            let Some(key) = keys.get(&source.name) else { continue };
            let resuming =
                fed.iter().map(|table| &table.target).filter(|table| resumed.contains(&table.name));
            let resuming: Vec<_> =
                resuming.map(|table| (table, &self.state.tables[&table.name])).collect();
            let dirty = resuming
                .iter()
                .filter_map(|(_, record)| record.upkeep.dirty.clone())
                .max_by_key(|dirty| dirty.is_requested);
            let emptied = resuming.iter().any(|(table, _)| self.emptied.contains(&table.name));
            let dirty = dirty.or(emptied
                .then(|| Dirty { reason: "the target table is empty".into(), is_requested: true }));
            let earlier = resuming
                .first()
                .filter(|_| dirty.is_none())
                .and_then(|(_, record)| record.imprint.as_ref());
            let review = match log.review(source, key, earlier).await {
                Ok(review) => review,
                Err(error) if matches!(error.kind, ErrorKind::Retry | ErrorKind::Replan) => {
                    return Err(error);
                }
                Err(problem) => {
                    findings.problems.push(problem);
                    continue;
                }
            };
            imprints.extend(review.imprint.map(|found| (source.name.clone(), found)));
            let halts = self.settings.halts_on_schema_changes;
            let reshaped = resuming.iter().find_map(|(table, record)| match shape(table) {
                now if now == record.shape => None,
                now => needs_copy(record, &now, &review.new_columns)
                    .or(halts.then(|| "its columns changed".into())),
            });
            let change = review
                .unseen_change
                .or(reshaped)
                .map(|reason| Dirty { reason, is_requested: false });
            let Some(dirty) = dirty.or(change) else { continue };
            if halts && !dirty.is_requested {
                let cause = format!(
                    "table {}: {}, and schema_changes is \"halt\"",
                    source.name, dirty.reason
                );
                findings.problems.push(Error::halt(cause).with_fix(COPY_TABLE_AFRESH));
            }
            if earlier.is_some() {
                imprints.extend(
                    log.review(source, key, None)
                        .await?
                        .imprint
                        .map(|found| (source.name.clone(), found)),
                );
            }
            // The log is read once for all targets of a source table, so they start afresh together.
            for (table, _) in resuming {
                resumed.remove(&table.name);
                redone.insert(table.name.clone(), dirty.clone());
            }
        }
        Ok(())
    }

    fn expect_same(&mut self, what: &str, recorded: &str, found: &str) {
        if recorded != found {
            let cause = format!("the state belongs to the {what} {recorded}, not to {found}");
            let mut fix = "give this pipeline its own state directory".to_owned();
            fix.extend(
                (what == "source")
                    .then(|| format!("; or, to follow this source instead, {COPY_ALL_AFRESH}")),
            );
            self.report.findings.problems.push(Error::halt(cause).with_fix(fix));
        }
    }

    /// Sorts the tables that the catalogue has lost into those that we may let go, and the others.
    async fn find_vanished(&mut self, catalog: &[SourceTable], log: &dyn Log) -> Result<()> {
        let present: BTreeSet<_> = catalog.iter().map(|table| &table.name).collect();
        let is_missing = |source: &&TableName| {
            !present.contains(source) && self.settings.selection.selects(source)
        };
        self.report.dropped = self.state.dropped.values().filter(is_missing).cloned().collect();
        for source in BTreeSet::from_iter(
            self.state.tables.values().map(|table| &table.shape.source).filter(is_missing),
        ) {
            match !self.settings.halts_on_schema_changes && log.is_dropped(source).await? {
                true => self.report.dropped.push(source.clone()),
                false => drop(self.vanished.insert(source)),
            }
        }
        Ok(())
    }

    fn vanished_targets(&self) -> Vec<Arc<TargetTable>> {
        let without_columns = |(name, table): (&String, &TableState)| {
            let source =
                Some(&table.shape.source).filter(|source| self.vanished.contains(source))?;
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
                may_adopt: false,
            }))
        };
        self.state.tables.iter().filter_map(without_columns).collect()
    }
}
