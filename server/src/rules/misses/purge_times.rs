//! When each path was last purged, in a fixed table that a miss reads without a lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ringcache_rules::rules::ancestors;
use xxhash_rust::xxh3::xxh3_64;

/// A later purge may take an earlier one's slot.
const SLOTS: usize = 1 << 16;

/// Each slot has half of a name's hash, and a Unix second.
pub(super) struct PurgeTimes(Box<[AtomicU64]>);

impl Default for PurgeTimes {
    fn default() -> Self {
        Self(std::iter::repeat_with(AtomicU64::default).take(SLOTS).collect())
    }
}

impl PurgeTimes {
    pub fn note(&self, name: &str, now: u64) {
        let (slot, tag) = self.slot(name);
        slot.store(tag << 32 | u64::from(now as u32), Relaxed);
    }

    /// Of the file, or of a folder above it.
    pub fn latest(&self, name: &str) -> Option<u64> {
        let found =
            ancestors(name, name.len()).map(|it| self.slot(it)).filter_map(|(slot, tag)| {
                Some(slot.load(Relaxed)).filter(|held| held >> 32 == tag).map(|held| held as u32)
            });
        found.max().map(u64::from)
    }

    fn slot(&self, name: &str) -> (&AtomicU64, u64) {
        let hash = xxh3_64(name.trim_end_matches('/').as_bytes());
        (&self.0[hash as usize % SLOTS], hash >> 32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_year_of_partitions_is_remembered_by_whole_components() {
        let times = PurgeTimes::default();
        (1..=366).for_each(|day| times.note(&format!("/t/dt={day}/"), day));
        let is_known = |day: &u64| times.latest(&format!("/t/dt={day}/f")) == Some(*day);
        assert!((1..=366).filter(is_known).count() >= 360);
        assert_eq!(times.latest("/t/dt=3660/f"), None);
        times.note("/", 400);
        assert_eq!(times.latest("/t/dt=1/f"), Some(400));
    }
}
