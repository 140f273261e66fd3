//! Decides, before a missed page is fetched, how much of a place it has earned.

use std::collections::{HashSet, VecDeque};

use super::passes::Visit;

/// Each costs about 30 bytes.
const MAX_GHOSTS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Disk,
    /// On probation: it goes to disk if it is used again while there.
    Memory,
    /// Fetch only the bytes that were asked for.
    Nothing,
}

/// What is known of a read that the cache could not answer.
#[derive(Clone, Copy, Debug)]
pub struct Miss {
    pub(super) key_digest: u64,
    pub(super) visit: Visit,
    pub(super) wanted_bytes: usize,
    /// The page had a place on disk, but its bytes were bad.
    pub(super) damaged: bool,
}

impl Miss {
    pub(crate) fn after_damage(self) -> Self {
        Self { damaged: true, ..self }
    }
}

/// Remembers the last capacity's worth of missed pages.
pub(super) struct Admission {
    ghosts: HashSet<u64>,
    order: VecDeque<(u64, u32)>,
    ghost_bytes: u64,
    capacity_bytes: u64,
}

impl Admission {
    pub fn new(capacity_bytes: u64) -> Self {
        Self { ghosts: HashSet::new(), order: VecDeque::new(), ghost_bytes: 0, capacity_bytes }
    }

    pub fn judge(&mut self, miss: &Miss, page_bytes: usize, disk_has_room: bool) -> Keep {
        let missed_before =
            miss.visit == Visit::NewUse && !self.remember(miss.key_digest, page_bytes);
        let worth_fetching_whole = miss.visit == Visit::Sequential
            || miss.wanted_bytes == 0
            || miss.wanted_bytes >= page_bytes / 4;
        if disk_has_room || missed_before || miss.damaged {
            Keep::Disk
        } else if worth_fetching_whole {
            Keep::Memory
        } else {
            Keep::Nothing
        }
    }

    /// False if the page was remembered already.
    fn remember(&mut self, key_digest: u64, page_bytes: usize) -> bool {
        if !self.ghosts.insert(key_digest) {
            return false;
        }
        self.order.push_back((key_digest, page_bytes as u32));
        self.ghost_bytes += page_bytes as u64;
        while (self.ghost_bytes > self.capacity_bytes || self.order.len() > MAX_GHOSTS)
            && let Some((oldest, bytes)) = self.order.pop_front()
        {
            self.ghosts.remove(&oldest);
            self.ghost_bytes -= u64::from(bytes);
        }
        true
    }
}
