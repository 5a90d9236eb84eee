//! How many requests may be in flight: one more after each round that goes well, half as many
//! when the target fails or is slow.

use std::sync::{Mutex, MutexGuard};

use tokio::sync::{Semaphore, SemaphorePermit};

const FEWEST: usize = 2;
const AT_START: usize = 64;
const MOST: usize = 256;

struct Limit {
    size: usize,
    /// Permits that are out but no longer within `size`. They are not put back.
    excess: usize,
    successes: usize,
    /// Rises at each cut, so that the requests which suffered together cause one cut.
    round: u64,
}

pub(crate) struct Limiter {
    permits: Semaphore,
    limit: Mutex<Limit>,
}

pub(crate) struct Slot<'a> {
    limiter: &'a Limiter,
    permit: SemaphorePermit<'a>,
    round: u64,
}

impl Limiter {
    pub(crate) fn new() -> Self {
        let limit = Limit { size: AT_START, excess: 0, successes: 0, round: 0 };
        Self { permits: Semaphore::new(AT_START), limit: Mutex::new(limit) }
    }

    pub(crate) fn size(&self) -> usize {
        self.limit().size
    }

    pub(crate) async fn slot(&self) -> Slot<'_> {
        let permit = self.permits.acquire().await.expect("the semaphore is never closed");
        Slot { limiter: self, permit, round: self.limit().round }
    }

    fn limit(&self) -> MutexGuard<'_, Limit> {
        self.limit.lock().expect("nothing panics while it holds the limit")
    }
}

impl Slot<'_> {
    pub(crate) fn release(self, struggled: bool) {
        let permits = &self.limiter.permits;
        let mut limit = self.limiter.limit();
        if !struggled {
            limit.successes += 1;
            if limit.successes >= limit.size && limit.size < MOST {
                limit.successes = 0;
                limit.size += 1;
                permits.add_permits(1);
            }
        } else if self.round == limit.round {
            let cut = limit.size - (limit.size / 2).max(FEWEST);
            limit.size -= cut;
            limit.excess += cut - permits.forget_permits(cut);
            limit.successes = 0;
            limit.round += 1;
        }
        if limit.excess > 0 {
            limit.excess -= 1;
            self.permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn take_all(limiter: &Limiter) -> Vec<Slot<'_>> {
        std::iter::from_fn(|| limiter.slot().now_or_never()).collect()
    }

    #[test]
    fn halves_once_a_bad_round_and_recovers() {
        let limiter = Limiter::new();
        let round = |struggled| {
            let slots = take_all(&limiter);
            let count = slots.len();
            slots.into_iter().for_each(|slot| slot.release(struggled));
            count
        };
        assert_eq!([(); 7].map(|()| round(true)), [64, 32, 16, 8, 4, 2, 2]);
        assert_eq!([(); 3].map(|()| round(false)), [2, 3, 4]);
        assert_eq!([(); 300].map(|()| round(false))[299], MOST);
    }
}
