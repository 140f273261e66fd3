//! The shadow cache simulates with the engine's own outline of its policy.

use ringcache_engine::MiniSimulations;
use ringcache_rules::shadow::{Config, Model, SIMULATED_PAGES, Shadow};

/// Memory is taken to be this part of a capacity, as in `ringcache replay`.
const MEMORY_DIVISOR: u64 = 50;
/// A sampled page of a larger cache would stand for more bytes than a `u32` holds.
const MAX_SIMULATED_BYTES: u64 = 1 << 40;

struct Simulated {
    simulations: MiniSimulations,
    shrink: u64,
}

impl Model for Simulated {
    fn access(&mut self, page: u64, bytes: u64) -> bool {
        self.simulations.access(page, (bytes / self.shrink) as u32)
    }
}

pub fn new_shadow(config: Config) -> Shadow {
    Shadow::new(config, |capacity| {
        let shrink = capacity / MAX_SIMULATED_BYTES + 1;
        let (bytes, memory_bytes) = (capacity / shrink, capacity / shrink / MEMORY_DIVISOR);
        let simulations =
            MiniSimulations::new(bytes - memory_bytes, memory_bytes, SIMULATED_PAGES as usize);
        Box::new(Simulated { simulations, shrink })
    })
}
