use std::sync::atomic::AtomicU64;

use crate::Refusals;
use crate::format::VolumeId;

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
    /// A disk that leaves and comes back has another.
    pub slot: usize,
    /// Why it is offline.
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
        let problem = format!("it could not be read ({cause})");
        Self { name: name.into(), problem: Some(problem), errors: 1, ..Self::default() }
    }
}
