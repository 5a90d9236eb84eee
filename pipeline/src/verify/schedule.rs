//! Verifies each table from time to time, while the daemon runs.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use rowferry_model::Result;
use rowferry_model::state::State;

use super::{Options, Verdict, verify_table};
use crate::telemetry;
use crate::workshop::{OpenTable, Workshop};

const AFTER_FAILURE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Schedule {
    /// From the end of a table's last comparison, across restarts.
    pub every: Duration,
    pub max_rows_per_second: NonZeroU64,
    pub repairs: bool,
}

/// Never returns `Ok`.
pub(crate) async fn keep(shop: Arc<Workshop>) -> Result<()> {
    let (context, runtime) = (&shop.context, &shop.context.runtime);
    let Some(schedule) = shop.settings.schedule.filter(|_| !shop.tables.is_empty()) else {
        return std::future::pending().await;
    };
    let last =
        |state: &State, table: &OpenTable| state.tables[&table.target.name].upkeep.verified_at;
    loop {
        let mut tables: Vec<_> = shop.tables.iter().collect();
        context.ledger.read(|state| tables.sort_by_key(|table| last(state, table)));
        for table in tables {
            if let Some(last) = context.ledger.read(|state| last(state, table)) {
                runtime.sleep(schedule.every.saturating_sub(runtime.now().since(last))).await;
            }
            let options = Options::new(schedule.repairs, Some(schedule.max_rows_per_second));
            match verify_table(&shop, table, options).await {
                Ok(Verdict { missing: 0, extra: 0, different: 0, bad_rows: 0, .. }) => {}
                Ok(Verdict { table, missing, extra, different, bad_rows, repaired, .. }) => {
                    tracing::warn!(
                        missing,
                        extra,
                        different,
                        bad_rows,
                        repaired,
                        "{table} differed from its source"
                    );
                }
                Err(error) => {
                    telemetry::errors(telemetry::Stage::Verify, &error).increment(1);
                    tracing::warn!("could not verify {}: {error}", table.target.name);
                    runtime.sleep(AFTER_FAILURE.min(schedule.every)).await;
                }
            }
        }
    }
}
