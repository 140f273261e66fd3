//! Keeps a failing bucket from costing every miss a deadline.

use std::time::{Duration, Instant};

use metrics::{Gauge, gauge};
use parking_lot::Mutex;

const FAILURES_TO_OPEN: u32 = 3;
/// Between tries while the bucket is failing.
const COOLDOWN: Duration = Duration::from_secs(5);

pub(super) struct Breaker {
    direction: &'static str,
    healthy: Gauge,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures: u32,
    next_try: Option<Instant>,
}

impl Breaker {
    pub fn new(direction: &'static str) -> Self {
        let healthy = gauge!("ringcache_l2_healthy", "direction" => direction);
        healthy.set(1);
        Self { direction, healthy, state: Mutex::default() }
    }

    pub fn is_open(&self, now: Instant) -> bool {
        self.state.lock().next_try.is_some_and(|next| now < next)
    }

    /// While the bucket is failing, only one caller after each cooldown is let through.
    pub fn admits(&self, now: Instant) -> bool {
        match &mut self.state.lock().next_try {
            Some(next) if now < *next => return false,
            Some(next) => *next = now + COOLDOWN,
            None => {}
        }
        true
    }

    pub fn succeeded(&self) {
        if std::mem::take(&mut *self.state.lock()).next_try.is_some() {
            tracing::info!("the L2 bucket takes each {} again", self.direction);
            self.healthy.set(1);
        }
    }

    pub fn failed(&self, now: Instant, cause: &str) {
        let mut state = self.state.lock();
        state.failures = state.failures.saturating_add(1);
        if state.failures == 1 {
            tracing::warn!("an L2 {} failed: {cause}", self.direction);
        }
        if state.failures >= FAILURES_TO_OPEN && state.next_try.replace(now + COOLDOWN).is_none() {
            tracing::warn!("L2 gets one {} in {COOLDOWN:?} until one succeeds", self.direction);
            self.healthy.set(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_that_keeps_failing_gets_one_try_for_each_cooldown() {
        let (breaker, now) = (Breaker::new("read"), Instant::now());
        for _ in 0..FAILURES_TO_OPEN {
            assert!(breaker.admits(now));
            breaker.failed(now, "down");
        }
        assert!(!breaker.admits(now + COOLDOWN / 2));
        assert!(breaker.admits(now + COOLDOWN));
        assert!(!breaker.admits(now + COOLDOWN));
        breaker.succeeded();
        breaker.failed(now + COOLDOWN, "a lone failure");
        assert!(breaker.admits(now + COOLDOWN));
    }
}
