//! The ghost cache: when uncached pages were last wanted, in four bytes a page.
//!
//! Time has two clocks, both in laps of the log's capacity. The *log* clock counts what is written
//! or given another round, so one lap is how long an unused page survives. The *use* clock counts
//! what is read, so LRU would have hit a page that is younger than one lap.

const WAYS: usize = 8;
pub(crate) const TICKS_PER_LAP: u32 = 16;
/// The clocks wrap at 32 laps. A page that old has nearly always been pushed out.
const CLOCK_BITS: u32 = 9;
const CLOCK_MASK: u32 = (1 << CLOCK_BITS) - 1;
const TAG_SHIFT: u32 = 2 * CLOCK_BITS;

/// In ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Age {
    pub log: u32,
    pub uses: u32,
}

/// The default remembers nothing.
#[derive(Default)]
pub(crate) struct GhostCache {
    /// Newest first. A slot is a tag that is never zero, the log clock and the use clock.
    sets: Box<[[u32; WAYS]]>,
    tick_bytes: u64,
    log_bytes: u64,
    used_bytes: u64,
}

impl GhostCache {
    /// A log that admits little turns slowly, so many capacities' worth of misses fit in one lap.
    pub const SLOTS_PER_PAGE: usize = 16;

    pub fn new(capacity_bytes: u64, slots: usize) -> Self {
        let sets = vec![[0; WAYS]; slots.div_ceil(WAYS)].into();
        Self { sets, tick_bytes: capacity_bytes / u64::from(TICKS_PER_LAP), ..Self::default() }
    }

    pub fn advance_log(&mut self, bytes: u64) {
        self.log_bytes += bytes;
    }

    pub fn count_use(&mut self, bytes: u64) {
        self.used_bytes += bytes;
    }

    /// Reclaim dropped the page, so it has gone unused for a lap.
    pub fn note_eviction(&mut self, key_digest: u64) {
        self.stamp(key_digest, TICKS_PER_LAP);
    }

    /// Returns how long ago the page was last wanted, if that is remembered.
    pub fn note_miss(&mut self, key_digest: u64, bytes: u64) -> Option<Age> {
        self.count_use(bytes);
        let before = self.stamp(key_digest, 0)?;
        let (log, uses) = self.clocks();
        Some(Age {
            log: log.wrapping_sub(before >> CLOCK_BITS) & CLOCK_MASK,
            uses: uses.wrapping_sub(before) & CLOCK_MASK,
        })
    }

    fn clocks(&self) -> (u32, u32) {
        let ticks = |bytes: u64| (bytes / self.tick_bytes.max(1)) as u32;
        (ticks(self.log_bytes), ticks(self.used_bytes))
    }

    /// Returns the page's former slot.
    fn stamp(&mut self, key_digest: u64, ticks_ago: u32) -> Option<u32> {
        let (log, uses) = self.clocks();
        let then = |clock: u32| clock.wrapping_sub(ticks_ago) & CLOCK_MASK;
        let tag = ((key_digest >> (32 + TAG_SHIFT)) as u32).max(1);
        let number = (u64::from(key_digest as u32) * self.sets.len() as u64) >> 32;
        let set = self.sets.get_mut(number as usize)?;
        let found = set.iter().position(|slot| slot >> TAG_SHIFT == tag);
        let before = found.map(|way| set[way]);
        set.copy_within(..found.unwrap_or(WAYS - 1), 1);
        set[0] = tag << TAG_SHIFT | then(log) << CLOCK_BITS | then(uses);
        before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: u64 = 100;

    fn ghost(slots: usize) -> GhostCache {
        GhostCache::new(TICK * u64::from(TICKS_PER_LAP), slots)
    }

    #[test]
    fn ages_are_right_across_the_wrap_of_the_clocks() {
        let mut ghost = ghost(64);
        assert_eq!(ghost.note_miss(7, 0), None);
        for _ in 0..1000 {
            ghost.advance_log(3 * TICK);
            assert_eq!(ghost.note_miss(7, 5 * TICK), Some(Age { log: 3, uses: 5 }));
        }
    }

    #[test]
    fn an_evicted_page_is_a_lap_old() {
        let mut ghost = ghost(64);
        ghost.note_eviction(7);
        let age = Age { log: TICKS_PER_LAP, uses: TICKS_PER_LAP };
        assert_eq!(ghost.note_miss(7, 0), Some(age));
    }

    #[test]
    fn a_full_set_forgets_its_oldest_page() {
        let mut ghost = ghost(WAYS);
        let mut remembers = |page: u64| ghost.note_miss(page << 56, 0).is_some();
        assert!(!(1..=8).any(&mut remembers));
        assert_eq!([1, 9, 1, 3, 2].map(remembers), [true, false, true, true, false]);
    }
}
