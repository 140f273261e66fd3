//! Decides, before a missed page is fetched, whether it goes to disk, to memory or nowhere.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::budget::WriteBudget;
use super::threshold::Threshold;

use super::passes::Access;

use super::selector::PolicySelector;
use crate::log::Age;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Disk,
    /// It waits in memory, and goes to disk if it is used again while there.
    Memory,
    /// Fetch only the bytes that were asked for.
    Nothing,
}

/// What is known of a read that the cache could not answer.
#[derive(Clone, Copy, Debug)]
pub struct Miss {
    pub(crate) key_digest: u64,
    pub(crate) access: Access,
    pub(crate) wanted_bytes: usize,
    /// The page had a place on disk, but its bytes were bad.
    pub(crate) damaged: bool,
}

impl Miss {
    /// False for one more read of the same pass over the page.
    pub fn is_new_use(&self) -> bool {
        self.access == Access::NewUse
    }

    pub(crate) fn after_damage(self) -> Self {
        Self { damaged: true, ..self }
    }

    fn is_worth_fetching_whole(&self, page_bytes: usize) -> bool {
        self.access == Access::Sequential
            || self.wanted_bytes == 0
            || self.wanted_bytes >= page_bytes / 4
    }

    /// What is left for a page that no disk takes.
    pub(crate) fn short_of_disk(&self, page_bytes: usize) -> Keep {
        if self.is_worth_fetching_whole(page_bytes) { Keep::Memory } else { Keep::Nothing }
    }
}

/// Uses of pages that did not lead to a disk write, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusals {
    /// The disk was full, and no earlier use is remembered.
    pub first_use: u64,
    /// The disk was full, and the last use was too long ago.
    pub rare_use: u64,
    pub write_budget: u64,
}

#[derive(Clone, Copy)]
enum Refusal {
    FirstUse,
    RareUse,
    WriteBudget,
}

pub(crate) struct Admission {
    pub selector: PolicySelector,
    budget: Option<Mutex<WriteBudget>>,
    refusals: [AtomicU64; 3],
}

impl Admission {
    pub fn new(selector: PolicySelector, write_budget_bytes_per_day: Option<u64>) -> Self {
        let budget = write_budget_bytes_per_day.map(|bytes| Mutex::new(WriteBudget::new(bytes)));
        Self { selector, budget, refusals: Default::default() }
    }

    /// `age` is that of the page's last use before this one.
    pub fn admit(
        &self,
        miss: &Miss,
        page_bytes: usize,
        age: Option<Age>,
        disk_has_room: bool,
        now: Duration,
    ) -> Keep {
        if miss.damaged {
            return Keep::Disk;
        }
        let threshold = self.selector.threshold();
        let reused = threshold.is_reuse(age);
        let open = threshold == Threshold::Open && miss.is_worth_fetching_whole(page_bytes);
        let refusal = match (disk_has_room || reused || open, age) {
            (true, _) if self.affords(reused, now) => return Keep::Disk,
            (true, _) => Refusal::WriteBudget,
            (false, Some(_)) => Refusal::RareUse,
            (false, None) => Refusal::FirstUse,
        };
        self.refusals[refusal as usize].fetch_add((miss.access == Access::NewUse).into(), Relaxed);
        miss.short_of_disk(page_bytes)
    }

    /// For a page that was used again while it waited in memory.
    pub fn admits_reused(&self, now: Duration) -> bool {
        let affordable = self.affords(true, now);
        self.refusals[Refusal::WriteBudget as usize].fetch_add((!affordable).into(), Relaxed);
        affordable
    }

    pub fn spend(&self, bytes: u64, now: Duration) {
        if let Some(budget) = &self.budget {
            budget.lock().spend(bytes, now);
        }
    }

    pub fn refusals(&self) -> Refusals {
        let count = |refusal: Refusal| self.refusals[refusal as usize].load(Relaxed);
        Refusals {
            first_use: count(Refusal::FirstUse),
            rare_use: count(Refusal::RareUse),
            write_budget: count(Refusal::WriteBudget),
        }
    }

    fn affords(&self, reused: bool, now: Duration) -> bool {
        self.budget.as_ref().is_none_or(|budget| budget.lock().allows(reused, now))
    }
}
