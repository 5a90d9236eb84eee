//! What a person can ask of a pipeline, across as many sessions as it takes.

use rowferry_model::key::Key;
use rowferry_model::state::{Dirty, Repair, State};
use rowferry_model::{Error, ErrorKind, Result};

use crate::Pipeline;
use crate::backoff::Backoff;
use crate::context::Live;
use crate::verify::{Options, Verdict, verify_table};

/// A comparison starts again when its session ends, as it does for DDL or an outage of the source.
const MOST_ATTEMPTS: usize = 5;

/// The target tables that `names` mean, as either side calls them. With none, every table.
fn chosen(state: &State, names: &[String]) -> Result<Vec<String>> {
    let means = |name: &String, (target, table): &(&String, &rowferry_model::state::TableState)| {
        let source = &table.shape.source;
        *name == **target || *name == source.name || *name == source.to_string()
    };
    if let Some(unknown) =
        names.iter().find(|name| !state.tables.iter().any(|table| means(name, &table)))
    {
        return Err(Error::config(format!("the pipeline has no table {unknown}"))
            .with_fix("`rowferry status` lists its tables"));
    }
    let tables = state
        .tables
        .iter()
        .filter(|table| names.is_empty() || names.iter().any(|name| means(name, table)));
    Ok(tables.map(|(name, _)| name.clone()).collect())
}

impl Pipeline {
    /// Returns once all that was committed before the call is in the target, copies and repairs included.
    pub async fn caught_up(&self) {
        let mut backoff = Backoff::new();
        // The session meets the same fault, and reports it.
        while self.in_session(async |live| live.shop.catch_up(None).await).await.is_err() {
            backoff.pause(&*self.context.runtime).await;
        }
    }

    /// Returns once the request is durable. With no `names`, it is for every table.
    pub async fn recopy(&self, names: &[String]) -> Result<()> {
        let ledger = &self.context.ledger;
        let dirty = Dirty { reason: "a recopy was asked for".into(), is_requested: true };
        ledger.edit_all(&ledger.read(|state| chosen(state, names))?, |table| {
            table.upkeep.dirty = Some(dirty.clone())
        });
        self.save().await
    }

    /// Queues a repair of each parked row.
    pub fn retry_parked(&self) {
        let ledger = &self.context.ledger;
        let all = ledger.read(|state| {
            Vec::from_iter(
                state
                    .parked
                    .iter()
                    .map(|(table, rows)| (table.clone(), Vec::from_iter(rows.keys().cloned()))),
            )
        });
        for (table, keys) in all {
            let keys = if keys.iter().all(Key::can_be_looked_up) { keys } else { Vec::new() };
            ledger.queue(Repair { table, reason: "its parked rows are retried".into(), keys });
        }
    }

    /// Makes all progress durable, for a command that reads the state next.
    pub async fn save(&self) -> Result<()> {
        self.context.ledger.flush().await.map(drop)
    }

    pub async fn verify(&self, repairs: bool) -> Vec<Verdict> {
        self.caught_up().await;
        let mut verdicts = Vec::new();
        for name in self.context.ledger.read(|state| Vec::from_iter(state.tables.keys().cloned())) {
            let failed = |error: Error| Verdict {
                table: name.clone(),
                error: Some(error.to_string()),
                ..Verdict::default()
            };
            verdicts.push(
                self.verify_one(&name, Options::new(repairs, None)).await.unwrap_or_else(failed),
            );
        }
        verdicts
    }

    async fn verify_one(&self, name: &str, options: Options) -> Result<Verdict> {
        let (mut attempts, mut backoff) = (1, Backoff::new());
        loop {
            let attempt = self.in_session(async |Live { shop, .. }| {
                let table = shop
                    .table_named(name)
                    .ok_or_else(|| Error::halt("it is no longer replicated"))?;
                verify_table(&shop, table, options).await
            });
            match attempt.await {
                Err(error) if error.kind == ErrorKind::Replan && attempts < MOST_ATTEMPTS => {
                    attempts += 1
                }
                outcome => return outcome,
            }
            backoff.pause(&*self.context.runtime).await;
        }
    }

    /// Waits for a session that is following the log, and fails if that ends before `work` does.
    async fn in_session<T>(&self, work: impl AsyncFnOnce(Live) -> Result<T>) -> Result<T> {
        let mut sessions = self.context.live.subscribe();
        let live = loop {
            let is_current = |live: &Live| {
                live.is_plan_confirmed && live.shop.settings.plans_like(&self.context.settings())
            };
            if let Some(live) = sessions.borrow_and_update().clone().filter(is_current) {
                break live;
            }
            // This cannot fail, since we hold the sender.
            let _ = sessions.changed().await;
        };
        tokio::select! {
            biased;
            _ = sessions.changed() => Err(Error::new(ErrorKind::Replan, "the daemon kept reconnecting")),
            outcome = work(live) => outcome,
        }
    }
}
