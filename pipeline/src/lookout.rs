//! Keeps reading the catalogue of a source whose log does not show DDL.
//!
//! Whatever it finds only ends the session. The next one's survey compares the catalogue with the
//! state, so a change is judged in one place, whether it came while running or while stopped.

use std::time::Duration;

use rowferry_model::error::Findings;
use rowferry_model::log::{History, Review};
use rowferry_model::{Error, ErrorKind, Result};
use tokio::sync::watch;

use crate::workshop::Workshop;
use crate::{Plan, Report};

const INTERVAL: Duration = Duration::from_secs(2);

/// A large catalogue is read less often, so that it takes at most one part in this many of the time.
const REST_FACTOR: u32 = 50;

#[derive(Default)]
pub(crate) struct Lookout {
    /// How many looks were asked for, and how many of those a later look has served.
    asked: watch::Sender<u64>,
    served: watch::Sender<u64>,
}

impl Lookout {
    /// Returns once a look that began after the call has found no change.
    pub(crate) async fn look_now(&self) {
        self.asked.send_modify(|asked| *asked += 1);
        let ticket = *self.asked.borrow();
        let _ = self.served.subscribe().wait_for(|served| *served >= ticket).await;
    }

    /// Never returns `Ok`.
    pub(crate) async fn run(&self, shop: &Workshop, report: &Report) -> Result<()> {
        let context = &shop.context;
        let (mut requests, mut rest) = (self.asked.subscribe(), INTERVAL);
        loop {
            let served = *self.served.borrow();
            tokio::select! {
                biased;
                _ = requests.wait_for(|asked| *asked > served) => {}
                () = context.runtime.sleep(rest) => {}
            }
            let (asked, started) = (*self.asked.borrow(), context.runtime.now());
            if !is_unchanged(shop, report).await? {
                return Err(Error::new(
                    ErrorKind::Replan,
                    "the source's tables or settings changed",
                ));
            }
            self.served.send_replace(asked);
            rest = INTERVAL.max(context.runtime.now().since(started) * REST_FACTOR);
        }
    }
}

async fn is_unchanged(
    Workshop { context, settings, source, log, .. }: &Workshop,
    Report { plan, keys, dropped, .. }: &Report,
) -> Result<bool> {
    let (ledger, mut findings) = (&context.ledger, Findings::default());
    let now = Plan::new(&source.tables().await?, &settings.selection, dropped, &mut findings);
    if !findings.problems.is_empty()
        || !now.has_same_sources(plan)
        || !log.check(&plan.sources, History::Unneeded).await?.problems.is_empty()
    {
        return Ok(false);
    }
    for fed in plan.by_source() {
        let table = &plan.sources[fed[0].source];
        let earlier = ledger.read(|state| state.tables[&fed[0].target.name].imprint.clone());
        match log.review(table, &keys[&table.name], earlier.as_ref()).await {
            Ok(Review { imprint, unseen_change: None, .. }) => {
                fed.iter().for_each(|fed| ledger.note_imprint(&fed.target.name, imprint.as_ref()));
            }
            Err(error) if error.kind == ErrorKind::Retry => return Err(error),
            _ => return Ok(false),
        }
    }
    Ok(true)
}
