//! Reads the target, and waits out its outages.

use std::time::Duration;

use rowferry_model::stored::{StoredCursor, StoredRow};
use rowferry_model::{ErrorKind, Result};

use crate::backoff::Backoff;
use crate::context::Context;

/// Point reads that are under way at once.
pub(crate) const READS_IN_FLIGHT: usize = 32;

/// As [`StoredCursor::next`]. It fails on an outage only once that has outlasted `patience`.
pub(crate) async fn next_page(
    context: &Context,
    cursor: &mut dyn StoredCursor,
    patience: Duration,
    visit: &mut (dyn for<'a> FnMut(StoredRow<'a>) + Send),
) -> Result<bool> {
    let Context { runtime, monitor, .. } = context;
    let (started, mut backoff, mut _waiting) = (runtime.now(), Backoff::new(), None);
    loop {
        match cursor.next(visit).await {
            Err(error)
                if error.kind == ErrorKind::Retry && runtime.now().since(started) < patience =>
            {
                _waiting = Some(monitor.retrying(&error));
            }
            outcome => return outcome,
        }
        backoff.pause(&**runtime).await;
    }
}
