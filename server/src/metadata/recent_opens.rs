//! The latest opens that asked the origin. Their pages may be newer than an event about them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::key::Key;

const OVERHEAD_BYTES: usize = 64;

#[derive(Clone)]
pub(crate) struct RecentOpen {
    at: Instant,
    pub key: Arc<Key>,
    pub version: [u8; 16],
}

pub(crate) struct RecentOpens {
    /// Oldest first, and their bytes.
    opens: Mutex<(VecDeque<RecentOpen>, usize)>,
    budget_bytes: usize,
}

impl RecentOpens {
    pub fn new(budget_bytes: usize) -> Self {
        Self { opens: Mutex::default(), budget_bytes }
    }

    pub fn add(&self, key: Arc<Key>, version: [u8; 16]) {
        let (opens, bytes) = &mut *self.opens.lock();
        *bytes += key.heap_bytes() + OVERHEAD_BYTES;
        opens.push_back(RecentOpen { at: Instant::now(), key, version });
        while let Some(oldest) = opens.pop_front_if(|_| *bytes > self.budget_bytes) {
            *bytes -= oldest.key.heap_bytes() + OVERHEAD_BYTES;
        }
    }

    /// All of them, for `None`.
    pub fn since(&self, time: Option<Instant>) -> Vec<RecentOpen> {
        let opens = &self.opens.lock().0;
        opens.range(opens.partition_point(|open| Some(open.at) < time)..).cloned().collect()
    }
}
