//! The cache that all cores share, and all that can be done to it without I/O. The I/O is
//! [`Core`]'s, and that of the tasks that it starts: a writer for each partition, and a health
//! monitor for each disk.

mod changes;
mod core;
mod disk;
mod fill;
mod health_monitor;
mod insert;
mod mount;
mod purge;
mod stats;
mod writer;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub(crate) use self::changes::Uses;
pub use self::core::{Core, Lookup, Tier};
use self::disk::Disk;
pub use self::fill::Reservation;
use self::fill::{Backlog, Fill};
pub use self::mount::BootParams;
use self::purge::RecentPurges;
pub use self::purge::{Evicted, Purged, Scope};
use self::stats::Counters;
pub use self::stats::{DiskStats, Stats};
use crate::cache::{Catalog, Queue, Resident};
use crate::format::Purges;
use crate::log::Pinned;
use crate::memory::{Arena, Buffer, CrcCache, Page, SizeUsage};
use crate::slots::Slots;
use crate::{
    DiskConfig, File, FileId, Folder, Folders, Keep, Label, Miss, PageKey, PageRead, Prefix,
    UserShare,
};

/// More than a purge table holds. A disk that missed so many drops everything.
const MAX_LISTED_VERSIONS: usize = 1000;
/// After this many evictions have not made room, the arena is fragmented.
const EVICTIONS_BEFORE_CLEARING: usize = 16;

pub struct Store {
    page_bytes: usize,
    deadline: Duration,
    catalog: Catalog<Page, Fill>,
    /// In the order of the catalog's disks.
    disks: Slots<Disk>,
    /// Disks that could not be read, or are being resized. Locked while a purge begins or a disk
    /// joins, so that no disk misses a purge.
    unusable: parking_lot::Mutex<Vec<DiskStats>>,
    pinned: parking_lot::Mutex<Option<Pinned>>,
    read_bytes_per_disk: usize,
    /// One for each shard of the memory tier.
    arenas: Vec<Arc<Arena>>,
    crcs: CrcCache,
    folders: Folders,
    /// In bytes. Bounds the memory that pages hold on their way to disk.
    fill_room: Arc<Semaphore>,
    backlog: parking_lot::Mutex<Backlog>,
    promotions: Arc<Semaphore>,
    purges: parking_lot::Mutex<Purges>,
    recent_purges: RecentPurges,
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
        let file = File { purges_before: self.recent_purges.count(), ..File::new(id, label) };
        self.catalog.claim(&file);
        file
    }

    pub fn label(&self, path: &str) -> Label {
        self.folders.label(path)
    }

    /// What the version is filed under, if it is on a disk or its first or last pages are in memory.
    pub fn label_of(&self, id: FileId, pages: u32) -> Option<Label> {
        self.catalog.label_of(id, pages)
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

    pub fn folders_on_disk(&self) -> Vec<Arc<Folder>> {
        self.folders.on_disk()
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
        // A copy is as old as the page on disk, or a hit would renew its TTL.
        let since = self.catalog.on_disk_since(file.key(number));
        let cached_at = since.unwrap_or_else(|| self.now().as_secs() as u32);
        if let Some(_no_purge) = self.recent_purges.unless_purged(file) {
            self.catalog.insert_in_memory(file, number, page.clone(), cached_at, queue);
        }
    }

    /// Drops the files that `selects` picks by label and by the Unix second when they were cached
    /// (`u32::MAX` if still on their way to disk). It visits every file. The disks follow within
    /// two seconds; use [`Core::purge`] to wait for that.
    pub fn evict(&self, selects: &dyn Fn(&Label, u32) -> bool) -> Evicted {
        self.evict_files(&|_, label, cached_at| selects(label, cached_at))
    }

    fn evict_files(&self, selects: &dyn Fn(FileId, &Label, u32) -> bool) -> Evicted {
        Evicted {
            disk_bytes: self
                .catalog
                .partitions()
                .map(|mut partition| partition.evict(selects))
                .sum(),
            memory_bytes: self.catalog.evict_from_memory(selects),
        }
    }

    /// Drops the files with these paths from the disks without visiting any other, and from memory
    /// those that `selects` picks.
    pub fn evict_named(&self, paths: &[&str], selects: &dyn Fn(&Label, u32) -> bool) {
        for label in paths.iter().map(|path| self.folders.label(path)) {
            self.catalog.partitions().for_each(|mut partition| partition.expire(&label, u32::MAX));
        }
        self.catalog.evict_from_memory(&|_, label, cached_at| selects(label, cached_at));
    }

    /// Whether a purge has covered the file since it was opened. Nothing is then kept through it.
    pub fn is_purged(&self, file: &File) -> bool {
        self.recent_purges.cover(file)
    }

    /// Returns once every page inserted so far would survive `kill -9`, but for those on a disk
    /// that is offline.
    pub async fn flush(&self) {
        self.flush_backlog().await;
        join_all(self.attached().map(Disk::flush)).await;
    }

    /// Drops the files, and lists the purge for every volume's table, for the sake of any disk
    /// that is away. Returns what was dropped.
    fn begin_purge(&self, scope: Arc<Scope>) -> (Evicted, BTreeSet<FileId>) {
        let unusable = self.unusable.lock();
        self.recent_purges.add(scope.clone());
        let (found, elsewhere) = (RefCell::new(BTreeSet::new()), RefCell::new(BTreeSet::new()));
        let evicted = self.evict_files(&|id, label, _| {
            let covered = scope.covers(id, label);
            if covered {
                found.borrow_mut().insert(id);
                elsewhere.borrow_mut().extend((!scope.covers_label(label)).then_some(id));
            }
            covered
        });
        let mut elsewhere = elsewhere.into_inner();
        // Nobody knows what names a disk that was not mounted has them under.
        elsewhere.extend(scope.versions.iter().filter(|_| !unusable.is_empty()));
        let listed = elsewhere.into_iter().take(MAX_LISTED_VERSIONS).map(Prefix::of_version);
        for line in listed.chain(scope.prefixes.iter().cloned()) {
            self.purges.lock().add(self.now().as_micros() as u64, line);
        }
        (evicted, found.into_inner())
    }

    /// Drops the whole file if any of its `pages` was cached before this Unix second. Otherwise
    /// returns when the oldest was.
    pub fn expire(&self, file: &File, pages: u32, cached_before: u32) -> Option<u32> {
        let on_disk = self.catalog.partitions().filter_map(|it| it.cached_at(file.id)).min();
        let in_memory = self.catalog.oldest_in_memory(file, pages);
        let oldest = on_disk.into_iter().chain(in_memory).min()?;
        if oldest >= cached_before {
            return Some(oldest);
        }
        self.catalog.partitions().for_each(|mut it| it.drop_version(file.id));
        if in_memory.is_some() {
            self.catalog.evict_from_memory(&|id, _, _| id == file.id);
        }
        None
    }

    /// When the disks first had a page of version `id`, if they have it under this path.
    pub fn on_disk_since(&self, id: FileId, path: &str) -> Option<u32> {
        let path_hash = Prefix::new(path).path_hash();
        self.catalog.partitions().filter_map(|it| it.cached_under(id, path_hash)).min()
    }

    /// Gives a label, a time and bytes for each partition's share of each file on disk.
    pub fn visit_files(&self, visit: &mut dyn FnMut(&Label, u32, u64)) {
        self.catalog.partitions().for_each(|partition| partition.visit_files(visit));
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
            fill_room_bytes: self.fill_room.available_permits() as u64,
            index_bytes: (self.folders.heap_bytes() + self.catalog.heap_bytes()) as u64,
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
                self.catalog.evict_in_shard(shard, |page| {
                    page.buffer.huge_page() == crowded && !page.in_use()
                });
            }
            true
        };
        self.arenas[shard].allocate_or_evict(bytes, evict).await
    }
}
