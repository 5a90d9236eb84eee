//! Tells a pipeline that is stuck from one that is waiting.
//!
//! Each part gives a pulse when it has done some work, or has found that it must go on waiting. Every
//! wait for a server has a time limit, so an outage of any length keeps the pulses coming.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use rowferry_model::runtime::Runtime;
use rowferry_model::time::WallTime;

use crate::context::Context;

pub(crate) const PULSE_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// The loop that applies the log, and its writes.
    Follower,
    Reader,
    Store,
}

impl Part {
    const ALL: [Self; 3] = [Self::Follower, Self::Reader, Self::Store];

    fn longest_silence(self) -> Duration {
        match self {
            // One request to the target may have to look its regions up first.
            Self::Follower | Self::Store => Duration::from_secs(180),
            // One event of 1 GiB is given ten minutes.
            Self::Reader => Duration::from_secs(900),
        }
    }
}

pub(crate) struct Health {
    runtime: Arc<dyn Runtime>,
    /// By part.
    pulse_micros: [AtomicI64; 3],
}

impl Health {
    pub(crate) fn new(runtime: Arc<dyn Runtime>) -> Self {
        Self { pulse_micros: Part::ALL.map(|_| runtime.now().0.into()), runtime }
    }

    pub(crate) fn pulse(&self, part: Part) {
        self.pulse_micros[part as usize].store(self.runtime.now().0, Relaxed);
    }

    /// While the follower is held up, the reader may have no room to read into.
    pub(crate) fn pulse_both(&self) {
        self.pulse(Part::Follower);
        self.pulse(Part::Reader);
    }

    pub(crate) fn is_stuck(&self) -> bool {
        let last = |part: Part| WallTime(self.pulse_micros[part as usize].load(Relaxed));
        Part::ALL
            .into_iter()
            .any(|part| self.runtime.now().since(last(part)) > part.longest_silence())
    }
}

/// Watches the store, and stands in for the other parts while the log is not followed.
pub(crate) async fn keep(Context { runtime, ledger, live, health, .. }: &Context) -> Infallible {
    loop {
        runtime.sleep(PULSE_INTERVAL).await;
        ledger.outlast_saves().await;
        health.pulse(Part::Store);
        if live.borrow().is_none() {
            health.pulse_both();
        }
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use futures_util::FutureExt;
    use rowferry_model::sink::Request;
    use rowferry_model::{Error, Result};

    use super::*;
    use crate::testing::World;
    use crate::writer::Writer;

    const MINUTE_MICROS: i64 = 60_000_000;

    /// Fails so many times, each after a minute.
    struct Outage(Arc<World>, Arc<Context>, u32);

    #[async_trait]
    impl Request for Outage {
        async fn send(&mut self) -> Result<()> {
            let Self(world, context, failures) = self;
            world.step_clock(MINUTE_MICROS);
            context.health.pulse(Part::Store);
            assert!(!context.health.is_stuck());
            *failures -= 1;
            if *failures > 0 { Err(Error::retry("timed out")) } else { Ok(()) }
        }
    }

    #[test]
    fn an_hour_of_retries_is_not_being_stuck() {
        let world = World::new();
        let context = world.boot();
        let outage = Box::new(Outage(world.clone(), context.clone(), 60));
        assert_eq!(Writer::new(context).send_all(vec![outage]).now_or_never(), Some(Ok(())));
    }

    #[test]
    fn no_part_hides_that_another_is_stuck() {
        for (silent, limit) in [(Part::Follower, 3), (Part::Reader, 15), (Part::Store, 3)] {
            let world = World::new();
            let health = Health::new(world.clone());
            for minutes in 1..20 {
                world.step_clock(MINUTE_MICROS);
                Part::ALL
                    .into_iter()
                    .filter(|&part| part as u8 != silent as u8)
                    .for_each(|part| health.pulse(part));
                assert_eq!(health.is_stuck(), minutes > limit);
            }
        }
    }
}
