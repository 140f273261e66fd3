use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ringcache_protocol::vitals::{Segments, Vitals};

use super::Service;
use crate::history::Sample;
use crate::telemetry;

impl Service {
    pub fn vitals(&self) -> Vitals {
        let mut vitals = Vitals::default();
        if let Some(minute) = self.telemetry.history.last_minute() {
            (vitals.read_latency, vitals.open_latency) = (minute.reads, minute.opens);
        }
        for size in self.store.segments() {
            let mut segments = Segments::default();
            segments.bytes = size.bytes as u64;
            (segments.in_use, segments.free) = (size.in_use as u64, size.free as u64);
            vitals.segments.push(segments);
        }
        vitals.tailers = self.freshness.lags();
        vitals
    }

    pub fn add_to_history(&self) {
        let [reads, opens] = telemetry::buckets(["read", "open"]);
        self.telemetry.history.add(Sample {
            at: Instant::now(),
            read_bytes: self.telemetry.read_bytes.each_ref().map(|bytes| bytes.load(Relaxed)),
            origin_bytes: self.telemetry.origin_bytes.load(Relaxed),
            reads,
            opens,
        });
    }
}
