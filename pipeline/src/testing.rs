//! Small tables, and a simulated clock, lock and store, for the engine's own tests.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rowferry_model::error::Findings;
use rowferry_model::log::Lock;
use rowferry_model::runtime::Runtime;
use rowferry_model::schema::{Column, KeyPart, SourceTable, TableName, TargetTable, Type};
use rowferry_model::selection::Selection;
use rowferry_model::state::{Scratch, State, Store, Update};
use rowferry_model::time::{Version, WallTime};
use rowferry_model::{Error, Result};

use crate::context::Context;
use crate::ledger::Ledger;
use crate::{Plan, Settings};

/// `db.t`, of integers, keyed by its first column.
pub(crate) fn source_table(names: &[&str]) -> SourceTable {
    let column = |name: &&str| Column {
        name: (*name).to_owned(),
        kind: Some(Type::Int { bits: 64 }),
        read_as: None,
        nullable: *name != names[0],
        declared: "bigint".into(),
        collation: None,
    };
    SourceTable {
        name: TableName { schema: "db".into(), name: "t".into() },
        columns: names.iter().map(column).collect(),
        key: vec![KeyPart { column: column(&names[0]), descending: false, indexed_whole: true }],
        estimated_rows: 0,
        estimated_row_bytes: 0,
    }
}

pub(crate) fn target_table(names: &[&str]) -> Arc<TargetTable> {
    let everything = Selection::new(Vec::new(), &[]);
    Plan::new(&[source_table(names)], &everything, &[], &mut Findings::default())
        .targets()
        .remove(0)
}

/// Time passes only when something sleeps, so every future here is ready at once.
pub(crate) struct World {
    micros: AtomicI64,
    holds_lock: AtomicBool,
    synced: Mutex<State>,
}

impl World {
    pub(crate) fn new() -> Arc<Self> {
        let micros = AtomicI64::new(1_800_000_000_000_000);
        Arc::new(Self { micros, holds_lock: AtomicBool::new(true), synced: Mutex::default() })
    }

    /// A new process, which knows only what was synced.
    pub(crate) fn boot(self: &Arc<Self>) -> Arc<Context> {
        let selection = Arc::new(Selection::new(Vec::new(), &[]));
        let settings = Settings {
            name: "test".into(),
            selection,
            workers: 1,
            max_rows_per_second: None,
            parks_bad_rows: false,
            halts_on_schema_changes: false,
            adopt: Vec::new(),
            schedule: None,
        };
        let ledger = Ledger::load(self.clone()).now_or_never().unwrap().unwrap();
        Arc::new(Context::new(settings, self.clone(), ledger))
    }

    pub(crate) fn time(&self) -> WallTime {
        WallTime(self.micros.load(Relaxed))
    }

    pub(crate) fn step_clock(&self, micros: i64) {
        self.micros.fetch_add(micros, Relaxed);
    }

    pub(crate) fn lose_lock(&self) {
        self.holds_lock.store(false, Relaxed);
    }

    pub(crate) fn ceiling(&self) -> Version {
        self.synced.lock().unwrap().ceiling
    }
}

impl Runtime for World {
    fn now(&self) -> WallTime {
        self.time()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.step_clock(duration.as_micros() as i64);
        std::future::ready(()).boxed()
    }

    fn random(&self) -> u64 {
        self.time().0 as u64
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        task.now_or_never().expect("nothing blocks in this world");
    }
}

#[async_trait]
impl Lock for World {
    async fn confirm(&self) -> Result<()> {
        self.holds_lock.load(Relaxed).then_some(()).ok_or(Error::retry("the lock is lost"))
    }
}

#[async_trait]
impl Store for World {
    async fn load(&self) -> Result<State> {
        Ok(self.synced.lock().unwrap().clone())
    }

    async fn save(&self, updates: Vec<Update>) -> Result<()> {
        updates.into_iter().for_each(|update| self.synced.lock().unwrap().apply(update));
        Ok(())
    }

    fn scratch(&self) -> Result<Box<dyn Scratch>> {
        Ok(Box::new(std::io::Cursor::new(Vec::new())))
    }
}
