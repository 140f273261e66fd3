//! What a node says about itself.

use std::sync::atomic::Ordering::Relaxed;

use ringcache_auth::Caller;
use ringcache_engine::{DiskStats, Stats};
use ringcache_protocol::Source;
use ringcache_protocol::status::{
    Credentials, Disk, Memory, Pin, Rules, Segments, SharedMemory, Status, Unidentified,
};
use rustix::time::{ClockId, clock_gettime};

use super::Service;
use crate::rules::MAX_TABLES;

/// Further ones are added up in one row, so that the status fits a reply.
const MAX_LISTED_TABLES: usize = 10_000;

pub(crate) fn json(service: &Service, caller: &Caller) -> String {
    let status = collect_up_to(service, &service.store.stats(), caller, MAX_LISTED_TABLES);
    serde_json::to_string(&status).expect("a status has only string keys")
}

/// With as many tables as metrics have series for.
pub(crate) fn collect(service: &Service, stats: &Stats, caller: &Caller) -> Status {
    collect_up_to(service, stats, caller, MAX_TABLES)
}

fn collect_up_to(service: &Service, stats: &Stats, caller: &Caller, tables: usize) -> Status {
    let minute = service.metrics.time_series.last_minute();
    let segments = service.store.segments().into_iter().map(|size| Segments {
        bytes: size.bytes as u64,
        in_use: size.in_use as u64,
        free: size.free as u64,
    });
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    let read_bytes = Source::ALL.iter().zip(&service.metrics.read_bytes);
    let status = Status {
        node_id: service.node_id.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        uptime_seconds: service.started.elapsed().as_secs(),
        io: service.io.name().into(),
        cores: service.cores,
        page_bytes: service.store.page_bytes() as u64,
        origins: service.origins.uris(),
        connections: service.metrics.connections.load(Relaxed),
        cpu_seconds: cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
        read_bytes: read_bytes.map(|(it, bytes)| (it.name().into(), bytes.get())).collect(),
        origin_bytes: service.metrics.origin_bytes.get(),
        disk_written_bytes: stats.disks.iter().map(|disk| disk.written_bytes).sum(),
        checksum_failures: stats.checksum_failures,
        memory: Memory {
            arena_bytes: stats.arena_bytes,
            used_bytes: stats.buffer_bytes,
            cached_bytes: stats.memory_tier_bytes,
            index_bytes: stats.index_bytes,
        },
        disks: stats.disks.iter().map(disk).collect(),
        cluster: service.membership.as_ref().map(|it| it.status()),
        credentials: service.authenticator().status(),
        read_latency: minute.as_ref().and_then(|it| it.reads),
        open_latency: minute.and_then(|it| it.opens),
        segments: segments.collect(),
        tailers: service.metadata.origins.iter().map(|cache| cache.lag()).collect(),
        shared_memory: service.shared_memory.status(),
        unidentified: service.authenticator().unidentified(),
        ..service.rules.status(tables)
    };
    if caller.is_admin() { status } else { redact(status) }
}

/// Only an admin sees the names of tables and users, and the rules' prefixes and source.
fn redact(status: Status) -> Status {
    let problem = status.rules.problem.map(|_| "an admin can see why".into());
    let pinned = status.rules.pins.iter().map(|pin| pin.disk_bytes).reduce(|sum, more| sum + more);
    let pins = Vec::from_iter(pinned.map(|disk_bytes| Pin { prefix: "/".into(), disk_bytes }));
    let (quotas, missing) = (Vec::new(), Vec::new());
    let rules = Rules { source: None, problem, quotas, missing, pins, ..status.rules };
    let credentials = status.credentials.map(|file| Credentials {
        problem: file.problem.map(|_| "the server's log says why".into()),
        ..file
    });
    let last_refusal = status.shared_memory.last_refusal.map(|_| "an admin can see why".into());
    let shared_memory = SharedMemory { last_refusal, ..status.shared_memory };
    let unidentified = Unidentified { users: Vec::new(), ..status.unidentified };
    Status {
        rules,
        credentials,
        shared_memory,
        unidentified,
        redacted: true,
        tables: Vec::new(),
        ..status
    }
}

fn disk(stats: &DiskStats) -> Disk {
    Disk {
        directory: stats.name.clone(),
        healthy: stats.problem.is_none(),
        problem: stats.problem.clone(),
        direct_io: stats.direct_io,
        capacity_bytes: stats.capacity_bytes,
        used_bytes: stats.used_bytes,
        pages: stats.pages,
        errors: stats.errors,
    }
}
