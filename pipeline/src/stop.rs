//! A request to stop.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub(crate) struct Stop(watch::Sender<bool>);

impl Stop {
    pub(crate) fn request(&self) {
        self.0.send_replace(true);
    }

    pub(crate) fn withdraw(&self) {
        self.0.send_replace(false);
    }

    pub(crate) fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) async fn requested(&self) {
        // This cannot fail, since we hold a sender.
        let _ = self.0.subscribe().wait_for(|&requested| requested).await;
    }
}
