//! Hands out versions.
//!
//! Each is above all earlier ones, across restarts, and none is ahead of the wall clock. Versions
//! stay under a ceiling that is synced a lease ahead, and a new clock begins above it. The ceiling
//! rises only after the source's lock is confirmed, so a daemon that was paused and replaced
//! cannot stamp old data with new versions.

use std::sync::Arc;
use std::time::Duration;

use rowferry_model::Result;
use rowferry_model::log::Lock;
use rowferry_model::state::Update;
use rowferry_model::time::{MICROS_PER_SECOND, Version, WallTime};

use crate::context::Context;

/// Also the longest wait after a crash. It must be shorter than the time in which a lock lapses.
const LEASE_MICROS: i64 = MICROS_PER_SECOND;

pub(crate) struct Clock {
    context: Arc<Context>,
    lock: Arc<dyn Lock>,
    tick_micros: i64,
    last: Version,
    ceiling: Version,
}

impl Clock {
    pub(crate) fn new(context: Arc<Context>, lock: Arc<dyn Lock>, tick: Duration) -> Self {
        let ceiling = context.ledger.read(|state| state.ceiling);
        Self { context, lock, tick_micros: tick.as_micros() as i64, last: ceiling, ceiling }
    }

    pub(crate) async fn next(&mut self) -> Result<Version> {
        let version = self.wall_clock_above_last().await;
        if version > self.ceiling {
            self.lock.confirm().await?;
            let ceiling = Version(version.0 + LEASE_MICROS);
            self.context.ledger.commit(vec![Update::Ceiling(ceiling)]).await?;
            self.ceiling = ceiling;
        }
        self.last = version;
        Ok(version)
    }

    /// Gives back the rest of the lease, so that the next clock need not wait it out.
    pub(crate) async fn retire(&mut self) -> Result<()> {
        self.ceiling = self.last;
        self.context.ledger.commit(vec![Update::Ceiling(self.last)]).await
    }

    async fn wall_clock_above_last(&self) -> Version {
        let Context { runtime, monitor, health, .. } = &*self.context;
        let lease = Duration::from_micros(LEASE_MICROS as u64);
        let earliest = WallTime((self.last.0 / self.tick_micros + 1) * self.tick_micros);
        loop {
            let now = runtime.now();
            if now >= earliest {
                return Version(now.0 - now.0 % self.tick_micros);
            }
            let gap = earliest.since(now);
            let _waiting = (gap > lease * 2).then(|| {
                let seconds = gap.as_secs();
                monitor.waiting(format!("the wall clock, {seconds} s behind versions already used"))
            });
            health.pulse_both();
            runtime.sleep(gap.min(lease)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::testing::World;

    #[test]
    fn versions_rise_under_the_synced_ceiling_through_crashes_and_clock_steps() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let tick_micros = if random.bool() { 1 } else { 1000 };
            let world = World::new();
            let start =
                || Clock::new(world.boot(), world.clone(), Duration::from_micros(tick_micros));
            let (mut clock, mut last) = (start(), Version(0));
            for _ in 0..100 {
                match random.u8(0..10) {
                    0 => clock = start(),
                    1 => {
                        clock.retire().now_or_never().unwrap().unwrap();
                        clock = start();
                    }
                    2 | 3 => world.step_clock(random.i64(-3_000_000..3_000_000)),
                    _ => {}
                }
                let version = clock.next().now_or_never().unwrap().unwrap();
                assert!(version > last && version.0 % tick_micros as i64 == 0, "seed {seed}");
                assert!(version.0 <= world.time().0 && version <= world.ceiling(), "seed {seed}");
                last = version;
            }
        }
    }

    #[test]
    fn a_paused_daemon_that_lost_the_lock_gets_no_version() {
        let world = World::new();
        let mut clock = Clock::new(world.boot(), world.clone(), Duration::from_micros(1));
        clock.next().now_or_never().unwrap().unwrap();
        world.step_clock(LEASE_MICROS + 1);
        world.lose_lock();
        assert!(clock.next().now_or_never().unwrap().is_err());
    }
}
