//! A limit on flash writes: a bucket that holds a tenth of the day's bytes, and gains the other
//! nine tenths evenly. So a full bucket and a day's gain together are one day's budget.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::lock::Mutex;
use crate::striped::Striped;

const DAY: Duration = Duration::from_secs(24 * 3600);
const BURST_SHARE: f64 = 0.1;
/// A thread tells of its writes once they are this part of a day's.
const UNTOLD_DIVISOR: u64 = 1 << 16;

/// Is asked without a lock, and told in batches. By default there is no limit.
#[derive(Default)]
pub(super) struct SharedBudget {
    budget: Mutex<Option<WriteBudget>>,
    /// The Unix nanosecond from which new pages may be written, and that for reused ones.
    allowed_from: [AtomicU64; 2],
    untold_bytes: Striped<AtomicU64>,
    /// Zero without a limit.
    batch_bytes: AtomicU64,
}

impl SharedBudget {
    pub fn new(bytes_per_day: Option<u64>) -> Self {
        let shared = Self::default();
        shared.set(bytes_per_day);
        shared
    }

    /// What has been spent stays spent.
    pub fn set(&self, bytes_per_day: Option<u64>) {
        self.change(|budget| {
            let old = std::mem::replace(budget, bytes_per_day.map(WriteBudget::new));
            budget.iter_mut().zip(old).for_each(|(new, old)| new.balance = old.balance);
        });
        self.batch_bytes.store(bytes_per_day.map_or(0, |it| it / UNTOLD_DIVISOR + 1), Relaxed);
    }

    pub fn allows(&self, reused: bool, now: Duration) -> bool {
        now.as_nanos() >= self.allowed_from[usize::from(reused)].load(Relaxed).into()
    }

    pub fn spend(&self, bytes: u64, now: Duration) {
        let (untold, batch_bytes) = (self.untold_bytes.own(), self.batch_bytes.load(Relaxed));
        if batch_bytes > 0 && untold.fetch_add(bytes, Relaxed) + bytes >= batch_bytes {
            let bytes = untold.swap(0, Relaxed);
            self.change(|budget| budget.iter_mut().for_each(|it| it.spend(bytes, now)));
        }
    }

    pub fn balance(&self) -> Option<Balance> {
        self.budget.lock().as_ref().map(|budget| budget.balance)
    }

    pub fn restore(&self, balance: Balance) {
        self.change(|budget| budget.iter_mut().for_each(|it| it.balance = balance));
    }

    fn change(&self, change: impl FnOnce(&mut Option<WriteBudget>)) {
        let mut budget = self.budget.lock();
        change(&mut budget);
        for (from, reused) in self.allowed_from.iter().zip([false, true]) {
            from.store(budget.as_ref().map_or(0, |it| it.allowed_from(reused)), Relaxed);
        }
    }
}

struct WriteBudget {
    bytes_per_day: f64,
    balance: Balance,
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
    fn allowed_from(&self, reused: bool) -> u64 {
        let floor = if reused { 0.0 } else { self.bytes_per_day * BURST_SHARE / 2.0 };
        if self.bytes_per_day == 0.0 {
            return u64::MAX;
        }
        let lacking = floor - self.balance.bytes.max(-self.daily_gain());
        let wait = lacking / self.daily_gain() * DAY.as_nanos() as f64;
        let updated = self.balance.updated.as_nanos() as u64;
        if lacking < 0.0 { 0 } else { updated.saturating_add(wait as u64 + 1) }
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
    fn drain(budget: &SharedBudget, reused: bool, now: Duration) -> usize {
        std::iter::from_fn(|| budget.allows(reused, now).then(|| budget.spend(1, now))).count()
    }

    #[test]
    fn a_greedy_writer_gets_a_burst_and_then_an_even_share() {
        let budget = SharedBudget::new(Some(24_000));
        let hours: Vec<_> =
            (0..=24).map(|hour| drain(&budget, true, 9 * DAY + hour * HOUR)).collect();
        assert_eq!(hours[0], 2400);
        assert!(hours[1..].iter().all(|bytes| bytes.abs_diff(900) <= 1), "{hours:?}");
        assert!(hours.iter().sum::<usize>().abs_diff(24_000) <= 1);
    }

    #[test]
    fn new_pages_leave_half_of_the_burst_to_reused_ones() {
        let budget = SharedBudget::new(Some(1000));
        assert_eq!([false, true].map(|reused| drain(&budget, reused, DAY)), [50, 50]);
    }

    #[test]
    fn a_huge_warm_is_paid_off_in_a_day() {
        let budget = SharedBudget::new(Some(1000));
        budget.spend(1 << 40, DAY);
        assert!(!budget.allows(true, 2 * DAY - HOUR));
        assert!(budget.allows(true, 2 * DAY + HOUR));
    }

    #[test]
    fn a_budget_of_zero_allows_nothing() {
        assert!(!SharedBudget::new(Some(0)).allows(true, 100 * DAY));
    }
}
