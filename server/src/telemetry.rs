//! Prometheus metrics. Hot paths only add to plain atomics, which a scrape copies across.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use metrics::{Histogram, counter, describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use parking_lot::Mutex;
use ringcache_auth::Caller;
use ringcache_protocol::cluster::{Member, MemberState};
use ringcache_protocol::{Code, Report};

use crate::history::History;
use crate::service::{Service, without_names_unless_admin};

const MAX_FALLBACK_CAUSES: usize = 32;
const MAX_CAUSE_BYTES: usize = 32;

pub(crate) const BUCKET_SECONDS: [f64; 18] = [
    25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 10.0, 30.0,
];

/// How many requests took at most each of `BUCKET_SECONDS`, and then how many there were in all.
pub(crate) type Buckets = [f64; BUCKET_SECONDS.len() + 1];

/// The process has one recorder, which the origins count into as well.
pub(crate) fn install() -> &'static PrometheusHandle {
    static HANDLE: OnceLock<PrometheusHandle> = OnceLock::new();
    HANDLE.get_or_init(|| {
        let builder = PrometheusBuilder::new().set_buckets(&BUCKET_SECONDS).expect("some buckets");
        let recorder = builder.build_recorder();
        let handle = recorder.handle();
        // A program that embeds the node and has a recorder of its own gets the metrics there.
        let _ = metrics::set_global_recorder(recorder);
        describe_histogram!(
            "ringcache_read_seconds",
            "From a read request to its last byte queued. On the S3 port, each page is a read"
        );
        describe_histogram!("ringcache_open_seconds", "From an open request to its reply");
        describe_counter!("ringcache_origin_calls_total", "Metadata calls to origins");
        describe_counter!("ringcache_failures_total", "Requests that ended in a failure");
        describe_counter!("ringcache_clients_cut_off_total", "Connections that the server ended");
        describe_counter!("ringcache_client_fallbacks_total", "Reads that clients took elsewhere");
        handle
    })
}

pub(crate) struct Telemetry {
    /// In the order of `Source::ALL`.
    pub read_bytes: [AtomicU64; 4],
    pub origin_bytes: AtomicU64,
    pub connections: AtomicU64,
    pub read_seconds: Histogram,
    pub open_seconds: Histogram,
    pub history: History,
    fallback_causes: Mutex<HashSet<String>>,
}

impl Telemetry {
    pub fn new() -> Self {
        // Prometheus sees no increase in a series that is born above zero.
        for code in [Code::Internal, Code::LimitExceeded, Code::OriginUnavailable] {
            failures(code).increment(0);
        }
        counter!("ringcache_clients_cut_off_total", "reason" => "slow").increment(0);
        counter!("ringcache_client_fallbacks_total", "cause" => "other").increment(0);
        Self {
            read_bytes: Default::default(),
            origin_bytes: AtomicU64::new(0),
            connections: AtomicU64::new(0),
            read_seconds: metrics::histogram!("ringcache_read_seconds"),
            open_seconds: metrics::histogram!("ringcache_open_seconds"),
            history: History::default(),
            fallback_causes: Mutex::default(),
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

/// The histograms `ringcache_NAME_seconds`. The recorder gives them out only as text, but reading
/// them there spares every request a second count.
pub(crate) fn buckets<const N: usize>(names: [&str; N]) -> [Buckets; N] {
    let text = install().render();
    names.map(|name| {
        let series = format!("ringcache_{name}_seconds_bucket");
        let lines = text.lines().filter(|line| line.starts_with(&series));
        let mut counts = lines.filter_map(|line| line.rsplit(' ').next()?.parse().ok());
        std::array::from_fn(|_| counts.next().unwrap_or(0.0))
    })
}

pub(crate) fn render(service: &Service, caller: &Caller) -> String {
    let stats = service.store.stats();
    let status = without_names_unless_admin(caller, service.status_from(&stats));
    for (source, bytes) in &status.read_bytes {
        total("read_bytes", "Bytes sent to readers", &[("source", source)], *bytes);
    }
    for (name, help, value) in [
        ("origin_bytes", "File bytes fetched from origins", status.origin_bytes),
        ("disk_written_bytes", "Bytes written to cache disks", status.disk_written_bytes),
        ("checksum_failures", "Reads that failed verification", stats.checksum_failures),
        ("late_disk_reads", "Disk reads that missed their deadline", stats.late_reads),
        ("skipped_fills", "Pages not written as a disk was slow or failed", stats.skipped_fills),
        ("copied_bytes", "Bytes that reclaim moved forward", stats.copied_bytes),
    ] {
        total(name, help, &[], value);
    }
    for (reason, pages) in [
        ("first_use", stats.refusals.first_use),
        ("rare_use", stats.refusals.rare_use),
        ("write_budget", stats.refusals.write_budget),
    ] {
        total("admission_refusals", "Pages not written to disk", &[("reason", reason)], pages);
    }
    for (name, help, value) in [
        ("connections", "Open client connections", status.connections),
        ("io_uring", "1 with io_uring, 0 with its stand-in", (status.io == "io_uring").into()),
        ("arena_bytes", "Memory for buffers and hot pages", stats.arena_bytes),
        ("buffer_bytes", "Buffers in use, hot pages included", stats.buffer_bytes),
        ("memory_tier_bytes", "Memory that holds hot pages", stats.memory_tier_bytes),
        ("index_bytes", "Memory that the index takes", stats.index_bytes),
    ] {
        level(name, help, &[], value);
    }
    for disk in &status.disks {
        let labels = [("disk", disk.directory.as_str())];
        total("disk_errors", "I/O errors and missed deadlines", &labels, disk.errors);
        for (name, help, value) in [
            ("disk_healthy", "1 while the disk serves, 0 while it is out", disk.healthy.into()),
            ("disk_capacity_bytes", "File bytes that the disk has room for", disk.capacity_bytes),
            ("disk_used_bytes", "File bytes on the disk", disk.used_bytes),
            ("disk_pages", "Pages on the disk", disk.pages),
        ] {
            level(name, help, &labels, value);
        }
    }
    if let Some(cluster) = &service.cluster {
        let ring = cluster.ring();
        let state_of = |member: &Member| match (member.state, member.up) {
            (MemberState::Drained, _) => "drained",
            (_, true) => "up",
            (_, false) => "down",
        };
        for state in ["up", "down", "drained"] {
            let count = ring.view().members.iter().filter(|it| state_of(it) == state).count();
            level("cluster_members", "Nodes in the cluster", &[("state", state)], count as u64);
        }
        level("cluster_frozen", "1 while ZooKeeper is away", &[], ring.view().frozen.into());
    }
    service.freshness.render_metrics();
    install().render() + &crate::policy::render_metrics(&status)
}

fn total(name: &str, help: &'static str, labels: &[(&'static str, &str)], value: u64) {
    let name = format!("ringcache_{name}_total");
    describe_counter!(name.clone(), help);
    counter!(name, owned(labels)).absolute(value);
}

fn level(name: &str, help: &'static str, labels: &[(&'static str, &str)], value: u64) {
    let name = format!("ringcache_{name}");
    describe_gauge!(name.clone(), help);
    gauge!(name, owned(labels)).set(value as f64);
}

fn owned(labels: &[(&'static str, &str)]) -> Vec<metrics::Label> {
    labels.iter().map(|&(key, value)| metrics::Label::new(key, value.to_owned())).collect()
}
