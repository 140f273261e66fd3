//! The memory tier: two FIFO queues. New pages wait on probation and move to the main queue only
//! if they are used again, so a scan passes through without flushing what is hot.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::{Label, PageKey};

const MAX_HITS: u8 = 3;
/// The main queue may take this many quarters of the tier.
const MAIN_QUARTERS: usize = 3;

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
    Probation,
    Main,
}

pub(super) struct Held<P> {
    pub page: P,
    pub label: Label,
    pub cached_at: u32,
    hits: u8,
}

#[derive(Default)]
struct Fifo {
    keys: VecDeque<PageKey>,
    bytes: usize,
}

pub(super) struct Tier<P> {
    pages: HashMap<PageKey, Held<P>>,
    queues: [Fifo; 2],
    budget_bytes: usize,
}

impl<P: Resident> Tier<P> {
    pub fn new(budget_bytes: usize) -> Self {
        Self { pages: HashMap::new(), queues: Default::default(), budget_bytes }
    }

    pub fn bytes(&self) -> usize {
        self.queues.iter().map(|queue| queue.bytes).sum()
    }

    pub fn is_enabled(&self) -> bool {
        self.budget_bytes > 0
    }

    pub fn main_has_room(&self, bytes: usize) -> bool {
        self.queues[Queue::Main as usize].bytes + bytes <= self.budget_bytes / 4 * MAIN_QUARTERS
    }

    pub fn get(&mut self, key: PageKey, new_use: bool) -> Option<&mut Held<P>> {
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
        self.pages.insert(key, Held { page, label: label.clone(), cached_at, hits: 0 });
    }

    /// `None` if every page is in use.
    pub fn evict(&mut self) -> Option<P> {
        let order = match self.main_has_room(0) {
            true => [Queue::Probation, Queue::Main],
            false => [Queue::Main, Queue::Probation],
        };
        // Probation may pass all it has on to the main queue, so that one gets a last turn.
        order.into_iter().chain([Queue::Main]).find_map(|queue| self.evict_from(queue))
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
