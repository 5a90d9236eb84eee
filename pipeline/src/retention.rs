//! Measures what the source keeps for us. That matters most when nothing is being applied, so it
//! goes on without a session.

use std::convert::Infallible;
use std::time::Duration;

use rowferry_model::Result;
use rowferry_model::log::Retention;

use crate::Connector;
use crate::context::Context;

const INTERVAL: Duration = Duration::from_secs(10);

pub(crate) async fn watch(context: &Context, connector: &dyn Connector) -> Infallible {
    let is_paused = || context.ledger.read(|state| state.is_paused);
    if !is_paused() {
        // A login that is refused need not be tried twice.
        let mut sessions = context.live.subscribe();
        tokio::select! {
            biased;
            _ = sessions.wait_for(Option::is_some) => {}
            () = context.runtime.sleep(INTERVAL) => {}
        }
    }
    loop {
        match measure(context, connector).await {
            Ok(retention) => context.monitor.retention_measured(retention),
            Err(error) if is_paused() => {
                context.monitor.warn_once(format!("cannot ask what the source keeps: {error}"))
            }
            // The sessions meet the same failure, and report it.
            Err(_) => {}
        }
        context.runtime.sleep(INTERVAL).await;
    }
}

async fn measure(context: &Context, connector: &dyn Connector) -> Result<Retention> {
    let log = context.live.borrow().as_ref().map(|live| live.shop.log.clone());
    match log {
        Some(log) => log.retention().await,
        None => connector.source().await?.1.retention().await,
    }
}
