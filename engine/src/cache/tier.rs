//! The memory tier: three FIFO queues. New pages move to the main queue only if they are used
//! again, so a scan passes through without flushing what is hot. Until then, those that no disk
//! took wait apart from those that are on disk too: losing the first kind costs a miss.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::memory::Page;
use crate::{Keep, Label, PageKey};

const MAX_HITS: u8 = 3;
/// A fill of small files keeps thousands in use, and hits wait for the lock during the search.
const MAX_SKIPS_FOR_A_NEW_PAGE: usize = 64;
/// The main queue may take this many quarters of what waiting pages leave.
const MAIN_QUARTERS: usize = 3;
/// A page waits for this many uses of the tier for each page in it. Otherwise, once misses stop,
/// the last of them would keep hot pages out for good.
const MAX_WAIT_USES: u64 = 16;
/// A page's two small allocations: its buffer's record and its checksums.
const PAGE_BYTES: usize = 96;

/// A page as the tier sees it. Clones share their bytes.
pub trait Resident: Clone {
    fn bytes(&self) -> usize;
    /// The memory that it takes.
    fn footprint(&self) -> usize;
    /// Being sent or written, so evicting it would free nothing.
    fn in_use(&self) -> bool;
}

impl Resident for Page {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn footprint(&self) -> usize {
        self.buffer.reserved_bytes()
    }

    fn in_use(&self) -> bool {
        std::sync::Arc::strong_count(&self.buffer) > 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// New, and on no disk.
    Waiting,
    /// New, and on a disk or on its way there.
    Probation,
    Main,
}

impl Queue {
    /// Where in memory a fetched page goes.
    pub fn of(keep: Keep) -> Option<Self> {
        match keep {
            Keep::Disk => Some(Self::Probation),
            Keep::Memory => Some(Self::Waiting),
            Keep::Nothing => None,
        }
    }
}

pub(super) struct CachedPage<P> {
    pub page: P,
    pub label: Label,
    pub cached_at: u32,
    hits: u8,
    /// The tier's count of uses when it came.
    entered: u64,
}

#[derive(Default)]
struct Fifo {
    keys: VecDeque<PageKey>,
    bytes: usize,
}

pub(super) struct MemoryTier<P> {
    pages: HashMap<PageKey, CachedPage<P>>,
    queues: [Fifo; 3],
    budget_bytes: usize,
    waiting_share_bytes: usize,
    uses: u64,
}

impl<P: Resident> MemoryTier<P> {
    /// Waiting pages may claim `waiting_bytes`, held to between one and three quarters.
    pub fn new(budget_bytes: usize, waiting_bytes: usize) -> Self {
        Self {
            pages: HashMap::new(),
            queues: Default::default(),
            budget_bytes,
            waiting_share_bytes: waiting_bytes.clamp(budget_bytes / 4, budget_bytes / 4 * 3),
            uses: 0,
        }
    }

    pub fn waiting_share_bytes(&self) -> usize {
        self.waiting_share_bytes
    }

    pub fn bytes(&self) -> usize {
        self.queues.iter().map(|queue| queue.bytes).sum()
    }

    /// What it takes to keep track of the pages. With tiny files, up to a tenth of their footprint.
    pub fn index_bytes(&self) -> usize {
        let keys: usize = self.queues.iter().map(|queue| queue.keys.capacity()).sum();
        self.pages.allocation_size() + keys * size_of::<PageKey>() + self.pages.len() * PAGE_BYTES
    }

    pub fn is_enabled(&self) -> bool {
        self.budget_bytes > 0
    }

    pub fn main_has_room(&self, bytes: usize) -> bool {
        let claimed = match self.waiting_is_stale() {
            true => 0,
            false => self.bytes_in(Queue::Waiting).min(self.waiting_share_bytes),
        };
        self.bytes_in(Queue::Main) + bytes <= (self.budget_bytes - claimed) / 4 * MAIN_QUARTERS
    }

    pub fn get(&mut self, key: PageKey, new_use: bool) -> Option<&mut CachedPage<P>> {
        self.uses += u64::from(new_use);
        let held = self.pages.get_mut(&key)?;
        held.hits = (held.hits + u8::from(new_use)).min(MAX_HITS);
        Some(held)
    }

    pub fn insert(&mut self, key: PageKey, page: P, label: &Label, cached_at: u32, queue: Queue) {
        if page.footprint() > self.budget_bytes || self.pages.contains_key(&key) {
            return;
        }
        self.make_room(page.footprint());
        self.queues[queue as usize].push(key, page.footprint());
        let held =
            CachedPage { page, label: label.clone(), cached_at, hits: 0, entered: self.uses };
        self.pages.insert(key, held);
    }

    /// `None` if every page is in use.
    pub fn evict(&mut self) -> Option<P> {
        self.evict_by_shares(usize::MAX).or_else(|| self.evict_from(Queue::Main, usize::MAX))
    }

    /// New pages that are being written or sent may overdraw the budget. They hold their memory
    /// either way, and a fast fill would otherwise push out what is hot.
    fn make_room(&mut self, bytes: usize) {
        while self.bytes() + bytes > self.budget_bytes {
            if self.evict_by_shares(MAX_SKIPS_FOR_A_NEW_PAGE).is_some() {
                continue;
            }
            // The others may have passed all they had on to the main queue.
            let fits =
                self.main_has_room(0) && self.bytes_in(Queue::Main) + bytes <= self.budget_bytes;
            if fits || self.evict_from(Queue::Main, MAX_SKIPS_FOR_A_NEW_PAGE).is_none() {
                return;
            }
        }
    }

    /// Spares a main queue that is within its share.
    fn evict_by_shares(&mut self, max_skips: usize) -> Option<P> {
        let waiting_limit = self.waiting_share_bytes.max(self.bytes_in(Queue::Probation));
        let first = if !self.main_has_room(0) {
            Queue::Main
        } else if self.bytes_in(Queue::Waiting) > waiting_limit || self.waiting_is_stale() {
            Queue::Waiting
        } else {
            Queue::Probation
        };
        [first, Queue::Probation, Queue::Waiting]
            .into_iter()
            .find_map(|queue| self.evict_from(queue, max_skips))
    }

    /// Counts no use.
    pub fn label_of(&self, key: PageKey) -> Option<Label> {
        self.pages.get(&key).map(|held| held.label.clone())
    }

    /// Returns the bytes dropped.
    pub fn remove_where(&mut self, selects: impl Fn(PageKey, &CachedPage<P>) -> bool) -> usize {
        let mut dropped = 0;
        for queue in &mut self.queues {
            queue.keys.retain(|key| {
                let held = &self.pages[key];
                if !selects(*key, held) {
                    return true;
                }
                queue.bytes -= held.page.footprint();
                dropped += held.page.bytes();
                self.pages.remove(key);
                false
            });
        }
        dropped
    }

    fn bytes_in(&self, queue: Queue) -> usize {
        self.queues[queue as usize].bytes
    }

    fn waiting_is_stale(&self) -> bool {
        let oldest = self.queues[Queue::Waiting as usize].keys.front();
        let max_wait = MAX_WAIT_USES * self.pages.len() as u64;
        oldest.is_some_and(|key| self.uses - self.pages[key].entered > max_wait)
    }

    /// Gives up after `max_skips` pages in a row that are in use. The next call starts behind them.
    fn evict_from(&mut self, queue: Queue, max_skips: usize) -> Option<P> {
        let mut in_use_in_a_row = 0;
        while in_use_in_a_row < self.queues[queue as usize].keys.len().min(max_skips) {
            let key = self.queues[queue as usize].keys.pop_front()?;
            let held = self.pages.get_mut(&key).expect("a queued page");
            let footprint = held.page.footprint();
            self.queues[queue as usize].bytes -= footprint;
            if held.hits > 0 {
                held.hits -= 1;
                in_use_in_a_row = 0;
                self.queues[Queue::Main as usize].push(key, footprint);
            } else if held.page.in_use() {
                in_use_in_a_row += 1;
                self.queues[queue as usize].push(key, footprint);
            } else {
                return self.pages.remove(&key).map(|held| held.page);
            }
        }
        None
    }
}

impl Fifo {
    fn push(&mut self, key: PageKey, footprint: usize) {
        self.keys.push_back(key);
        self.bytes += footprint;
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;
    use crate::FileId;
    use crate::label::Folders;

    impl Resident for Rc<()> {
        fn bytes(&self) -> usize {
            1
        }

        fn footprint(&self) -> usize {
            1
        }

        fn in_use(&self) -> bool {
            Rc::strong_count(self) > 1
        }
    }

    fn key(page: u32) -> PageKey {
        PageKey { file: FileId([1; 16]), page }
    }

    #[test]
    fn pages_that_wait_for_the_disk_do_not_push_out_hot_ones() {
        let (mut tier, label) = (MemoryTier::new(8, 0), Folders::default().label("/table/part"));
        (0..6).for_each(|page| tier.insert(key(page), Rc::new(()), &label, 0, Queue::Main));
        let being_written = Rc::new(());
        for page in 6..12 {
            tier.insert(key(page), being_written.clone(), &label, 0, Queue::Probation);
        }
        assert!((0..12).all(|page| tier.get(key(page), false).is_some()));
        assert!(tier.evict().is_some(), "I/O may still have their room");
    }

    #[test]
    fn an_overdraft_ends_with_the_next_page() {
        let (mut tier, label) = (MemoryTier::new(8, 0), Folders::default().label("/table/part"));
        let being_written: Vec<_> = (0..12).map(|_| Rc::new(())).collect();
        for (number, page) in (0..).zip(&being_written) {
            tier.insert(key(number), page.clone(), &label, 0, Queue::Probation);
        }
        assert_eq!(tier.bytes(), 12);
        drop(being_written);
        tier.insert(key(12), Rc::new(()), &label, 0, Queue::Probation);
        assert_eq!(tier.bytes(), 8);
    }

    #[test]
    fn io_finds_the_one_free_page_behind_any_number_in_use() {
        let (mut tier, label) = (MemoryTier::new(1000, 0), Folders::default().label("/table/part"));
        let being_written = Rc::new(());
        for page in 0..999 {
            tier.insert(key(page), being_written.clone(), &label, 0, Queue::Probation);
        }
        tier.insert(key(999), Rc::new(()), &label, 0, Queue::Probation);
        assert!(tier.evict().is_some());
        assert!(tier.evict().is_none());
    }
}
