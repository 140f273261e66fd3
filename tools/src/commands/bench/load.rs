//! The flags that every benchmark shares, the threads that apply the load, and their samples.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use hdrhistogram::Histogram;
use rustix::time::{ClockId, clock_gettime};

use crate::exit::usage;

const MAX_BYTES_IN_FLIGHT: ByteSize = ByteSize::gib(4);

#[derive(clap::Args)]
pub struct Load {
    /// The size of each operation, up to 64MiB
    #[arg(long, value_name = "SIZE", default_value = "4KiB", value_parser = parse_block)]
    pub block: u64,
    /// Operations in flight, in all
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = large_count())]
    pub depth: usize,
    /// How long to measure
    #[arg(long = "seconds", value_name = "N", default_value = "5", value_parser = parse_seconds)]
    pub duration: Duration,
    /// Print a JSON object
    #[arg(long)]
    pub json: bool,
}

impl Load {
    /// Refuses a load that this much data cannot bear. Returns how many whole blocks it holds.
    pub fn blocks_in(&self, what: &str, bytes: u64) -> Result<u64> {
        if self.block * self.depth as u64 > MAX_BYTES_IN_FLIGHT.0 {
            return Err(usage(format!("--block times --depth is over {MAX_BYTES_IN_FLIGHT}")));
        }
        if bytes < self.block {
            return Err(usage(format!("{what} ({bytes} bytes) is smaller than one --block")));
        }
        Ok(bytes / self.block)
    }

    /// Runs `work` on a thread for each worker. It is to start no operation after the deadline.
    pub fn measure<W: Send>(
        &self,
        workers: impl IntoIterator<Item = W>,
        work: impl Fn(W, Instant) -> Result<Samples> + Sync,
    ) -> Result<Measurement> {
        let _progress = crate::progress::waiting("measuring");
        let (began, cpu_before) = (Instant::now(), process_cpu_seconds());
        let (work, deadline) = (&work, began + self.duration);
        let samples = thread::scope(|scope| {
            let spawn =
                |worker| thread::Builder::new().spawn_scoped(scope, move || work(worker, deadline));
            let threads: Result<Vec<_>, _> = workers.into_iter().map(spawn).collect();
            let mut all = Samples::default();
            for thread in threads.context("cannot start a thread; lower --depth")? {
                all.merge(&thread.join().expect("a benchmark thread panicked")?);
            }
            anyhow::Ok(all)
        })?;
        let (elapsed, cpu_seconds) = (began.elapsed(), process_cpu_seconds() - cpu_before);
        Ok(Measurement { samples, elapsed, cpu_seconds })
    }
}

/// The latency of each finished operation, in nanoseconds.
pub struct Samples(pub Histogram<u64>);

impl Default for Samples {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits of precision are supported"))
    }
}

impl Samples {
    /// Records an operation that ends now. Returns now, which spares the next a look at the clock.
    pub fn record(&mut self, began: Instant) -> Instant {
        let now = Instant::now();
        self.0.record((now - began).as_nanos() as u64).expect("the histogram grows");
        now
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("the histogram grows");
    }
}

pub struct Measurement {
    pub samples: Samples,
    pub elapsed: Duration,
    pub cpu_seconds: f64,
}

/// User and system time of all this process's threads, io_uring's workers included.
fn process_cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Splits `total` as evenly as it goes into at most `parts` shares, none empty.
pub fn spread(total: usize, parts: usize) -> impl Iterator<Item = usize> {
    (0..parts.min(total)).map(move |part| (total - part).div_ceil(parts))
}

/// Parses a depth, or a number of connections.
pub fn large_count() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=1 << 16).into()
}

/// Parses a number of threads.
pub fn count() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=4096).into()
}

fn parse_block(text: &str) -> Result<u64, String> {
    let ByteSize(bytes) = text.parse()?;
    (1..=64 << 20).contains(&bytes).then_some(bytes).ok_or("must be from 1 byte to 64MiB".into())
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let seconds = seconds.filter(|seconds| (0.01..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("must be a number from 0.01 to 86400")
}

#[test]
fn the_depth_is_spread_exactly() {
    assert_eq!(spread(8, 3).collect::<Vec<_>>(), [3, 3, 2]);
    assert_eq!(spread(2, 4).collect::<Vec<_>>(), [1, 1]);
}
