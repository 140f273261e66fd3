//! The memory tier: three FIFO queues. New pages move to the main queue only if they are used
//! again, so a scan passes through without flushing what is hot. Until then, those that no disk
//! took wait apart from those that are on disk too: losing the first kind costs a miss.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::{Label, PageKey};

const MAX_HITS: u8 = 3;
/// The main queue may take this many quarters of what waiting pages leave.
const MAIN_QUARTERS: usize = 3;
/// A page waits for this many uses of the tier for each page in it. Otherwise, once misses stop,
/// the last of them would keep hot pages out for good.
const PATIENCE: u64 = 16;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// New, and on no disk.
    Waiting,
    /// New, and on a disk or on its way there.
    Probation,
    Main,
}

pub(super) struct Held<P> {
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

pub(super) struct Tier<P> {
    pages: HashMap<PageKey, Held<P>>,
    queues: [Fifo; 3],
    budget_bytes: usize,
    waiting_share_bytes: usize,
    uses: u64,
}

impl<P: Resident> Tier<P> {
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

    pub fn get(&mut self, key: PageKey, new_use: bool) -> Option<&mut Held<P>> {
        self.uses += u64::from(new_use);
        let held = self.pages.get_mut(&key)?;
        held.hits = (held.hits + u8::from(new_use)).min(MAX_HITS);
        Some(held)
    }

    pub fn insert(&mut self, key: PageKey, page: P, label: &Label, cached_at: u32, queue: Queue) {
        if page.footprint() > self.budget_bytes || self.pages.contains_key(&key) {
            return;
        }
        while self.bytes() + page.footprint() > self.budget_bytes && self.evict().is_some() {}
        self.queues[queue as usize].push(key, page.footprint());
        let held = Held { page, label: label.clone(), cached_at, hits: 0, entered: self.uses };
        self.pages.insert(key, held);
    }

    /// `None` if every page is in use.
    pub fn evict(&mut self) -> Option<P> {
        let waiting_limit = self.waiting_share_bytes.max(self.bytes_in(Queue::Probation));
        let first = if !self.main_has_room(0) {
            Queue::Main
        } else if self.bytes_in(Queue::Waiting) > waiting_limit || self.waiting_is_stale() {
            Queue::Waiting
        } else {
            Queue::Probation
        };
        // The others may pass all they have on to the main queue, so that one gets a last turn.
        let order = [first, Queue::Probation, Queue::Waiting, Queue::Main];
        order.into_iter().find_map(|queue| self.evict_from(queue))
    }

    /// Returns the bytes dropped.
    pub fn remove_where(&mut self, doomed: impl Fn(&Held<P>) -> bool) -> usize {
        let mut dropped = 0;
        for queue in &mut self.queues {
            queue.keys.retain(|key| {
                let held = &self.pages[key];
                if !doomed(held) {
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
        let patience = PATIENCE * self.pages.len() as u64;
        oldest.is_some_and(|key| self.uses - self.pages[key].entered > patience)
    }

    fn evict_from(&mut self, queue: Queue) -> Option<P> {
        let mut in_use_in_a_row = 0;
        while in_use_in_a_row < self.queues[queue as usize].keys.len() {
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
