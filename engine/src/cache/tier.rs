//! The memory tier: three FIFO queues. New pages move to the main queue only if they are used
//! again, so a scan passes through without flushing what is hot. Until then, those that no disk
//! took wait apart from those that are on disk too: losing the first kind costs a miss.

use std::mem::replace;
use std::sync::Arc;

use hashbrown::HashTable;
use slab::Slab;

use super::front::{FrontCache, Holders};
use crate::files::Slot;
use crate::memory::Page;
use crate::policy::Use;
use crate::{File, Files, Keep, PageKey};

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
        Arc::strong_count(&self.buffer) > 1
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

struct CachedPage<P> {
    key: PageKey,
    page: P,
    file: Slot,
    queue: Queue,
    hits: u8,
    holders: Holders,
    /// The tier's count of uses when it came.
    entered: u64,
    /// Its neighbours in its queue, which is a ring.
    older: u32,
    newer: u32,
}

#[derive(Default)]
struct Fifo {
    /// Unless it is empty.
    oldest: u32,
    pages: usize,
    bytes: usize,
}

pub(super) struct MemoryTier<P> {
    pages: Slab<CachedPage<P>>,
    by_key: HashTable<u32>,
    queues: [Fifo; 3],
    files: Arc<Files>,
    front: Arc<FrontCache<P>>,
    budget_bytes: usize,
    waiting_share_bytes: usize,
    uses: u64,
}

impl<P: Resident> MemoryTier<P> {
    /// Waiting pages may claim `waiting_bytes`, held to between one and three quarters.
    pub fn new(
        budget_bytes: usize,
        waiting_bytes: usize,
        files: Arc<Files>,
        front: Arc<FrontCache<P>>,
    ) -> Self {
        Self {
            pages: Slab::new(),
            by_key: HashTable::new(),
            files,
            front,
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
        let records = self.pages.capacity() * size_of::<CachedPage<P>>();
        self.by_key.allocation_size() + records + self.pages.len() * PAGE_BYTES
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

    pub fn get(&mut self, key: PageKey, new_use: bool) -> Option<&P> {
        self.uses += u64::from(new_use);
        let number = self.find(key)?;
        let held = &mut self.pages[number];
        if new_use && held.hits < MAX_HITS {
            held.hits += 1;
        }
        Some(&held.page)
    }

    /// Gives the page to this thread's front cache, if further hits could not raise it.
    pub fn lend(&mut self, key: PageKey, used: Use) {
        let Some(number) = self.find(key) else { return };
        let held = &mut self.pages[number];
        if held.hits == MAX_HITS {
            self.front.insert(key, held.page.clone(), used, &mut held.holders);
        }
    }

    /// Unless its file was purged. `now` is in Unix seconds.
    pub fn insert(&mut self, file: &File, number: u32, page: P, now: u32, queue: Queue) {
        let key = file.key(number);
        if page.footprint() > self.budget_bytes || self.find(key).is_some() {
            return;
        }
        let Some(file) = self.files.acquire(file, number, now) else { return };
        self.make_room(page.footprint());
        let (hits, holders, older, newer) = Default::default();
        let held =
            CachedPage { key, page, file, queue, hits, holders, entered: self.uses, older, newer };
        let number = self.pages.insert(held);
        let hash = |it: &u32| hash(self.pages[*it as usize].key);
        self.by_key.insert_unique(hash(&(number as u32)), number as u32, hash);
        self.link(number, queue);
    }

    /// Moves the page to the file's label, or drops it if a purge has covered that.
    pub fn refile(&mut self, file: &File, page: u32) {
        let Some(number) = self.find(file.key(page)) else { return };
        match self.files.acquire(file, page, u32::MAX) {
            Some(new) => self.files.release(replace(&mut self.pages[number].file, new), page),
            None => drop(self.take(number)),
        }
    }

    pub fn remove(&mut self, key: PageKey) -> Option<P> {
        self.find(key).map(|number| self.take(number))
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

    /// Visits every page, and spares those in use.
    pub fn evict_where(&mut self, selects: impl Fn(&P) -> bool) {
        let picked = self.pages.iter().filter(|(_, held)| selects(&held.page)).map(|it| it.0);
        for number in picked.collect::<Vec<_>>() {
            let held = &mut self.pages[number];
            self.front.remove(held.key, &mut held.holders);
            if !held.page.in_use() {
                self.take(number);
            }
        }
    }

    fn bytes_in(&self, queue: Queue) -> usize {
        self.queues[queue as usize].bytes
    }

    fn waiting_is_stale(&self) -> bool {
        let Fifo { oldest, pages, .. } = self.queues[Queue::Waiting as usize];
        let max_wait = MAX_WAIT_USES * self.pages.len() as u64;
        pages > 0 && self.uses - self.pages[oldest as usize].entered > max_wait
    }

    /// Gives up after `max_skips` pages in a row that are in use. The next call starts behind them.
    fn evict_from(&mut self, queue: Queue, max_skips: usize) -> Option<P> {
        let mut in_use_in_a_row = 0;
        while in_use_in_a_row < self.queues[queue as usize].pages.min(max_skips) {
            let number = self.queues[queue as usize].oldest as usize;
            let held = &mut self.pages[number];
            let next_queue = if held.hits > 0 {
                held.hits -= 1;
                self.front.remove(held.key, &mut held.holders);
                in_use_in_a_row = 0;
                Queue::Main
            } else if held.page.in_use() {
                in_use_in_a_row += 1;
                queue
            } else {
                return Some(self.take(number));
            };
            self.unlink(number);
            self.link(number, next_queue);
        }
        None
    }

    fn find(&self, key: PageKey) -> Option<usize> {
        let found = self.by_key.find(hash(key), |it| self.pages[*it as usize].key == key);
        found.map(|number| *number as usize)
    }

    fn take(&mut self, number: usize) -> P {
        self.unlink(number);
        let mut held = self.pages.remove(number);
        self.front.remove(held.key, &mut held.holders);
        let entry = self.by_key.find_entry(hash(held.key), |it| *it as usize == number);
        entry.expect("an indexed page").remove();
        self.files.release(held.file, held.key.page);
        held.page
    }

    /// As the queue's newest.
    fn link(&mut self, number: usize, queue: Queue) {
        let fifo = &mut self.queues[queue as usize];
        if fifo.pages == 0 {
            (fifo.oldest, self.pages[number].older) = (number as u32, number as u32);
        }
        let newest = replace(&mut self.pages[fifo.oldest as usize].older, number as u32);
        self.pages[newest as usize].newer = number as u32;
        let held = &mut self.pages[number];
        (held.queue, held.older, held.newer) = (queue, newest, fifo.oldest);
        fifo.pages += 1;
        fifo.bytes += held.page.footprint();
    }

    fn unlink(&mut self, number: usize) {
        let CachedPage { queue, older, newer, ref page, .. } = self.pages[number];
        let fifo = &mut self.queues[queue as usize];
        fifo.pages -= 1;
        fifo.bytes -= page.footprint();
        if fifo.oldest as usize == number {
            fifo.oldest = newer;
        }
        self.pages[older as usize].newer = newer;
        self.pages[newer as usize].older = older;
    }
}

/// The digest's middle bits picked the tier.
fn hash(key: PageKey) -> u64 {
    key.digest().rotate_right(32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FileId;

    impl Resident for Arc<()> {
        fn bytes(&self) -> usize {
            1
        }

        fn footprint(&self) -> usize {
            1
        }

        fn in_use(&self) -> bool {
            Arc::strong_count(self) > 1
        }
    }

    fn tier_of(pages: usize) -> (MemoryTier<Arc<()>>, File) {
        let files = Arc::new(Files::default());
        let file = File::new(key(0).file, files.folders.label("/table/part"));
        (MemoryTier::new(pages, 0, files, Arc::new(FrontCache::new())), file)
    }

    fn key(page: u32) -> PageKey {
        PageKey { file: FileId([1; 16]), page }
    }

    #[test]
    fn pages_that_wait_for_the_disk_do_not_push_out_hot_ones() {
        let (mut tier, file) = tier_of(8);
        (0..6).for_each(|page| tier.insert(&file, page, Arc::new(()), 0, Queue::Main));
        let being_written = Arc::new(());
        for page in 6..12 {
            tier.insert(&file, page, being_written.clone(), 0, Queue::Probation);
        }
        assert!((0..12).all(|page| tier.get(key(page), false).is_some()));
        assert!(tier.evict().is_some(), "I/O may still have their room");
    }

    #[test]
    fn a_page_in_a_front_cache_is_evicted_like_any_other() {
        let (mut tier, file) = tier_of(8);
        tier.insert(&file, 0, Arc::new(()), 0, Queue::Main);
        let lent_after_each_hit = [(); MAX_HITS as usize].map(|()| {
            tier.get(key(0), true);
            tier.lend(key(0), Use::default());
            tier.front.has(key(0))
        });
        assert_eq!(lent_after_each_hit, [false, false, true]);
        assert_eq!(tier.evict().map(|page| Arc::strong_count(&page)), Some(1));

        tier.insert(&file, 0, Arc::new(()), 0, Queue::Main);
        (0..MAX_HITS).for_each(|_| _ = tier.get(key(0), true));
        tier.lend(key(0), Use::default());
        tier.evict_where(|_| true);
        assert_eq!((tier.bytes(), tier.front.has(key(0))), (0, false));
    }

    #[test]
    fn an_overdraft_ends_with_the_next_page() {
        let (mut tier, file) = tier_of(8);
        let being_written: Vec<_> = (0..12).map(|_| Arc::new(())).collect();
        for (number, page) in (0..).zip(&being_written) {
            tier.insert(&file, number, page.clone(), 0, Queue::Probation);
        }
        assert_eq!(tier.bytes(), 12);
        drop(being_written);
        tier.insert(&file, 12, Arc::new(()), 0, Queue::Probation);
        assert_eq!(tier.bytes(), 8);
    }

    #[test]
    fn io_finds_the_one_free_page_behind_any_number_in_use() {
        let (mut tier, file) = tier_of(1000);
        let being_written = Arc::new(());
        for page in 0..999 {
            tier.insert(&file, page, being_written.clone(), 0, Queue::Probation);
        }
        tier.insert(&file, 999, Arc::new(()), 0, Queue::Probation);
        assert!(tier.evict().is_some());
        assert!(tier.evict().is_none());
    }
}
