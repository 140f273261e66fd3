//! `/metrics`: the recorder's counters, and the values that the node's parts hold at this moment.
//! Those bypass the recorder, which would keep every table's label for ever.

use std::thread::yield_now;

use metrics::{Key, Label};
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{
    write_help_line, write_metric_line, write_type_line,
};
use ringcache_auth::Caller;
use ringcache_engine::Stats;
use ringcache_protocol::cluster::{Member, MemberState};
use ringcache_protocol::status::{Disk, Status, Table};
use ringcache_rules::shadow::SIZES;

use crate::membership::Membership;
use crate::metrics::{BUCKET_SECONDS, Histogram, recorder, resident_bytes};
use crate::rules::{MAX_TABLES, OTHER_TABLES};
use crate::service::{Service, status};

/// A core that wakes on this thread's processor waits only for one step, or so much text.
const YIELD_BYTES: usize = 2 << 10;

pub(super) fn render(service: &Service, caller: &Caller) -> String {
    service.metadata.origins.iter().for_each(|cache| cache.export_metrics());
    let mut out = Exposition(recorder().render());
    yield_now();
    let stats = service.store.stats();
    yield_now();
    let status = status::collect(service, &stats, caller);
    yield_now();
    let read = "From a read request to its last byte queued. On the S3 port, each page is a read";
    out.histogram("read_seconds", read, &service.metrics.read_seconds);
    let open = "From an open request to its reply";
    out.histogram("open_seconds", open, &service.metrics.open_seconds);
    store(&mut out, &status, &stats);
    process(&mut out, &status);
    disks(&mut out, &status.disks);
    tables(&mut out, &status);
    service.membership.iter().for_each(|membership| cluster(&mut out, membership));
    out.0
}

fn store(out: &mut Exposition, status: &Status, stats: &Stats) {
    let sources =
        status.read_bytes.iter().map(|(it, bytes)| ([("source", it.as_str())], *bytes as f64));
    out.family("read_bytes_total", "Bytes sent to readers", sources);
    let refusals = [
        ("first_use", stats.refusals.first_use),
        ("rare_use", stats.refusals.rare_use),
        ("write_budget", stats.refusals.write_budget),
    ];
    let refusals = refusals.map(|(reason, pages)| ([("reason", reason)], pages as f64));
    out.family("admission_refusals_total", "Pages not written to disk", refusals);
    let Status { rules, shadow, .. } = status;
    for (name, help, value) in [
        ("origin_bytes_total", "File bytes fetched from origins", status.origin_bytes),
        ("disk_written_bytes_total", "Bytes written to cache disks", status.disk_written_bytes),
        ("checksum_failures_total", "Reads that failed verification", stats.checksum_failures),
        ("late_disk_reads_total", "Disk reads that missed their deadline", stats.late_reads),
        (
            "skipped_fills_total",
            "Admitted pages that were not written: a disk was slow or failed, or the origin did not confirm them",
            stats.skipped_fills,
        ),
        ("copied_bytes_total", "Bytes that reclaim moved forward", stats.copied_bytes),
        ("connections", "Open client connections", status.connections),
        ("io_uring", "1 with io_uring, 0 with its stand-in", (status.io == "io_uring").into()),
        ("arena_bytes", "Memory for buffers and hot pages", stats.arena_bytes),
        ("buffer_bytes", "Buffers in use, hot pages included", stats.buffer_bytes),
        ("memory_tier_bytes", "Memory that holds hot pages", stats.memory_tier_bytes),
        ("index_bytes", "Memory that the index takes", stats.index_bytes),
        ("rules_healthy", "0 while the last good rules are used", rules.problem.is_none().into()),
        ("rules_loads_total", "Rule sets made active", rules.loads),
        (
            "shadow_working_set_bytes",
            "Distinct bytes read within the window",
            shadow.working_set_bytes,
        ),
    ] {
        out.family(name, help, [([], value as f64)]);
    }
    let sizes = SIZES.map(|size| size.to_string());
    let rates = sizes.iter().zip(&shadow.predictions);
    let rates = rates.map(|(size, at)| ([("size", size.as_str())], at.byte_hit_rate));
    out.family("shadow_hit_ratio", "Predicted byte hit rate at a multiple of the capacity", rates);
}

fn process(out: &mut Exposition, status: &Status) {
    out.family("build_info", "Always 1", [([("version", status.version.as_str())], 1.0)]);
    let resident = resident_bytes().unwrap_or(0);
    for (name, help, value) in [
        ("process_cpu_seconds_total", "User and system time", status.cpu_seconds),
        ("process_resident_bytes", "Resident memory", resident as f64),
        ("process_uptime_seconds", "Time since the start", status.uptime_seconds as f64),
    ] {
        out.family(name, help, [([], value)]);
    }
}

fn disks(out: &mut Exposition, disks: &[Disk]) {
    let mut family = |name, help, value: fn(&Disk) -> u64| {
        out.family(
            name,
            help,
            disks.iter().map(|it| ([("disk", &*it.directory)], value(it) as f64)),
        );
    };
    family("disk_errors_total", "I/O errors and missed deadlines", |it| it.errors);
    family("disk_healthy", "1 while the disk serves, 0 while it is offline", |it| {
        it.healthy.into()
    });
    family("disk_capacity_bytes", "File bytes that the disk has room for", |it| it.capacity_bytes);
    family("disk_used_bytes", "File bytes on the disk", |it| it.used_bytes);
    family("disk_pages", "Pages on the disk", |it| it.pages);
}

fn tables(out: &mut Exposition, status: &Status) {
    let tables = status.tables.iter().take(MAX_TABLES).filter(|it| it.location != OTHER_TABLES);
    let reads = tables.clone().flat_map(|it| {
        [("hit", it.hit_bytes), ("miss", it.miss_bytes), ("passed", it.passed_bytes)]
            .map(|(result, bytes)| ([("table", &*it.location), ("result", result)], bytes as f64))
    });
    out.family("table_read_bytes_total", "Bytes read of the most read tables", reads);
    let saved = tables.clone().map(|it| ([("table", &*it.location)], it.saved_bytes as f64));
    out.family("table_saved_bytes", "A table's bytes read, less those fetched for it", saved);
    let mut family = |name, help, value: fn(&Table) -> u64| {
        out.family(
            name,
            help,
            tables.clone().map(|it| ([("table", &*it.location)], value(it) as f64)),
        );
    };
    family("table_disk_bytes", "A table's bytes on the cache disks", |it| it.disk_bytes);
    let help = "A table's distinct bytes read within the window";
    family("table_working_set_bytes", help, |it| it.shadow.working_set_bytes);
}

fn cluster(out: &mut Exposition, membership: &Membership) {
    let ring = membership.ring();
    let state_of = |member: &Member| match (member.state, member.up) {
        (MemberState::Drained, _) => "drained",
        (_, true) => "up",
        (_, false) => "down",
    };
    let counts = ["up", "down", "drained"].map(|state| {
        let members = ring.view().members.iter().filter(|it| state_of(it) == state);
        ([("state", state)], members.count() as f64)
    });
    out.family("cluster_members", "Nodes in the cluster", counts);
    out.family("cluster_frozen", "1 while ZooKeeper is away", [([], ring.view().frozen.into())]);
}

struct Exposition(String);

impl Exposition {
    /// A name that ends in `_total` is a counter's.
    fn family<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = ([(&'static str, &'a str); N], f64)>,
    ) {
        let name =
            self.begin(name, help, if name.ends_with("_total") { "counter" } else { "gauge" });
        samples.into_iter().for_each(|(labels, value)| self.sample(&name, None, &labels, value));
    }

    fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        let (name, buckets) = (self.begin(name, help, "histogram"), histogram.buckets());
        let bounds = BUCKET_SECONDS.iter().map(f64::to_string).chain(["+Inf".into()]);
        for (bound, count) in bounds.zip(buckets) {
            self.sample(&name, Some("bucket"), &[("le", &bound)], count);
        }
        self.sample(&name, Some("sum"), &[], histogram.sum_seconds());
        self.sample(&name, Some("count"), &[], buckets[BUCKET_SECONDS.len()]);
    }

    fn begin(&mut self, name: &str, help: &str, kind: &str) -> String {
        let name = format!("ringcache_{name}");
        write_help_line(&mut self.0, &name, None, None, help);
        write_type_line(&mut self.0, &name, None, None, kind);
        name
    }

    fn sample(
        &mut self,
        name: &str,
        suffix: Option<&'static str>,
        labels: &[(&'static str, &str)],
        value: f64,
    ) {
        // The exporter takes a backslash for an escape that is already there.
        let labels =
            labels.iter().map(|(key, value)| Label::new(*key, value.replace('\\', "\\\\")));
        let key = Key::from_parts("", labels.collect::<Vec<_>>());
        let labels = LabelSet::from_key_and_global(&key, &Default::default());
        let before = self.0.len();
        write_metric_line::<&str, _>(&mut self.0, name, suffix, &labels, None, value, None);
        if before / YIELD_BYTES != self.0.len() / YIELD_BYTES {
            yield_now();
        }
    }
}
