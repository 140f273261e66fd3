//! What a node counts. Rare events go to the process's Prometheus recorder. Hot paths add to the
//! per-core counts in [`Metrics`], which a scrape and the status page read as values.

mod counter;
mod histogram;
mod time_series;

use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use metrics::{counter, describe_counter};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use parking_lot::Mutex;
use ringcache_protocol::{Code, Report};
use tokio::time::MissedTickBehavior;

pub(crate) use self::counter::{Counter, PerCore};
pub(crate) use self::histogram::{BUCKET_SECONDS, Histogram};
use self::time_series::{Sample, TimeSeries};

pub(crate) const EXPOSITION_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const MAX_FALLBACK_CAUSES: usize = 32;
const MAX_CAUSE_BYTES: usize = 32;

/// The process has one recorder, which the origins count into as well.
pub(crate) fn recorder() -> &'static PrometheusHandle {
    static HANDLE: OnceLock<PrometheusHandle> = OnceLock::new();
    HANDLE.get_or_init(|| {
        let handle = PrometheusBuilder::new().install_recorder().expect("no other recorder");
        describe_counter!("ringcache_origin_hedges_total", "Slow reads that a second one overtook");
        counter!("ringcache_origin_hedges_total").increment(0);
        let refusals = "ringcache_bucket_refusals_total";
        describe_counter!(refusals, "Calls with the node's own keys that a bucket refused");
        counter!(refusals).increment(0);
        describe_counter!("ringcache_origin_calls_total", "Metadata calls to origins");
        describe_counter!("ringcache_failures_total", "Requests that ended in a failure");
        describe_counter!("ringcache_clients_cut_off_total", "Connections that the server ended");
        describe_counter!("ringcache_client_fallbacks_total", "Reads that clients took elsewhere");
        handle
    })
}

#[derive(Default)]
pub(crate) struct Metrics {
    /// In the order of `Source::ALL`.
    pub read_bytes: [Counter; 4],
    pub origin_bytes: Counter,
    pub connections: AtomicU64,
    pub read_seconds: Histogram,
    pub open_seconds: Histogram,
    pub time_series: TimeSeries,
    fallback_causes: Mutex<HashSet<String>>,
}

impl Metrics {
    pub fn new() -> Self {
        // Prometheus sees no increase in a series that is born above zero.
        let denials = [Code::PermissionDenied, Code::Unauthenticated];
        for code in [Code::Internal, Code::LimitExceeded, Code::OriginUnavailable]
            .into_iter()
            .chain(denials)
        {
            failures(code).increment(0);
        }
        counter!("ringcache_clients_cut_off_total", "reason" => "slow").increment(0);
        counter!("ringcache_client_fallbacks_total", "cause" => "other").increment(0);
        Self::default()
    }

    /// Fills the time series. Never returns.
    pub async fn sample(&self) {
        let mut steps = tokio::time::interval(time_series::STEP);
        steps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            steps.tick().await;
            self.time_series.add(Sample {
                at: Instant::now(),
                read_bytes: self.read_bytes.each_ref().map(Counter::get),
                origin_bytes: self.origin_bytes.get(),
                reads: self.read_seconds.buckets(),
                opens: self.open_seconds.buckets(),
            });
        }
    }

    /// Clients choose the causes, so their spelling and number are bounded here.
    pub fn count_fallbacks(&self, report: Report) {
        let mut causes = self.fallback_causes.lock();
        for fallbacks in report.fallbacks {
            let cause = fallbacks.cause;
            let plain = (1..=MAX_CAUSE_BYTES).contains(&cause.len())
                && cause.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            if plain && causes.len() < MAX_FALLBACK_CAUSES {
                causes.insert(cause.clone());
            }
            let label = if causes.contains(&cause) { cause } else { "other".into() };
            counter!("ringcache_client_fallbacks_total", "cause" => label)
                .increment(fallbacks.count);
        }
    }
}

pub(crate) fn count_failure(code: Code) {
    failures(code).increment(1);
}

fn failures(code: Code) -> metrics::Counter {
    counter!("ringcache_failures_total", "code" => format!("{code:?}"))
}

pub(crate) fn count_cut_off(reason: &'static str) {
    counter!("ringcache_clients_cut_off_total", "reason" => reason).increment(1);
}

pub(crate) fn resident_bytes() -> Option<u64> {
    let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: u64 = sizes.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}
