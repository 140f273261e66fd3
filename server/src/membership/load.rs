//! Measures this node's load and finds its hot stripes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::Guard;
use parking_lot::Mutex;
use ringcache_protocol::ByteRange;
use ringcache_protocol::cluster::{Heat, Load, Position, Ring};

use crate::metrics::PerCore;

/// Smaller reads are sampled.
const SAMPLE_BYTES: u64 = 1 << 20;
/// A core adds its samples to the heat once it has so many, so that cores seldom meet at the lock.
const BATCH: usize = 256;
const PERIOD: Duration = Duration::from_millis(500);

/// A position on the ring, the length of the stripe there, and the bytes read.
type Samples = Vec<(Position, u64, u64)>;

#[derive(Default)]
pub(crate) struct Meter {
    samples: PerCore<Mutex<Samples>>,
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
        locate: impl Fn() -> (Guard<Arc<Ring>>, String),
    ) {
        for range in ranges {
            let length = range.length.min(file_length.saturating_sub(range.offset));
            if fastrand::u64(..SAMPLE_BYTES) < length {
                let (ring, uri) = locate();
                let stripe_bytes = ring.view().stripe_bytes;
                let rest = file_length - range.offset / stripe_bytes * stripe_bytes;
                let position = ring.position(&uri, range.offset);
                let mut samples = self.samples.local().lock();
                samples.push((position, rest.min(stripe_bytes), length.max(SAMPLE_BYTES)));
                if samples.len() == BATCH {
                    self.add(&mut samples);
                }
            }
        }
    }

    pub async fn run(&self) {
        loop {
            let began = Instant::now();
            tokio::time::sleep(PERIOD).await;
            self.samples.iter().for_each(|samples| self.add(&mut samples.lock()));
            let load = self.heat.lock().advance(began.elapsed());
            *self.load.lock() = load;
        }
    }

    fn add(&self, samples: &mut Samples) {
        let mut heat = self.heat.lock();
        samples.drain(..).for_each(|(position, stripe, read)| heat.record(position, stripe, read));
    }
}
