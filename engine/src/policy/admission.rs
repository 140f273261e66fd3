//! Decides, before a missed page is fetched, whether it goes to disk, to memory or nowhere.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::class::{Past, Use};
use super::passes::PageRead;
use super::state::Policy;

/// A page this short costs the origin as much in part as whole.
const SHORT_PAGE_BYTES: usize = 64 << 10;
/// After so many uses a page is worth a write even if memory would go on serving it.
const SETTLED_REPEATS: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Disk,
    /// It waits in memory, and is judged anew if it is used again there.
    Memory,
    /// Fetch only the bytes that were asked for.
    Nothing,
}

/// What is known of a read that no disk could answer.
#[derive(Clone, Copy, Debug)]
pub struct Miss {
    pub(crate) key_digest: u64,
    used: Use,
    is_new_use: bool,
    is_large: bool,
    /// The page had a place on disk, but its bytes were bad.
    damaged: bool,
}

impl Miss {
    pub(crate) fn new(key_digest: u64, used: Use, read: &PageRead) -> Self {
        let is_large = read.is_sequential
            || read.range.is_empty()
            || read.range.len() >= read.page_bytes / 4
            || read.page_bytes <= SHORT_PAGE_BYTES;
        Self { key_digest, used, is_new_use: read.is_new_use, is_large, damaged: false }
    }

    /// False for one more read of the same pass over the page.
    pub fn is_new_use(&self) -> bool {
        self.is_new_use
    }

    pub(crate) fn after_damage(self) -> Self {
        Self { damaged: true, ..self }
    }
}

/// Uses of pages that did not lead to a disk write, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusals {
    /// The disk was full, and such first uses promise too little.
    pub first_use: u64,
    /// The same, of a page that was used before.
    pub rare_use: u64,
    pub write_budget: u64,
}

#[derive(Clone, Copy)]
enum Refusal {
    FirstUse,
    RareUse,
    WriteBudget,
}

/// What a write would take the place of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Displaced {
    Nothing,
    /// Their mean rank, which is infinite if they are pinned or there is no disk.
    Pages(f32),
}

impl Policy {
    pub(crate) fn admit(&self, miss: &Miss, displaced: Displaced, now: Duration) -> Keep {
        if miss.damaged {
            return Keep::Disk;
        }
        let own = self.stripes.own();
        let (forecast, class) = (own.forecast.lock(), miss.used.class());
        // Memory gives the earliest hits without a write.
        let wait = if class.repeats() < SETTLED_REPEATS { self.wait_ticks } else { 0 };
        let earns = match displaced {
            Displaced::Nothing => true,
            Displaced::Pages(rank) => forecast.worth(class, wait).written > rank,
        };
        let is_first = class.past() == Past::Nothing;
        let affords = || self.budget.allows(!is_first, now);
        let refusal = match (earns, is_first) {
            (true, _) if affords() => return Keep::Disk,
            (true, _) => Refusal::WriteBudget,
            (false, true) => Refusal::FirstUse,
            (false, false) => Refusal::RareUse,
        };
        own.refusals[refusal as usize].fetch_add(miss.is_new_use.into(), Relaxed);
        let is_wanted_whole = miss.is_large
            || forecast.coverage(class) >= 0.5
            || forecast.reuse_within(class, self.wait_ticks) >= 0.2;
        if is_wanted_whole { Keep::Memory } else { Keep::Nothing }
    }

    pub(crate) fn spend(&self, bytes: u64, now: Duration) {
        self.budget.spend(bytes, now);
    }

    pub(crate) fn set_write_budget(&self, bytes_per_day: Option<u64>) {
        self.budget.set(bytes_per_day);
    }

    pub(crate) fn refusals(&self) -> Refusals {
        let count = |refusal: Refusal| {
            self.stripes.iter().map(|it| it.refusals[refusal as usize].load(Relaxed)).sum()
        };
        Refusals {
            first_use: count(Refusal::FirstUse),
            rare_use: count(Refusal::RareUse),
            write_budget: count(Refusal::WriteBudget),
        }
    }
}
