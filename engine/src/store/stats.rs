use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Store;
use crate::Refusals;
use crate::format::VolumeId;
use crate::memory::SizeUsage;

#[derive(Default)]
pub(super) struct Counters {
    pub checksum_failures: AtomicU64,
    pub late_reads: AtomicU64,
    pub skipped_fills: AtomicU64,
    pub copied_bytes: AtomicU64,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    pub checksum_failures: u64,
    /// Disk reads that missed their deadline.
    pub late_reads: u64,
    /// Pages that were meant for a disk that was too slow or failed.
    pub skipped_fills: u64,
    /// Moved forward by reclaim.
    pub copied_bytes: u64,
    pub refusals: Refusals,
    pub arena_bytes: u64,
    /// All buffers in use, the memory tier's included.
    pub buffer_bytes: u64,
    pub memory_tier_bytes: u64,
    /// What pages on their way to disk may still take before a fill has to wait.
    pub fill_room_bytes: u64,
    pub index_bytes: u64,
    pub disks: Vec<DiskStats>,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiskStats {
    pub name: String,
    pub id: Option<VolumeId>,
    /// Why it is out.
    pub problem: Option<String>,
    pub direct_io: bool,
    pub capacity_bytes: u64,
    pub used_bytes: u64,
    pub pages: u64,
    pub written_bytes: u64,
    pub errors: u64,
    /// Reads and writes that hold a region.
    pub pins: u64,
}

impl DiskStats {
    pub(super) fn unusable(name: &str, cause: &str) -> Self {
        let problem = format!("it could not be read at start ({cause}); restart once it is mended");
        tracing::error!("cache disk {name:?} is out: {problem}");
        Self { name: name.into(), problem: Some(problem), errors: 1, ..Self::default() }
    }
}

impl Store {
    /// Every size of run and segment, smallest first, over all cores' arenas.
    pub fn segments(&self) -> Vec<SizeUsage> {
        let add = |(sum, more): (SizeUsage, SizeUsage)| SizeUsage {
            in_use: sum.in_use + more.in_use,
            free: sum.free + more.free,
            ..sum
        };
        let arenas = self.arenas.iter().map(|arena| arena.sizes());
        arenas
            .reduce(|sums, more| sums.into_iter().zip(more).map(add).collect())
            .unwrap_or_default()
    }

    pub fn stats(&self) -> Stats {
        let mut stats = Stats {
            checksum_failures: self.counters.checksum_failures.load(Relaxed),
            late_reads: self.counters.late_reads.load(Relaxed),
            skipped_fills: self.counters.skipped_fills.load(Relaxed),
            copied_bytes: self.counters.copied_bytes.load(Relaxed),
            refusals: self.catalog.refusals(),
            arena_bytes: self.arenas.iter().map(|arena| arena.bytes() as u64).sum(),
            buffer_bytes: self.arenas.iter().map(|arena| arena.used_bytes() as u64).sum(),
            memory_tier_bytes: self.catalog.memory_bytes() as u64,
            fill_room_bytes: self.fill_room.available_permits() as u64,
            index_bytes: (self.folders.heap_bytes() + self.catalog.memory_index_bytes()) as u64,
            disks: Vec::new(),
        };
        for (state, disk) in self.disks.iter().zip(&self.catalog.disks) {
            let volume = &state.volume;
            let mut entry = DiskStats {
                name: volume.device.name.clone(),
                id: Some(disk.superblock.id),
                problem: volume.health.problem(),
                direct_io: volume.device.direct_io,
                capacity_bytes: disk.superblock.geometry.capacity_bytes(),
                written_bytes: volume.written_bytes.load(Relaxed),
                errors: volume.health.errors(),
                ..DiskStats::default()
            };
            for usage in disk.partitions.iter().map(|partition| partition.lock().usage()) {
                entry.used_bytes += usage.bytes;
                entry.pages += usage.pages;
                entry.pins += usage.pins;
                stats.index_bytes += usage.index_bytes;
            }
            stats.buffer_bytes += volume.own_memory_in_use() as u64;
            stats.disks.push(entry);
        }
        stats.disks.extend(self.unusable.iter().cloned());
        stats
    }
}
