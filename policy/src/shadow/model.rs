use std::collections::VecDeque;

use hashbrown::HashMap;

/// A cache that keeps no data.
pub trait Model: Send {
    /// One use of a page that takes `bytes` of the capacity. True for a hit.
    fn access(&mut self, page: u64, bytes: u64) -> bool;
}

/// The share of the capacity in which new pages wait.
const PROBATION_DIVISOR: u64 = 50;

/// A log that is reclaimed oldest first, keeping the pages that were hit. A new page waits on
/// probation, and enters the log if there is room, if it is hit, or if it missed not long ago.
pub struct SimpleLog {
    probation: Queue,
    log: Queue,
    misses: Queue,
    /// For each page held, whether it has earned its next stay in the log.
    held: HashMap<u64, bool>,
    /// How often each page is in `misses`.
    missed: HashMap<u64, u32>,
}

struct Queue {
    pages: VecDeque<(u64, u64)>,
    bytes: u64,
    capacity: u64,
}

impl Queue {
    fn new(capacity: u64) -> Self {
        Self { pages: VecDeque::new(), bytes: 0, capacity }
    }

    fn push(&mut self, page: u64, bytes: u64) {
        self.pages.push_back((page, bytes));
        self.bytes += bytes;
    }

    fn pop_excess(&mut self) -> Option<(u64, u64)> {
        let oldest = self.pages.pop_front_if(|_| self.bytes > self.capacity)?;
        self.bytes -= oldest.1;
        Some(oldest)
    }
}

impl SimpleLog {
    pub fn new(capacity: u64) -> Self {
        let probation = capacity / PROBATION_DIVISOR;
        Self {
            probation: Queue::new(probation),
            log: Queue::new(capacity - probation),
            misses: Queue::new(capacity),
            held: HashMap::new(),
            missed: HashMap::new(),
        }
    }

    /// True if the page was among the misses already.
    fn note_miss(&mut self, page: u64, bytes: u64) -> bool {
        let times = self.missed.entry(page).or_default();
        *times += 1;
        let again = *times > 1;
        self.misses.push(page, bytes);
        while let Some((old, _)) = self.misses.pop_excess() {
            if let Some(times @ 2..) = self.missed.remove(&old) {
                self.missed.insert(old, times - 1);
            }
        }
        again
    }

    /// Appends the page if it has earned that or there is room, and otherwise drops it.
    fn append_or_drop(&mut self, page: u64, bytes: u64, room: bool) {
        if self.held.remove(&page) == Some(true) || room {
            self.held.insert(page, false);
            self.log.push(page, bytes);
        }
    }
}

impl Model for SimpleLog {
    fn access(&mut self, page: u64, bytes: u64) -> bool {
        if let Some(earned) = self.held.get_mut(&page) {
            *earned = true;
            return true;
        }
        let earned = self.note_miss(page, bytes);
        self.held.insert(page, earned);
        self.probation.push(page, bytes);
        while let Some((page, bytes)) = self.probation.pop_excess() {
            self.append_or_drop(page, bytes, self.log.bytes + bytes <= self.log.capacity);
            while let Some((page, bytes)) = self.log.pop_excess() {
                self.append_or_drop(page, bytes, false);
            }
        }
        false
    }
}
