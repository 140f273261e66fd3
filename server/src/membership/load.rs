//! Measures this node's load and finds its hot stripes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ringcache_protocol::ByteRange;
use ringcache_protocol::cluster::{Heat, Load, Ring};

/// Smaller reads are sampled, so that cores seldom meet at the lock.
const SAMPLE_BYTES: u64 = 1 << 20;
const PERIOD: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Meter {
    heat: Mutex<Heat>,
    load: Mutex<Load>,
}

impl Meter {
    pub fn load(&self) -> Load {
        self.load.lock().clone()
    }

    /// Clients send a request for each stripe, so a range is counted where it starts.
    /// `locate` gives the ring and the file's URI, and is called only for a sampled read.
    pub fn record(
        &self,
        ranges: &[ByteRange],
        file_length: u64,
        locate: impl Fn() -> (Arc<Ring>, String),
    ) {
        for range in ranges {
            let length = range.length.min(file_length.saturating_sub(range.offset));
            if fastrand::u64(..SAMPLE_BYTES) < length {
                let (ring, uri) = locate();
                let stripe_bytes = ring.view().stripe_bytes;
                let rest = file_length - range.offset / stripe_bytes * stripe_bytes;
                let position = ring.position(&uri, range.offset);
                self.heat.lock().record(position, rest.min(stripe_bytes), length.max(SAMPLE_BYTES));
            }
        }
    }

    pub async fn run(&self) {
        loop {
            let began = Instant::now();
            tokio::time::sleep(PERIOD).await;
            let load = self.heat.lock().advance(began.elapsed());
            *self.load.lock() = load;
        }
    }
}
