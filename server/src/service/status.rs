use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_auth::Caller;
use ringcache_engine::{DiskStats, Stats};
use ringcache_protocol::status::{Disk, Memory, Status};
use ringcache_protocol::vitals::Vitals;
use ringcache_protocol::{Failure, Reply, ServerInfo, Source};
use rustix::time::{ClockId, clock_gettime};

use super::Service;

#[derive(serde::Serialize)]
struct Document {
    #[serde(flatten)]
    status: Status,
    #[serde(flatten)]
    vitals: Vitals,
}

impl Service {
    pub fn status(&self) -> Status {
        self.status_from(&self.store.stats())
    }

    pub fn info(&self) -> ServerInfo {
        let max_staleness_ms = self.freshness.max_staleness().as_millis() as u32;
        ServerInfo { origins: self.origins.describe(), max_staleness_ms }
    }

    pub fn status_json(&self, caller: &Caller) -> String {
        serde_json::to_string_pretty(&Document {
            status: self.status_for(caller),
            vitals: self.vitals(),
        })
        .expect("a status has only string keys")
    }

    /// Adding up the tables takes too long for a core that serves reads.
    pub async fn status_reply(self: Arc<Self>, caller: Caller) -> Result<Reply, Failure> {
        let service = self.clone();
        self.ask(async move { Ok::<_, Failure>(Reply::Status(service.status_json(&caller))) }).await
    }

    pub fn status_from(&self, stats: &Stats) -> Status {
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        let read_bytes = Source::ALL.iter().zip(&self.telemetry.read_bytes);
        Status {
            node_id: self.node_id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_seconds: self.started.elapsed().as_secs(),
            io: self.io.name().into(),
            cores: self.cores,
            page_bytes: self.store.page_bytes() as u64,
            origins: self.origins.uris(),
            connections: self.telemetry.connections.load(Relaxed),
            cpu_seconds: cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
            read_bytes: read_bytes
                .map(|(it, bytes)| (it.name().into(), bytes.load(Relaxed)))
                .collect(),
            origin_bytes: self.telemetry.origin_bytes.load(Relaxed),
            disk_written_bytes: stats.disks.iter().map(|disk| disk.written_bytes).sum(),
            checksum_failures: stats.checksum_failures,
            memory: Memory {
                arena_bytes: stats.arena_bytes,
                used_bytes: stats.buffer_bytes,
                cached_bytes: stats.memory_tier_bytes,
                index_bytes: stats.index_bytes,
            },
            disks: stats.disks.iter().map(disk).collect(),
            cluster: self.cluster.as_ref().map(|cluster| cluster.status()),
            credentials: self.authenticator.status(),
            ..self.policy.status()
        }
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
