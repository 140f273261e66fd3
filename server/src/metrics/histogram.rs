//! A latency histogram that can be read back, which the Prometheus recorder's cannot.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::counter::PerCore;

pub(crate) const BUCKET_SECONDS: [f64; 18] = [
    25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 10.0, 30.0,
];

/// How many requests took at most each of `BUCKET_SECONDS`, and then how many there were in all.
pub(crate) type Buckets = [f64; BUCKET_SECONDS.len() + 1];

#[derive(Default)]
pub(crate) struct Histogram(PerCore<Counts>);

#[derive(Default)]
struct Counts {
    counts: [AtomicU64; BUCKET_SECONDS.len() + 1],
    microseconds: AtomicU64,
}

impl Histogram {
    pub fn record(&self, time: Duration) {
        let (Counts { counts, microseconds }, seconds) = (self.0.local(), time.as_secs_f64());
        counts[BUCKET_SECONDS.partition_point(|upper| *upper < seconds)].fetch_add(1, Relaxed);
        microseconds.fetch_add((seconds * 1e6).round() as u64, Relaxed);
    }

    pub fn buckets(&self) -> Buckets {
        let mut total = 0;
        std::array::from_fn(|bucket| {
            total += self.0.iter().map(|core| core.counts[bucket].load(Relaxed)).sum::<u64>();
            total as f64
        })
    }

    pub fn sum_seconds(&self) -> f64 {
        self.0.iter().map(|core| core.microseconds.load(Relaxed)).sum::<u64>() as f64 / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_counts_all_up_to_and_with_its_bound() {
        let histogram = Histogram::default();
        for microseconds in [25, 26, 40_000_000] {
            histogram.record(Duration::from_micros(microseconds));
        }
        let buckets = histogram.buckets();
        assert_eq!([buckets[0], buckets[1], buckets[17], buckets[18]], [1.0, 2.0, 2.0, 3.0]);
        assert_eq!(histogram.sum_seconds(), 40.000_051);
    }
}
