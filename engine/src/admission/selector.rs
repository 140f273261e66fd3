//! Sets the [`Threshold`] by running [`MiniSimulations`] on a sample of the pages.
//!
//! A hit only leaves a note in one of several buffers. The next sampled miss plays them, so the
//! simulations' lock is never on the path of a hit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::simulation::MiniSimulations;
use super::threshold::Threshold;

/// The sample is thinned until the disks hold about this many of its pages.
const SAMPLE_PAGES: u64 = 2048;
/// A page counts as at least this fraction of a full one, which bounds the simulations' memory.
const SMALLEST_PAGE_DIVISOR: usize = 16;
const BUFFERS: usize = 16;
/// Further hits are dropped. With so few misses, the threshold hardly matters.
const HITS_PER_BUFFER: usize = 512;

pub(crate) struct PolicySelector {
    one_in: u64,
    smallest_bytes: usize,
    hits: [Mutex<Vec<(u64, u32)>>; BUFFERS],
    simulations: Mutex<MiniSimulations>,
    threshold: AtomicUsize,
}

impl PolicySelector {
    pub fn new(disk_bytes: u64, waiting_bytes: u64, page_bytes: usize) -> Self {
        let one_in = disk_bytes.div_ceil(SAMPLE_PAGES * page_bytes as u64).max(1);
        let simulations = MiniSimulations::new(
            disk_bytes / one_in,
            waiting_bytes / one_in,
            SAMPLE_PAGES as usize,
        );
        Self {
            one_in,
            smallest_bytes: page_bytes / SMALLEST_PAGE_DIVISOR,
            hits: Default::default(),
            simulations: Mutex::new(simulations),
            threshold: AtomicUsize::new(Threshold::Strict as usize),
        }
    }

    pub(super) fn threshold(&self) -> Threshold {
        Threshold::ALL[self.threshold.load(Relaxed)]
    }

    pub fn note_hit(&self, key_digest: u64, page_bytes: usize) {
        if let Some(bytes) = self.sample(key_digest, page_bytes) {
            let mut hits = self.hits[(key_digest >> 24) as usize % BUFFERS].lock();
            if hits.len() < HITS_PER_BUFFER {
                hits.push((key_digest, bytes));
            }
        }
    }

    pub fn note_miss(&self, key_digest: u64, page_bytes: usize) {
        let Some(bytes) = self.sample(key_digest, page_bytes) else { return };
        let mut simulations = self.simulations.lock();
        for buffer in &self.hits {
            let hits = std::mem::take(&mut *buffer.lock());
            for (key_digest, bytes) in hits {
                simulations.access(key_digest, bytes);
            }
        }
        simulations.access(key_digest, bytes);
        self.threshold.store(simulations.best() as usize, Relaxed);
    }

    fn sample(&self, key_digest: u64, page_bytes: usize) -> Option<u32> {
        key_digest.is_multiple_of(self.one_in).then(|| page_bytes.max(self.smallest_bytes) as u32)
    }
}
