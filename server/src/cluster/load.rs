//! Measures this node's load and finds its hot stripes.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ringcache_protocol::ByteRange;
use ringcache_protocol::cluster::{Heat, Load};

use super::Cluster;
use crate::service::OpenFile;

/// Smaller reads are sampled, so that cores seldom meet at the lock.
const SAMPLE_BYTES: u64 = 1 << 20;
const PERIOD: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Meter {
    heat: Mutex<Heat>,
    load: Mutex<Load>,
}

impl Meter {
    pub fn load(&self) -> Load {
        self.load.lock().clone()
    }

    /// Clients send a request for each stripe, so a range is counted where it starts.
    pub fn note(&self, cluster: &Cluster, open: &OpenFile, ranges: &[ByteRange]) {
        for range in ranges {
            let length = range.length.min(open.version.length.saturating_sub(range.offset));
            if fastrand::u64(..SAMPLE_BYTES) < length {
                let ring = cluster.ring();
                let stripe_bytes = ring.view().stripe_bytes;
                let rest = open.version.length - range.offset / stripe_bytes * stripe_bytes;
                let position = ring.position(&open.uri(), range.offset);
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
