//! The last day of a node's traffic, in fixed memory, so that graphs are full on arrival.
//!
//! Samples hold running totals. A coarse span therefore only keeps fewer of the same samples, and
//! the difference of any two is exact.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use ringcache_protocol::status::Latency;
use serde::Serialize;

use super::histogram::{BUCKET_SECONDS, Buckets};

pub(crate) const STEP: Duration = Duration::from_secs(2);
const POINTS: usize = 150;
/// Names, and the steps between two points: 150 points make up each span.
const SPANS: [(&str, u64); 3] = [("5m", 1), ("1h", 12), ("24h", 288)];
const STEPS_IN_A_MINUTE: usize = 30;

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub at: Instant,
    /// In the order of `Source::ALL`.
    pub read_bytes: [u64; 4],
    pub origin_bytes: u64,
    pub reads: Buckets,
    pub opens: Buckets,
}

/// What happened between two samples. Rates are in bytes a second.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Point {
    /// Its end.
    unix_ms: u64,
    seconds: f64,
    served: [f64; 4],
    fetched: f64,
    pub reads: Option<Latency>,
    pub opens: Option<Latency>,
}

#[derive(Default)]
pub(crate) struct TimeSeries(Mutex<Spans>);

#[derive(Default)]
struct Spans {
    steps: u64,
    /// In the order of `SPANS`.
    samples: [VecDeque<Sample>; SPANS.len()],
}

impl TimeSeries {
    /// Call it every [`STEP`].
    pub fn add(&self, sample: Sample) {
        let Spans { steps, samples } = &mut *self.0.lock();
        for (kept, (_, stride)) in samples.iter_mut().zip(SPANS) {
            if steps.is_multiple_of(stride) {
                if kept.len() > POINTS {
                    kept.pop_front();
                }
                kept.push_back(sample);
            }
        }
        *steps += 1;
    }

    /// Oldest first, and up to the newest sample. `None` if there is no such span.
    pub fn points(&self, span: &str) -> Option<Vec<Point>> {
        let index = SPANS.iter().position(|(name, _)| *name == span)?;
        let samples = &self.0.lock().samples;
        let ends = samples[index].iter().skip(1).chain(samples[0].back());
        Some(samples[index].iter().zip(ends).filter_map(between).collect())
    }

    pub fn last_minute(&self) -> Option<Point> {
        let samples = &self.0.lock().samples[0];
        let first = samples.get(samples.len().saturating_sub(STEPS_IN_A_MINUTE + 1))?;
        between((first, samples.back()?))
    }
}

fn between((from, to): (&Sample, &Sample)) -> Option<Point> {
    let seconds = (to.at > from.at).then(|| (to.at - from.at).as_secs_f64())?;
    let rate = |from: u64, to: u64| to.saturating_sub(from) as f64 / seconds;
    let end = SystemTime::now() - to.at.elapsed();
    Some(Point {
        unix_ms: end.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
        seconds,
        served: std::array::from_fn(|source| rate(from.read_bytes[source], to.read_bytes[source])),
        fetched: rate(from.origin_bytes, to.origin_bytes),
        reads: latency(&from.reads, &to.reads, seconds),
        opens: latency(&from.opens, &to.opens, seconds),
    })
}

/// Interpolates within a bucket as Prometheus does, so that the page agrees with a dashboard.
fn latency(from: &Buckets, to: &Buckets, seconds: f64) -> Option<Latency> {
    let counts: Vec<_> = to.iter().zip(from).map(|(to, from)| to - from).collect();
    let total = *counts.last().filter(|total| **total > 0.0)?;
    let quantile = |share: f64| {
        let (rank, mut lower, mut below) = (share * total, 0.0, 0.0);
        for (&upper, &count) in BUCKET_SECONDS.iter().zip(&counts) {
            if count >= rank {
                return lower + (upper - lower) * (rank - below) / (count - below);
            }
            (lower, below) = (upper, count);
        }
        lower
    };
    let (p50_seconds, p99_seconds) = (quantile(0.5), quantile(0.99));
    Some(Latency { per_second: total / seconds, p50_seconds, p99_seconds })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step serves 2,000 bytes from disk, in 98 reads of 0.5 to 1 ms and 2 of over 30 s.
    fn after(steps: u32) -> TimeSeries {
        let (series, start) = (TimeSeries::default(), Instant::now());
        for step in 0..=steps {
            let reads = std::array::from_fn(|bucket| match BUCKET_SECONDS.get(bucket) {
                Some(upper) if *upper < 1e-3 => 0.0,
                Some(_) => f64::from(step * 98),
                None => f64::from(step * 100),
            });
            series.add(Sample {
                at: start + STEP * step,
                read_bytes: [0, u64::from(step) * 2000, 0, 0],
                origin_bytes: 0,
                reads,
                opens: Buckets::default(),
            });
        }
        series
    }

    #[test]
    fn every_span_is_bounded_and_reaches_the_newest_sample() {
        let series = after(50_001);
        for (span, seconds) in [("5m", 300.0), ("1h", 3618.0), ("24h", 86_754.0)] {
            let points = series.points(span).unwrap();
            assert_eq!(points.iter().map(|point| point.seconds).sum::<f64>(), seconds, "{span}");
            assert!(points.iter().all(|point| point.served == [0.0, 1000.0, 0.0, 0.0]), "{span}");
        }
        assert_eq!(after(0).points("1h"), Some(Vec::new()));
        assert_eq!(series.points("1y"), None);
    }

    #[test]
    fn quantiles_lie_within_their_bucket_and_stop_at_the_last_bound() {
        let minute = after(100).last_minute().unwrap();
        let reads = minute.reads.unwrap();
        assert_eq!((minute.seconds, minute.opens), (60.0, None));
        assert_eq!((reads.per_second, reads.p99_seconds), (50.0, 30.0));
        assert!((reads.p50_seconds - (0.5e-3 + 0.5e-3 * 50.0 / 98.0)).abs() < 1e-9);
    }
}
