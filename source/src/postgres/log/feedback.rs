//! What we tell the WAL sender. The position in it is only ever one that the state has synced.

use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;
use rowferry_model::Result;
use tokio::sync::Mutex;
use tokio::task::AbortHandle;

use crate::net::{Outbox, QUERY_TIMEOUT, within};
use crate::postgres::conn::tag;
use crate::postgres::position::Lsn;

const INTERVAL: Duration = Duration::from_secs(1);

/// With the confirmed position, which is zero until there is one.
pub(in crate::postgres) struct Feedback(Mutex<(Outbox, Lsn)>);

/// Keeps the connection alive while nothing reads it, as when the target is stalled.
pub(super) struct Heartbeat(AbortHandle);

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Feedback {
    pub(super) fn start(outbox: Outbox) -> (Arc<Self>, Heartbeat) {
        let feedback = Arc::new(Self(Mutex::new((outbox, Lsn(0)))));
        let ours = feedback.clone();
        let beating = tokio::spawn(async move {
            // The reader meets any failure too, and reports it.
            while ours.send(Lsn(0), true).await.is_ok() {
                tokio::time::sleep(INTERVAL).await;
            }
        });
        (feedback, Heartbeat(beating.abort_handle()))
    }

    pub(in crate::postgres) async fn confirm(&self, synced: Lsn) -> Result<()> {
        within(QUERY_TIMEOUT, self.send(synced, false)).await
    }

    async fn send(&self, synced: Lsn, wants_reply: bool) -> Result<()> {
        const LENGTH: u32 = 38;
        let (outbox, confirmed) = &mut *self.0.lock().await;
        *confirmed = synced.max(*confirmed);
        let mut message = vec![tag::COPY_DATA];
        message.put_u32(LENGTH);
        message.put_u8(b'r');
        // Written, flushed and applied, and then a clock that the server only displays.
        [confirmed.0, confirmed.0, confirmed.0, 0]
            .into_iter()
            .for_each(|field| message.put_u64(field));
        message.put_u8(wants_reply.into());
        outbox.send(&message).await
    }
}
