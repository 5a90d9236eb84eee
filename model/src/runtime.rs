//! Time, randomness and tasks come from outside, so that a simulation can replay the engine by
//! seed. For the same reason every `select!` in the engine is `biased`.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, RemoteHandle};

use crate::time::WallTime;

pub trait Runtime: Send + Sync {
    fn now(&self) -> WallTime;
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
    fn random(&self) -> u64;
    fn spawn(&self, task: BoxFuture<'static, ()>);
}

/// A running task. Dropping it cancels the task.
pub type Task<T> = RemoteHandle<T>;

impl dyn Runtime {
    pub fn task<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Task<T> {
        let (remote, handle) = work.remote_handle();
        self.spawn(remote.boxed());
        handle
    }
}
