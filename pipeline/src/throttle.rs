//! Holds all scans of the source together to `max_rows_per_second`.
//!
//! Rows are charged as they are read, and no split begins until the debt is paid. A wait inside a
//! split would hold its transaction open, so splits are cut small instead.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use rowferry_model::runtime::Runtime;
use rowferry_model::time::WallTime;

use crate::Settings;

/// The workers' splits together hold this much of the rate. As much may be saved up.
const BURST_SECONDS: f64 = 0.25;

/// So that a new rate, or a request to stop, is soon noticed.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Debt {
    rows: f64,
    reckoned_at: WallTime,
}

#[derive(Default)]
pub(crate) struct Throttle(Mutex<Debt>);

impl Throttle {
    pub(crate) fn charge(&self, rows: usize) {
        self.debt().rows += rows as f64;
    }

    pub(crate) async fn allowance(
        &self,
        settings: &Settings,
        runtime: &dyn Runtime,
    ) -> Option<u64> {
        let Some(rate) = settings.max_rows_per_second.map(|rate| rate.get() as f64) else {
            *self.debt() = Debt::default();
            return Some(u64::MAX);
        };
        let (burst, now) = (rate * BURST_SECONDS, runtime.now());
        let owed = {
            let mut debt = self.debt();
            let paid = rate * now.since(debt.reckoned_at).as_secs_f64();
            *debt = Debt { rows: (debt.rows - paid).max(-burst), reckoned_at: now };
            debt.rows
        };
        if owed < 1.0 {
            return Some((burst as u64 / settings.workers as u64).max(1));
        }
        runtime.sleep(Duration::from_secs_f64(owed / rate).min(LONGEST_PAUSE)).await;
        None
    }

    fn debt(&self) -> MutexGuard<'_, Debt> {
        self.0.lock().expect("nothing panics while it holds the debt")
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::testing::World;

    #[test]
    fn scans_keep_to_the_rate_and_use_it_up() {
        for seed in 0..200 {
            let (mut random, world) = (fastrand::Rng::with_seed(seed), World::new());
            let (rate, workers) = (10_u64.pow(random.u32(1..6)), random.usize(1..9));
            let settings = Settings {
                max_rows_per_second: rate.try_into().ok(),
                workers,
                ..Settings::clone(&world.boot().settings())
            };
            let (throttle, started, mut read) = (Throttle::default(), world.time(), 0);
            let due = || world.time().since(started).as_secs_f64() * rate as f64;
            while due() < 60.0 * rate as f64 {
                let ask = |_| throttle.allowance(&settings, &*world).now_or_never().unwrap();
                let splits = Vec::from_iter((0..workers).filter_map(ask));
                world.step_clock(random.i64(1..20_000));
                for most in splits {
                    let rows = random.u64(most.div_ceil(2)..=most);
                    throttle.charge(rows as usize);
                    read += rows;
                }
                assert!(read as f64 <= due() + rate as f64 / 2.0 + 9.0, "seed {seed}");
            }
            assert!(read as f64 > 0.9 * due(), "seed {seed}: {read} of {}", due());
        }
    }
}
