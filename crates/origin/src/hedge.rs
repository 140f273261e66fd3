//! When a slow read is asked for a second time, elsewhere.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::Either;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

/// Hadoop's own default. A read must also take several times as long as is usual.
const MIN_DELAY: Duration = Duration::from_millis(500);
const TIMES_USUAL: u64 = 4;
/// An origin that is slow because it is overloaded must not get twice the load.
const AT_ONCE: usize = 8;

pub(crate) struct Hedger {
    /// A moving average.
    usual_micros: AtomicU64,
    slots: Semaphore,
}

impl Hedger {
    pub fn new() -> Self {
        Self { usual_micros: AtomicU64::new(0), slots: Semaphore::new(AT_ONCE) }
    }

    /// Whatever `first` gives, unless it is slow and `second` succeeds before it ends.
    pub async fn race<A, B>(
        &self,
        first: impl Future<Output = A>,
        second: impl Future<Output = Option<B>>,
    ) -> Either<A, B> {
        let (began, usual) = (Instant::now(), self.usual_micros.load(Relaxed));
        let second = async {
            sleep(MIN_DELAY.max(Duration::from_micros(usual * TIMES_USUAL))).await;
            let _slot = self.slots.acquire().await;
            second.await
        };
        let (first, second) = (pin!(first), pin!(second));
        let outcome = tokio::select! {
            biased;
            outcome = first => Either::Left(outcome),
            Some(outcome) = second => {
                metrics::counter!("ringcache_origin_hedges_total").increment(1);
                return Either::Right(outcome);
            }
        };
        // One read that hung must not delay the hedges of all others.
        let took =
            (began.elapsed().as_micros() as u64).min(2 * usual + MIN_DELAY.as_micros() as u64);
        self.usual_micros.store((15 * self.usual_micros.load(Relaxed) + took) / 16, Relaxed);
        outcome
    }
}
