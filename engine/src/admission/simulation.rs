//! Small caches without data, one for each [`Threshold`], that are scored on the same reads.

use std::collections::VecDeque;

use hashbrown::HashMap;

use super::threshold::Threshold;

use crate::log::{GhostCache, MAX_HITS};

/// A byte written to flash costs this share of a byte that is hit.
const WRITE_PRICE: f64 = 0.02;
/// A score halves while this many capacities are read.
const HALF_LIFE_LAPS: f64 = 2.0;

/// The whole policy in outline: it has no regions and no partitions, and is meant for a sample of
/// some thousands of pages.
pub struct MiniSimulations {
    simulations: [Simulation; Threshold::ALL.len()],
    best: usize,
    half_life_bytes: f64,
}

impl MiniSimulations {
    /// Refused pages wait in `memory_bytes`. `pages` is about how many the disk holds, and sizes
    /// the ghost caches: 192 bytes for each.
    pub fn new(disk_bytes: u64, memory_bytes: u64, pages: usize) -> Self {
        let simulations = Threshold::ALL.map(|threshold| Simulation {
            threshold,
            pages: HashMap::new(),
            waiting: Fifo::new(memory_bytes),
            log: Fifo::new(disk_bytes),
            ghost: GhostCache::new(disk_bytes, pages * GhostCache::SLOTS_PER_PAGE),
            score: 0.0,
        });
        Self { simulations, best: 0, half_life_bytes: HALF_LIFE_LAPS * disk_bytes.max(1) as f64 }
    }

    /// One use of the page with this well-mixed hash. True if the best simulation so far had it.
    pub fn access(&mut self, key_digest: u64, bytes: u32) -> bool {
        let fade = 1.0 / (1.0 + std::f64::consts::LN_2 * f64::from(bytes) / self.half_life_bytes);
        let hits = self.simulations.each_mut().map(|simulation| {
            simulation.score *= fade;
            let hit = simulation.access(key_digest, bytes);
            simulation.score += if hit { f64::from(bytes) } else { 0.0 };
            hit
        });
        let hit = hits[self.best];
        let score = |number: usize| self.simulations[number].score;
        self.best = (0..hits.len())
            .fold(0, |best, next| if score(next) > score(best) { next } else { best });
        hit
    }

    pub(super) fn best(&self) -> Threshold {
        self.simulations[self.best].threshold
    }
}

struct Simulation {
    threshold: Threshold,
    pages: HashMap<u64, Presence>,
    waiting: Fifo,
    log: Fifo,
    ghost: GhostCache,
    score: f64,
}

#[derive(Default)]
struct Presence {
    waiting: bool,
    /// `None` unless it is in the log.
    hits: Option<u8>,
}

impl Simulation {
    fn access(&mut self, page: u64, bytes: u32) -> bool {
        if let Some(presence) = self.pages.get_mut(&page) {
            match &mut presence.hits {
                Some(hits) => *hits = MAX_HITS.min(*hits + 1),
                None => self.write(page, bytes),
            }
            self.ghost.count_use(bytes.into());
            return true;
        }
        let age = self.ghost.note_miss(page, bytes.into());
        let has_room = self.log.bytes + u64::from(bytes) <= self.log.capacity_bytes;
        if has_room || self.threshold == Threshold::Open || self.threshold.is_reuse(age) {
            self.write(page, bytes);
        } else {
            self.pages.entry(page).or_default().waiting = true;
            self.waiting.push(page, bytes);
            while let Some((oldest, _)) = self.waiting.pop_excess() {
                self.update(oldest, |presence| presence.waiting = false);
            }
        }
        false
    }

    fn write(&mut self, page: u64, bytes: u32) {
        self.pages.entry(page).or_default().hits = Some(0);
        self.append(page, bytes);
        while let Some((oldest, bytes)) = self.log.pop_excess() {
            let survives = self.update(oldest, |presence| {
                presence.hits = presence.hits.and_then(|hits| hits.checked_sub(1));
                presence.hits.is_some()
            });
            if survives { self.append(oldest, bytes) } else { self.ghost.note_eviction(oldest) }
        }
    }

    fn append(&mut self, page: u64, bytes: u32) {
        self.log.push(page, bytes);
        self.ghost.advance_log(bytes.into());
        self.score -= WRITE_PRICE * f64::from(bytes);
    }

    fn update<T>(&mut self, page: u64, change: impl FnOnce(&mut Presence) -> T) -> T {
        let presence = self.pages.get_mut(&page).expect("a queued page");
        let result = change(presence);
        if !presence.waiting && presence.hits.is_none() {
            self.pages.remove(&page);
        }
        result
    }
}

struct Fifo {
    pages: VecDeque<(u64, u32)>,
    bytes: u64,
    capacity_bytes: u64,
}

impl Fifo {
    fn new(capacity_bytes: u64) -> Self {
        Self { pages: VecDeque::new(), bytes: 0, capacity_bytes }
    }

    fn push(&mut self, page: u64, bytes: u32) {
        self.pages.push_back((page, bytes));
        self.bytes += u64::from(bytes);
    }

    fn pop_excess(&mut self) -> Option<(u64, u32)> {
        let oldest = self.pages.pop_front_if(|_| self.bytes > self.capacity_bytes)?;
        self.bytes -= u64::from(oldest.1);
        Some(oldest)
    }
}
