//! The cache that all cores share, and all that can be done to it without I/O.

mod ages;
mod assemble;
mod fill;
mod keeper;
mod purge;
mod read;
mod scope;
mod stats;
mod writer;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

pub use self::assemble::Boot;
use self::fill::Fill;
pub use self::fill::{Reservation, Sealed};
pub use self::purge::{Evicted, Purged};
pub use self::read::{Lookup, Tier};
use self::scope::RecentPurges;
pub use self::scope::Scope;
use self::stats::Counters;
pub use self::stats::{DiskStats, Stats};
use crate::format::Purges;
use crate::io::Backend;
use crate::memory::{Arena, Buffer, CrcCache, Page};
use crate::partition::Pinned;
use crate::policy::{Catalog, Keep, Miss, Resident};
use crate::volume::Volume;
use crate::{File, FileId, Folder, Folders, Label, Lane, PageKey};

/// After this many evictions have not made room, the arena is fragmented.
const EVICTIONS_BEFORE_CLEARING: usize = 16;
/// The memory tier is indexed by page, so a search for a file's label covers this many at each end.
const END_PAGES: u32 = 256;

pub struct Store {
    page_bytes: usize,
    deadline: Duration,
    catalog: Catalog<Page, Fill>,
    /// In the order of the catalog's disks.
    disks: Vec<DiskState>,
    /// Disks that could not be read at start.
    unusable: Vec<DiskStats>,
    /// One for each shard of the memory tier.
    arenas: Vec<Arc<Arena>>,
    crcs: CrcCache,
    folders: Folders,
    /// In bytes. Bounds the memory that pages hold on their way to disk.
    fill_room: Arc<Semaphore>,
    promotions: Arc<Semaphore>,
    purges: parking_lot::Mutex<Purges>,
    recent_purges: RecentPurges,
    counters: Counters,
    lanes: AtomicU64,
    started: (Instant, Duration),
}

struct DiskState {
    volume: Volume,
    writers: Vec<WriterLink>,
    /// What the volume's purge table holds. Locked while it is brought up to date.
    purges: tokio::sync::Mutex<Purges>,
    slack_is_clean: AtomicBool,
}

/// How any core reaches the task that writes a partition.
#[derive(Default)]
struct WriterLink {
    wake: Notify,
    /// A flush or a scrub is complete.
    progress: Notify,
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
        let file = File { id, label, purges_before: self.recent_purges.count() };
        self.catalog.claim(&file);
        file
    }

    pub fn label(&self, path: &str) -> Label {
        self.folders.label(path)
    }

    /// What the version is filed under, if it is on a disk or its first or last pages are in memory.
    pub fn label_of(&self, id: FileId, pages: u32) -> Option<Label> {
        let on_disk = self.catalog.partitions().find_map(|partition| partition.label_of(id));
        let first = pages.min(END_PAGES);
        let mut ends = (0..first).chain(pages.saturating_sub(END_PAGES).max(first)..pages);
        on_disk.or_else(|| {
            ends.find_map(|page| self.catalog.label_in_memory(PageKey { file: id, page }))
        })
    }

    /// A user's fair share of the disks. Give each user one.
    pub fn lane(&self) -> Arc<Lane> {
        Arc::new(Lane::new(
            self.lanes.fetch_add(1, Relaxed),
            self.disks.len() + self.unusable.len(),
        ))
    }

    /// `page_bytes` is the missed page's own length.
    pub fn judge(&self, miss: &Miss, page_bytes: usize) -> Keep {
        self.catalog.judge(miss, page_bytes, self.now())
    }

    /// The miss that a sequential reader is about to have, if it is.
    pub fn foresee(&self, key: PageKey) -> Option<Miss> {
        self.catalog.foresee(key)
    }

    /// Counts no use.
    pub fn in_memory(&self, key: PageKey) -> Option<Page> {
        self.catalog.in_memory(key)
    }

    /// Counts no use.
    pub fn on_disk(&self, key: PageKey) -> bool {
        self.catalog.on_disk(key)
    }

    /// File bytes that the disks which are not out have room for.
    pub fn capacity_in_service(&self) -> u64 {
        let disks = self.catalog.disks.iter().filter(|disk| disk.is_online());
        disks.map(|disk| disk.superblock.geometry.capacity_bytes()).sum()
    }

    pub fn folders_on_disk(&self) -> Vec<Arc<Folder>> {
        self.folders.on_disk()
    }

    pub fn set_pinned(&self, pinned: Option<Pinned>) {
        self.catalog.partitions().for_each(|mut partition| partition.set_pinned(pinned.clone()));
    }

    /// Whether some request is waiting for memory that others have pinned.
    pub fn is_short_of_memory(&self) -> bool {
        self.arenas.iter().any(|arena| arena.has_waiters())
    }

    /// Since the Unix epoch. It never goes back.
    pub fn now(&self) -> Duration {
        self.started.1 + self.started.0.elapsed()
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

/// A thread's way into the store. Everything that does I/O starts here.
#[derive(Clone)]
pub struct Core(Rc<CoreState>);

struct CoreState {
    store: Arc<Store>,
    backend: Rc<dyn Backend>,
    number: usize,
}

impl Core {
    /// Starts core `number` of `cores` on the current local runtime, with the tasks that write
    /// its partitions and watch its disks. Each core must be started once.
    pub fn start(store: Arc<Store>, backend: Rc<dyn Backend>, number: usize, cores: usize) -> Self {
        let core = Self(Rc::new(CoreState { store, backend, number }));
        let disks = core.store().disks.iter().enumerate();
        let partitions =
            disks.flat_map(|(disk, it)| (0..it.writers.len()).map(move |it| (disk, it)));
        for (disk, partition) in partitions.skip(number).step_by(cores) {
            tokio::task::spawn_local(core.clone().write_partition(disk, partition));
            if partition == 0 {
                tokio::task::spawn_local(core.clone().keep_disk(disk));
            }
        }
        core
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.0.store
    }

    pub fn number(&self) -> usize {
        self.0.number
    }

    fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }
}
