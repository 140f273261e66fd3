//! A limit on flash writes: a bucket that holds a tenth of the day's bytes, and gains the other
//! nine tenths evenly. So a full bucket and a day's gain together are one day's budget.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const DAY: Duration = Duration::from_secs(24 * 3600);
const BURST_SHARE: f64 = 0.1;

pub(super) struct WriteBudget {
    bytes_per_day: f64,
    pub balance: Balance,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Balance {
    /// Below zero after writes that could not be refused.
    bytes: f64,
    pub updated: Duration,
}

impl WriteBudget {
    pub fn new(bytes_per_day: u64) -> Self {
        let bytes_per_day = bytes_per_day as f64;
        let balance = Balance { bytes: bytes_per_day * BURST_SHARE, updated: Duration::ZERO };
        Self { bytes_per_day, balance }
    }

    /// The bucket's lower half is kept for `reused` pages, so that a scan cannot starve them.
    pub fn allows(&mut self, reused: bool, now: Duration) -> bool {
        self.refill(now);
        self.balance.bytes > if reused { 0.0 } else { self.bytes_per_day * BURST_SHARE / 2.0 }
    }

    /// Debt stops at a day's gain, or one large warm could end admission for weeks.
    pub fn spend(&mut self, bytes: u64, now: Duration) {
        self.refill(now);
        self.balance.bytes = (self.balance.bytes - bytes as f64).max(-self.daily_gain());
    }

    fn daily_gain(&self) -> f64 {
        self.bytes_per_day * (1.0 - BURST_SHARE)
    }

    fn refill(&mut self, now: Duration) {
        let gain =
            now.saturating_sub(self.balance.updated).div_duration_f64(DAY) * self.daily_gain();
        // The balance may come from before a restart, with another budget.
        let before = self.balance.bytes.max(-self.daily_gain());
        self.balance.bytes = (before + gain).min(self.bytes_per_day * BURST_SHARE);
        self.balance.updated = self.balance.updated.max(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Writes a byte at a time for as long as it may.
    fn drain(budget: &mut WriteBudget, reused: bool, now: Duration) -> usize {
        std::iter::from_fn(|| budget.allows(reused, now).then(|| budget.spend(1, now))).count()
    }

    #[test]
    fn a_greedy_writer_gets_a_burst_and_then_an_even_share() {
        let mut budget = WriteBudget::new(24_000);
        let hours: Vec<_> =
            (0..=24).map(|hour| drain(&mut budget, true, 9 * DAY + hour * HOUR)).collect();
        assert_eq!(hours[0], 2400);
        assert!(hours[1..].iter().all(|bytes| bytes.abs_diff(900) <= 1), "{hours:?}");
        assert!(hours.iter().sum::<usize>().abs_diff(24_000) <= 1);
    }

    #[test]
    fn new_pages_leave_half_of_the_burst_to_reused_ones() {
        let mut budget = WriteBudget::new(1000);
        assert_eq!([false, true].map(|reused| drain(&mut budget, reused, DAY)), [50, 50]);
    }

    #[test]
    fn a_huge_warm_is_paid_off_in_a_day() {
        let mut budget = WriteBudget::new(1000);
        budget.spend(1 << 40, DAY);
        assert!(!budget.allows(true, 2 * DAY - HOUR));
        assert!(budget.allows(true, 2 * DAY + HOUR));
    }

    #[test]
    fn a_budget_of_zero_allows_nothing() {
        assert!(!WriteBudget::new(0).allows(true, 100 * DAY));
    }
}
