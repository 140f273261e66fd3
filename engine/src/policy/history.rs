//! The last uses of pages that are on no disk, in eight bytes each.

use serde::{Deserialize, Serialize};

use super::class::Use;
use crate::lock::Mutex;

const SHARDS: usize = 64;
const WAYS: usize = 8;
/// 256 KiB in all.
const MIN_SETS: usize = 64;
const USE_MASK: u64 = (1 << Use::BITS) - 1;

/// Newest first. A slot is a tag that is never zero, and a use.
type Set = [u64; WAYS];

/// Each shard has a power of two of sets, or none before its first page.
pub(super) struct History([Mutex<Vec<Set>>; SHARDS]);

/// The newest slots of each of a shard's sets.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedShard {
    number: usize,
    ways: usize,
    slots: Vec<u64>,
}

impl History {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }

    /// `change` gets the page's last use if that is remembered, and gives what to remember.
    pub fn update(&self, digest: u64, change: impl FnOnce(Option<Use>) -> Option<Use>) {
        let mut sets = self.0[digest as usize % SHARDS].lock();
        if sets.is_empty() {
            sets.resize(MIN_SETS, Set::default());
        }
        let number = (digest as usize / SHARDS) & (sets.len() - 1);
        let (set, tag) = (&mut sets[number], (digest >> Use::BITS).max(1));
        let found = set.iter().position(|slot| slot >> Use::BITS == tag);
        match (change(found.map(|way| Use(set[way] & USE_MASK))), found) {
            (Some(used), _) => {
                set.copy_within(..found.unwrap_or(WAYS - 1), 1);
                set[0] = tag << Use::BITS | used.0;
            }
            (None, Some(way)) => {
                set.copy_within(way + 1.., way);
                set[WAYS - 1] = 0;
            }
            (None, None) => {}
        }
    }

    /// Makes room for about so many pages.
    pub fn resize(&self, pages: usize) {
        let wanted = (pages / SHARDS / WAYS).max(MIN_SETS);
        for mut sets in self.0.iter().map(Mutex::lock).filter(|sets| !sets.is_empty()) {
            // A tag does not say which half its page belongs in. The stray copies age out.
            while sets.len() * 3 < wanted * 2 {
                sets.extend_from_within(..);
            }
            if sets.len() >= wanted * 4 {
                let half = sets.len() / 2;
                sets.truncate(half);
                sets.shrink_to_fit();
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.iter().map(|sets| sets.lock().capacity() * size_of::<Set>()).sum()
    }

    /// Part `part` of `parts`, with at most so many slots.
    pub fn save(&self, part: usize, parts: usize, max_slots: usize) -> Vec<SavedShard> {
        let numbers = (part..SHARDS).step_by(parts);
        let (per_shard, mut left) = (max_slots / numbers.len().max(1), max_slots);
        let save = |number: usize| {
            let sets = self.0[number].lock();
            let ways = per_shard.checked_div(sets.len())?.clamp(1, WAYS);
            left = left.checked_sub(ways * sets.len())?;
            let slots = sets.iter().flat_map(|set| &set[..ways]).copied().collect();
            Some(SavedShard { number, ways, slots })
        };
        numbers.filter_map(save).collect()
    }

    pub fn restore(&self, SavedShard { number, ways, slots }: SavedShard) {
        if number < SHARDS && (1..=WAYS).contains(&ways) && (slots.len() / ways).is_power_of_two() {
            let set = |slots: &[u64]| std::array::from_fn(|way| *slots.get(way).unwrap_or(&0));
            *self.0[number].lock() = slots.chunks_exact(ways).map(set).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn swap(history: &History, digest: u64, new: Option<u64>) -> Option<u64> {
        let mut old = None;
        history.update(digest, |known| {
            old = known.map(|it| it.0);
            new.map(Use)
        });
        old
    }

    #[test]
    fn a_full_set_forgets_its_oldest_page() {
        let history = History::new();
        let mut remembers = |page: u64| swap(&history, page << 56, Some(1)).is_some();
        assert!(!(1..=8).any(&mut remembers));
        assert_eq!([1, 9, 1, 3, 2].map(remembers), [true, false, true, true, false]);
    }

    #[test]
    fn short_room_saves_the_newest_slots_of_as_many_shards_as_fit() {
        let history = History::new();
        (0..SHARDS as u64).for_each(|digest| _ = swap(&history, digest, Some(1)));
        let saved = history.save(0, 1, 10 * MIN_SETS);
        assert_eq!(Vec::from_iter(saved.iter().map(|it| it.slots.len())), [MIN_SETS; 10]);
    }

    #[test]
    fn growing_and_saving_lose_no_page() {
        let (history, restored) = (History::new(), History::new());
        let digests = || (1..2000u64).map(|page| page.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        digests().for_each(|digest| _ = swap(&history, digest, Some(digest >> 20)));
        history.resize(1 << 18);
        assert_eq!(history.heap_bytes(), 8 << 18);
        let saved = (0..3).flat_map(|part| history.save(part, 3, usize::MAX));
        saved.for_each(|shard| restored.restore(shard));
        assert!(digests().all(|digest| swap(&restored, digest, None) == Some(digest >> 20)));
        assert!(digests().all(|digest| swap(&restored, digest, None).is_none()));
    }
}
