//! What last became of each page, by its file's name, which tells why it is missed now.
//!
//! It is a fixed table of words with no lock. The oldest of a bucket gives way, and of two cores
//! that write one at once either may win: a page that is forgotten counts as a first read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ringcache_protocol::why::Cause;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A page is evicted only after about a cache's worth of others, and must be remembered for longer.
const SLOTS_PER_PAGE: u64 = 8;
/// 8 MiB. A larger cache follows only a sample of its pages.
const MAX_SLOTS: u64 = 1 << 20;
const MIN_SLOTS: u64 = 1 << 16;
/// One cache line.
const WAYS: usize = 8;
const TAG_BITS: u32 = 20;
const VERSION_MASK: u64 = (1 << 12) - 1;
/// 194 days.
const SECONDS_MASK: u64 = (1 << 24) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Kept,
    NotAdmitted,
    OverQuota,
    /// Fetched, but no reader has had it yet or it could not be kept. Its next miss has the same cause.
    Undecided,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Record {
    /// Some bits of it.
    pub version: u64,
    /// Of its last fetch.
    pub cause: Cause,
    pub fate: Fate,
    /// Whether a reader has had it since. One that was only fetched ahead may never have arrived.
    pub is_served: bool,
    /// Some bits of the Unix second of its last fetch.
    pub fetched_at: u64,
}

impl Record {
    pub fn has_version(&self, version: u64) -> bool {
        (self.version ^ version) & VERSION_MASK == 0
    }

    pub fn age(&self, now: u64) -> u64 {
        now.wrapping_sub(self.fetched_at) & SECONDS_MASK
    }

    fn pack(self) -> u64 {
        (self.version & VERSION_MASK) << 32
            | (self.cause as u64) << 28
            | (self.fate as u64) << 25
            | u64::from(self.is_served) << 24
            | self.fetched_at & SECONDS_MASK
    }

    fn unpack(word: u64) -> Self {
        use Fate::{Kept, NotAdmitted, OverQuota, Undecided};
        Self {
            version: word >> 32 & VERSION_MASK,
            cause: Cause::ALL[(word >> 28 & 15) as usize],
            fate: [Kept, NotAdmitted, OverQuota, Undecided][(word >> 25 & 3) as usize],
            is_served: word >> 24 & 1 == 1,
            fetched_at: word & SECONDS_MASK,
        }
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Bucket([AtomicU64; WAYS]);

pub(super) struct History {
    buckets: Box<[Bucket]>,
    /// One page in so many is followed.
    pub sampling: u64,
}

/// Where one page's record is.
pub(super) struct Slot<'a> {
    bucket: &'a Bucket,
    tag: u64,
}

impl History {
    pub fn new(cache_pages: u64) -> Self {
        let wanted = cache_pages.saturating_mul(SLOTS_PER_PAGE).max(MIN_SLOTS);
        let buckets = (0..wanted.min(MAX_SLOTS) / WAYS as u64).map(|_| Bucket::default());
        Self { buckets: buckets.collect(), sampling: wanted.div_ceil(MAX_SLOTS) }
    }

    /// `None` for a page that is not in the sample.
    pub fn slot(&self, name_hash: u64, page: u32) -> Option<Slot<'_>> {
        let hash = xxh3_64_with_seed(&page.to_le_bytes(), name_hash);
        let (tag, rest) = ((hash >> (64 - TAG_BITS)).max(1), hash << TAG_BITS >> TAG_BITS);
        let number = rest % (self.buckets.len() as u64 * self.sampling);
        Some(Slot { bucket: self.buckets.get(number as usize)?, tag })
    }
}

impl Slot<'_> {
    pub fn get(&self) -> Option<Record> {
        let mut words = self.bucket.0.iter().map(|word| word.load(Relaxed));
        words.find(|word| word >> (64 - TAG_BITS) == self.tag).map(Record::unpack)
    }

    pub fn set(&self, record: Record) {
        let worth = |word: &&AtomicU64| match word.load(Relaxed) {
            word if word >> (64 - TAG_BITS) == self.tag => u64::MAX,
            0 => u64::MAX - 1,
            word => Record::unpack(word).age(record.fetched_at),
        };
        let word = self.bucket.0.iter().max_by_key(worth).expect("a bucket has ways");
        word.store(self.tag << (64 - TAG_BITS) | record.pack(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_of_any_size_remembers_four_times_its_pages_in_fixed_memory() {
        for (pages, sampling) in [(10_000, 1), (400_000, 4)] {
            let history = History::new(pages);
            assert!(history.buckets.len() * 64 <= 8 << 20 && history.sampling == sampling);
            let slots =
                || (0..4 * pages).filter_map(|at| Some((at, history.slot(at / 9, at as u32 % 9)?)));
            let record = |at: u64| Record {
                version: at % 4096,
                cause: Cause::ALL[at as usize % 12],
                fate: Fate::OverQuota,
                is_served: at.is_multiple_of(2),
                fetched_at: at,
            };
            slots().for_each(|(at, slot)| slot.set(record(at)));
            let known = slots().filter(|(at, slot)| slot.get() == Some(record(*at))).count() as u64;
            let share = (known * sampling) as f64 / (4 * pages) as f64;
            assert!((0.97..1.02).contains(&share), "{share}");
        }
    }
}
