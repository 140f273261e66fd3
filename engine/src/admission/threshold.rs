//! What a missed page must show to be admitted to a full disk.

use crate::log::{Age, TICKS_PER_LAP};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Threshold {
    /// Wanted within the last half lap of the log, so more often than the pages it would displace.
    /// This holds a steady part of a loop that is larger than the cache.
    Strict,
    /// Wanted within the last two laps. This follows a working set that drifts.
    Lenient,
    /// Nothing, as under LRU. This suits pages that are read only a few times, close together.
    Open,
}

impl Threshold {
    /// Fewest writes first, which is how ties are settled.
    pub const ALL: [Self; 3] = [Self::Strict, Self::Lenient, Self::Open];

    /// Whether the page has earned a place by being used again. One that LRU would have hit always
    /// has, so a file that is read twice is cached however hot the rest is.
    pub fn is_reuse(self, age: Option<Age>) -> bool {
        let log_ticks = if self == Self::Strict { TICKS_PER_LAP / 2 } else { 2 * TICKS_PER_LAP };
        age.is_some_and(|age| age.uses < TICKS_PER_LAP || age.log < log_ticks)
    }
}
