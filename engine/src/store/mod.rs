//! The cache that all cores share, and all that can be done to it without I/O. The I/O is
//! [`Core`]'s, and that of the tasks that it starts: a writer for each partition, and a health
//! monitor for each disk.

mod changes;
mod core;
mod disk;
mod files;
mod fill;
mod health_monitor;
mod insert;
mod mount;
mod purge;
mod stats;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub use self::changes::Uses;
pub use self::core::{Core, Lookup, Tier};
use self::disk::Disk;
pub use self::fill::Reservation;
use self::fill::{Fill, FillLane};
pub use self::mount::BootParams;
pub use self::purge::{Dropped, Purged};
use self::stats::Counters;
pub use self::stats::{DiskStats, Stats};
use crate::cache::{Catalog, Queue};
use crate::format::Purges;
use crate::log::Pinned;
use crate::memory::{Arena, Buffer, CrcCache, Page, SizeUsage};
use crate::slots::Slots;
use crate::volume::ReadShare;
use crate::{DiskConfig, File, FileId, Keep, Label, Miss, PageKey, PageRead, UserShare};

/// After this many evictions have not made room, the arena is fragmented.
const EVICTIONS_BEFORE_CLEARING: usize = 16;

pub struct Store {
    page_bytes: usize,
    deadline: Duration,
    catalog: Catalog<Page, Fill>,
    /// In the order of the catalog's disks.
    disks: Slots<Disk>,
    /// The devices that could not be mounted at the start. They keep their numbers.
    unmounted: usize,
    /// Disks that could not be read, or are being resized.
    unusable: parking_lot::Mutex<Vec<DiskStats>>,
    pinned: parking_lot::Mutex<Option<Pinned>>,
    read_share: ReadShare,
    /// One for each shard of the memory tier, as are the lanes.
    arenas: Vec<Arc<Arena>>,
    crcs: CrcCache,
    fill_lanes: Vec<FillLane>,
    promotions: Arc<Semaphore>,
    purges: parking_lot::Mutex<Purges>,
    counters: Counters,
    user_shares: AtomicU64,
    started: (Instant, Duration),
}

impl Store {
    pub fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    /// Says that `path` names version `id` now. The pages of any other version under that path
    /// die, and this one's pages under another path move.
    pub fn open(&self, id: FileId, path: &str) -> File {
        self.open_as(id, self.label(path))
    }

    /// As [`open`](Self::open).
    pub fn open_as(&self, id: FileId, label: Label) -> File {
        self.catalog.open(id, label)
    }

    pub fn label(&self, path: &str) -> Label {
        self.catalog.files.folders.label(path)
    }

    /// A user's fair share of the disks. Give each user one.
    pub fn user_share(&self) -> Arc<UserShare> {
        Arc::new(UserShare::new(self.user_shares.fetch_add(1, Relaxed), self.disks.len()))
    }

    pub fn admit(&self, miss: &Miss) -> Keep {
        self.catalog.admit(miss, self.now())
    }

    /// Notes a read that does not go through [`Core::read`], as its page is not here.
    pub fn note_miss(&self, file: &File, page: u32, read: &PageRead) -> Miss {
        self.catalog.note_miss(file, page, read)
    }

    /// Spares all that was [held](Self::hold) since this reading of [`missed_bytes`](Self::missed_bytes)
    /// for longer, so that one warm-up may take the whole cache.
    pub fn hold_since(&self, missed_bytes: u64) {
        self.catalog.policy.hold_since(missed_bytes);
    }

    /// Renews the policy's forecast if that is due. With many tables it blocks for some milliseconds,
    /// and must be called now and then, away from the cores.
    pub fn learn(&self) {
        self.catalog.learn();
    }

    /// Has reclaim spare a page of `bytes` until it is read, for a time. It may be still to come.
    pub fn hold(&self, file: &File, page: u32, bytes: usize) {
        self.catalog.hold(file, page, bytes);
    }

    /// What the policy has learnt, to be kept with this disk. `None` if that is offline.
    pub fn checkpoint(&self, disk: &DiskConfig, max_bytes: usize) -> Option<Vec<u8>> {
        let name = disk.name();
        let is_it = |it: &Disk| it.volume.device.name == name && it.log.is_online();
        Some(self.catalog.checkpoint(self.disks.iter().position(is_it)?, max_bytes))
    }

    /// The policy's clock.
    pub fn missed_bytes(&self) -> u64 {
        self.catalog.policy.missed_bytes()
    }

    /// Takes the disks' checkpoints, before the first read.
    pub fn restore(&self, checkpoints: &[&[u8]]) {
        self.catalog.restore(checkpoints);
    }

    /// Counts no use.
    pub fn holds(&self, key: PageKey) -> bool {
        self.on_disk(key) || self.in_memory(key).is_some()
    }

    /// Counts no use.
    pub fn in_memory(&self, key: PageKey) -> Option<Page> {
        self.catalog.in_memory(key)
    }

    /// Counts no use.
    pub fn on_disk(&self, key: PageKey) -> bool {
        self.catalog.on_disk(key)
    }

    /// File bytes that the disks which are not offline have room for.
    pub fn capacity_in_service(&self) -> u64 {
        let disks = self.catalog.disks.iter().filter(|disk| disk.is_online());
        disks.map(|disk| disk.capacity_bytes()).sum()
    }

    /// See [`Config::write_budget_bytes_per_day`](crate::Config::write_budget_bytes_per_day).
    pub fn set_write_budget(&self, bytes_per_day: Option<u64>) {
        self.catalog.policy.set_write_budget(bytes_per_day);
    }

    pub fn set_pinned(&self, pinned: Option<Pinned>) {
        let mut current = self.pinned.lock();
        self.catalog.partitions().for_each(|mut partition| partition.set_pinned(pinned.clone()));
        *current = pinned;
    }

    /// Whether some request is waiting for memory that others have pinned.
    pub fn is_short_of_memory(&self) -> bool {
        self.arenas.iter().any(|arena| arena.has_waiters())
    }

    /// Since the Unix epoch. It never goes back.
    pub fn now(&self) -> Duration {
        self.started.1 + self.started.0.elapsed()
    }

    fn insert_in_memory(&self, file: &File, number: u32, page: &Page, queue: Queue) {
        let now = self.now().as_secs() as u32;
        self.catalog.insert_in_memory(file, number, page.clone(), now, queue);
    }

    /// Returns once every page inserted so far would survive `kill -9`, but for those on a disk
    /// that is offline.
    pub async fn flush(&self) {
        join_all(self.fill_lanes.iter().map(|lane| self.flush_backlog(lane))).await;
        join_all(self.attached().map(Disk::flush)).await;
    }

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
            fill_room_bytes: self
                .fill_lanes
                .iter()
                .map(|it| it.room.available_permits() as u64)
                .sum(),
            index_bytes: self.catalog.heap_bytes() as u64,
            disks: Vec::new(),
        };
        self.attached().for_each(|disk| disk.add_to(&mut stats));
        stats.disks.extend(self.unusable.lock().iter().cloned());
        stats
    }

    fn attached(&self) -> impl Iterator<Item = &Disk> {
        self.disks.iter().filter(|disk| !disk.volume.health.is_removed())
    }

    async fn allocate(&self, shard: usize, bytes: usize) -> Buffer {
        let evict = |evictions| {
            let Some(victim) = self.catalog.evict_coldest(shard) else { return false };
            if evictions >= EVICTIONS_BEFORE_CLEARING {
                // Scattered small pages would nearly all have to go before a large block formed.
                let crowded = victim.buffer.huge_page();
                self.catalog.evict_in_shard(shard, |page| page.buffer.huge_page() == crowded);
            }
            true
        };
        self.arenas[shard].allocate_or_evict(bytes, evict).await
    }
}
