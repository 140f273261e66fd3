//! Every page that the cache holds, in memory and on each disk. Its locks are short, and never
//! held across I/O. `P` is a page in memory, and `F` what a disk write needs.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::tier::{MemoryTier, Queue, Resident};
use crate::format::{EntryAddress, Superblock};
use crate::log::{Command, Partition, ReadHandle};
use crate::policy::{Displaced, Keep, Miss, PageRead, Policy, Refusals, Use, Visit};
use crate::slots::Slots;
use crate::{Config, File, FileId, Label, PageKey};

/// Refused pages wait in memory of this fraction of the disks' size, as far as the tier allows.
const WAITING_DIVISOR: u64 = 50;
/// The memory tier is indexed by page, so a search for a file's label covers this many at each end.
const END_PAGES: u32 = 256;
/// For a longer file, one pass over the memory tier costs less than looking for each page.
const MAX_PAGES_LOOKED_UP: u32 = 1 << 16;

/// One disk's partitions.
pub struct DiskLog<F> {
    pub superblock: Superblock,
    pub partitions: Vec<Mutex<Partition<F>>>,
    online: AtomicBool,
}

impl<F> DiskLog<F> {
    pub fn new(superblock: Superblock, partitions: Vec<Partition<F>>) -> Arc<Self> {
        let partitions = partitions.into_iter().map(Mutex::new).collect();
        Arc::new(Self { superblock, partitions, online: AtomicBool::new(true) })
    }

    pub fn is_online(&self) -> bool {
        self.online.load(SeqCst)
    }

    pub fn set_online(&self, online: bool) {
        self.online.store(online, SeqCst);
    }

    pub fn partition(&self, key_digest: u64) -> MutexGuard<'_, Partition<F>> {
        self.partitions[self.superblock.geometry.partition_of(key_digest)].lock()
    }

    pub fn capacity_bytes(&self) -> u64 {
        self.superblock.geometry.capacity_bytes()
    }

    /// Weighted rendezvous hashing: the lowest cost wins, in proportion to the disk's size.
    fn cost(&self, key_digest: u64) -> f64 {
        let draw = xxh3_64_with_seed(&self.superblock.id.0.to_le_bytes(), key_digest);
        -(draw as f64 / u64::MAX as f64).ln() / self.superblock.geometry.volume_bytes as f64
    }
}

pub enum Located<P> {
    /// A new use of a page that no disk has comes as `unwritten`. If the catalog
    /// [admits](Catalog::admit) that, the caller should [`enqueue`](Catalog::enqueue) it.
    Memory {
        page: P,
        unwritten: Option<Miss>,
    },
    /// The caller must release the handle. `miss` applies if the read fails.
    Disk {
        disk: usize,
        handle: ReadHandle,
        miss: Miss,
    },
    Nowhere(Miss),
}

pub struct Catalog<P, F> {
    pub disks: Slots<Arc<DiskLog<F>>>,
    tiers: Vec<Mutex<MemoryTier<P>>>,
    pub(crate) policy: Arc<Policy>,
}

impl<P: Resident, F> Catalog<P, F> {
    /// The memory tier has a shard for each of `tier_bytes`.
    pub fn new(config: &Config, tier_bytes: &[usize], disks: Vec<Arc<DiskLog<F>>>) -> Self {
        let capacity: u64 = disks.iter().map(|disk| disk.capacity_bytes()).sum();
        // Disks that cannot be read yet may come back.
        let capacity = capacity.max(config.disks.iter().map(|it| it.bytes).sum::<u64>() / 2);
        let waiting_bytes = (capacity / WAITING_DIVISOR) as usize / tier_bytes.len();
        let tiers: Vec<MemoryTier<P>> =
            tier_bytes.iter().map(|&bytes| MemoryTier::new(bytes, waiting_bytes)).collect();
        let waiting_bytes: u64 = tiers.iter().map(|tier| tier.waiting_share_bytes() as u64).sum();
        let policy = Policy::new(capacity, waiting_bytes, config.write_budget_bytes_per_day);
        let tiers = tiers.into_iter().map(Mutex::new).collect();
        let catalog = Self { disks: disks.into_iter().collect(), tiers, policy: Arc::new(policy) };
        catalog.partitions().for_each(|mut it| it.join(catalog.policy.clone(), &[]));
        catalog
    }

    /// Finds the page for a read within it, and counts the use.
    pub fn locate(&self, file: &File, page: u32, read: &PageRead) -> Located<P> {
        let key = file.key(page);
        let digest = key.digest();
        let held =
            self.tiers[self.shard_of_digest(digest)].lock().get(key, read.is_new_use).map(|held| {
                if held.label != file.label {
                    held.label = file.label.clone();
                }
                held.page.clone()
            });
        let visit = Visit { digest, group: file.group, read };
        let note = |before| self.policy.note(&visit, Some(before));
        if let Some(page) = held {
            let unwritten = (read.is_news() && !self.touch(key, digest, note))
                .then(|| Miss::new(digest, self.policy.note_absent(&visit, true), read));
            let is_queued =
                || self.online(digest).any(|(_, it)| it.partition(digest).is_queued(key));
            let unwritten = unwritten.filter(|_| read.is_new_use && !is_queued());
            return Located::Memory { page, unwritten };
        }
        let found = self.online(digest).find_map(|(number, disk)| {
            Some((number, disk.partition(digest).lookup_and_note(key, note)?))
        });
        match found {
            Some((disk, handle)) => {
                Located::Disk { disk, miss: Miss::new(digest, handle.used, read), handle }
            }
            None => Located::Nowhere(self.note_miss(file, page, read)),
        }
    }

    /// Counts the use of a page that is not here.
    pub fn note_miss(&self, file: &File, page: u32, read: &PageRead) -> Miss {
        let (key, digest, mut used) = (file.key(page), file.key(page).digest(), None);
        let visit = Visit { digest, group: file.group, read };
        // One that its reader still has from a fetch may have reached a disk since.
        let note = |before| *used.insert(self.policy.note(&visit, Some(before)));
        self.touch(key, digest, note);
        let used = used.unwrap_or_else(|| self.policy.note_absent(&visit, false));
        self.learn_if_quick();
        Miss::new(digest, used, read)
    }

    /// Updates the page's use on the disk that has it, and returns whether one does.
    fn touch(&self, key: PageKey, digest: u64, mut note: impl FnMut(Use) -> Use) -> bool {
        self.online(digest).any(|(_, disk)| disk.partition(digest).touch(key, &mut note))
    }

    pub fn admit(&self, miss: &Miss, now: Duration) -> Keep {
        let place = self.place_for(miss.key_digest);
        let displaced = place.map_or(Displaced::Pages(f32::INFINITY), |(_, displaced)| displaced);
        self.policy.admit(miss, displaced, now)
    }

    /// See [`Store::hold`](crate::Store::hold).
    pub fn hold(&self, file: &File, page: u32, bytes: usize) {
        let (key, digest) = (file.key(page), file.key(page).digest());
        let hold = |before| self.policy.hold(digest, file.group, bytes, Some(before));
        let on_disk = || self.touch(key, digest, hold);
        if !on_disk() {
            self.policy.hold_absent(digest, file.group, bytes);
            // Its write may have begun in between.
            on_disk();
        }
        self.learn_if_quick();
    }

    /// Counts a partition's command against the write budget.
    pub fn charge(&self, command: &Command<F>, now: Duration) {
        // A fill was charged when it was queued, or a long queue could overdraw the budget.
        if !matches!(command, Command::Write { .. }) {
            self.policy.spend(command.written_bytes(), now);
        }
    }

    pub fn refusals(&self) -> Refusals {
        self.policy.refusals()
    }

    pub fn in_memory(&self, key: PageKey) -> Option<P> {
        self.tier(key).get(key, false).map(|held| held.page.clone())
    }

    /// When the key's partition first had its file, in Unix seconds.
    pub fn on_disk_since(&self, key: PageKey) -> Option<u32> {
        let digest = key.digest();
        self.online(digest).find_map(|(_, disk)| disk.partition(digest).cached_at(key.file))
    }

    /// Also moves the page to the file's label, in case that has been renamed.
    fn in_memory_since(&self, file: &File, page: u32) -> Option<u32> {
        let key = file.key(page);
        self.tier(key).get(key, false).map(|held| {
            held.label.clone_from(&file.label);
            held.cached_at
        })
    }

    pub fn oldest_in_memory(&self, file: &File, pages: u32) -> Option<u32> {
        if pages <= MAX_PAGES_LOOKED_UP {
            return (0..pages).filter_map(|page| self.in_memory_since(file, page)).min();
        }
        let oldest = Cell::new(None);
        self.evict_from_memory(&|id, _, cached_at| {
            if id == file.id {
                oldest.update(|old| Some(cached_at.min(old.unwrap_or(u32::MAX))));
            }
            false
        });
        oldest.get()
    }

    pub fn label_of(&self, id: FileId, pages: u32) -> Option<Label> {
        let on_disk = self.partitions().find_map(|partition| partition.label_of(id));
        let first = pages.min(END_PAGES);
        let ends = (0..first).chain(pages.saturating_sub(END_PAGES).max(first)..pages);
        on_disk.or_else(|| {
            ends.map(|page| PageKey { file: id, page }).find_map(|key| self.tier(key).label_of(key))
        })
    }

    /// Counts no use. The caller must release the handle.
    pub fn lookup(&self, key: PageKey) -> Option<(usize, ReadHandle)> {
        let digest = key.digest();
        self.online(digest).find_map(|(at, disk)| Some((at, disk.partition(digest).lookup(key)?)))
    }

    pub fn on_disk(&self, key: PageKey) -> bool {
        let digest = key.digest();
        self.online(digest).any(|(_, disk)| disk.partition(digest).contains(key))
    }

    /// `cached_at` is in Unix seconds.
    pub fn insert_in_memory(
        &self,
        file: &File,
        number: u32,
        page: P,
        cached_at: u32,
        queue: Queue,
    ) {
        let key = file.key(number);
        self.tier(key).insert(key, page, &file.label, cached_at, queue);
    }

    /// Queues a write, on a disk with room if there is one. Returns the disk and the partition
    /// to poll, or `None` if no write is needed or possible.
    pub fn enqueue(
        &self,
        file: &File,
        page: u32,
        bytes: usize,
        fill: F,
        now: Duration,
    ) -> Option<(usize, usize)> {
        let digest = file.key(page).digest();
        if self.on_disk(file.key(page)) {
            return None;
        }
        let number = self.place_for(digest)?.0;
        let disk = &self.disks[number];
        let mut partition = disk.partition(digest);
        // Checked under the lock, or the fill could slip in after the queue was abandoned.
        if !(disk.is_online() && partition.insert(file, page, bytes as u32, fill)) {
            return None;
        }
        self.policy.spend(EntryAddress::room_for(bytes as u32), now);
        Some((number, disk.superblock.geometry.partition_of(digest)))
    }

    pub fn partitions(&self) -> impl Iterator<Item = MutexGuard<'_, Partition<F>>> {
        self.disks.iter().flat_map(|disk| &disk.partitions).map(Mutex::lock)
    }

    /// See [`Partition::claim`].
    pub fn claim(&self, file: &File) {
        self.partitions().for_each(|mut partition| partition.claim(file));
    }

    pub fn shard_of(&self, key: PageKey) -> usize {
        self.shard_of_digest(key.digest())
    }

    /// The memory tier's index, and all that the policy keeps beside the entries.
    pub fn heap_bytes(&self) -> usize {
        let tiers: usize = self.tiers.iter().map(|tier| tier.lock().index_bytes()).sum();
        tiers + self.policy.heap_bytes()
    }

    pub fn memory_bytes(&self) -> usize {
        self.tiers.iter().map(|tier| tier.lock().bytes()).sum()
    }

    /// Where in memory a disk hit puts its page. Unless the read is `whole` that takes another,
    /// which is free while the tier has room; after that, only `sampled` reads may.
    pub fn queue_after_read(
        &self,
        handle: &ReadHandle,
        whole: bool,
        sampled: impl FnOnce() -> bool,
    ) -> Option<Queue> {
        if whole {
            return Some(Queue::Probation);
        }
        let sampled = sampled();
        let promote = handle.used.repeats() >= 2 && {
            let tier = self.tier(handle.address.key);
            tier.is_enabled() && (sampled || tier.main_has_room(handle.address.bytes as usize))
        };
        promote.then_some(Queue::Main)
    }

    /// Evicts the shard's coldest page. `None` if all are in use.
    pub fn evict_coldest(&self, shard: usize) -> Option<P> {
        self.tiers[shard].lock().evict()
    }

    pub fn evict_in_shard(&self, shard: usize, selects: impl Fn(&P) -> bool) {
        self.tiers[shard].lock().remove_where(|_, held| selects(&held.page));
    }

    /// Returns the bytes dropped.
    pub fn evict_from_memory(&self, selects: &dyn Fn(FileId, &Label, u32) -> bool) -> u64 {
        let evict = |tier: &Mutex<MemoryTier<P>>| {
            tier.lock().remove_where(|key, held| selects(key.file, &held.label, held.cached_at))
                as u64
        };
        self.tiers.iter().map(evict).sum()
    }

    /// A serving core leaves a long lesson to [`learn`](Self::learn)'s caller.
    fn learn_if_quick(&self) {
        if self.policy.is_quick_to_learn() {
            self.learn();
        }
    }

    pub fn learn(&self) {
        self.policy.learn(|| self.partitions().map(|partition| partition.page_count()).sum());
    }

    /// The disk that a page would go to: the first with room, or else the first with pages that may go.
    fn place_for(&self, digest: u64) -> Option<(usize, Displaced)> {
        let places = self.online(digest).map(|(at, it)| (at, it.partition(digest).displaced()));
        places.min_by_key(|(_, displaced)| match displaced {
            Displaced::Nothing => 0,
            Displaced::Pages(rank) => 1 + u8::from(rank.is_infinite()),
        })
    }

    fn shard_of_digest(&self, digest: u64) -> usize {
        (digest >> 16) as u16 as usize % self.tiers.len()
    }

    fn tier(&self, key: PageKey) -> MutexGuard<'_, MemoryTier<P>> {
        self.tiers[self.shard_of(key)].lock()
    }

    /// The key's own disk first. The others follow, since the page may have been written while
    /// its own was full, offline, or not yet added.
    fn online(&self, key_digest: u64) -> impl Iterator<Item = (usize, &Arc<DiskLog<F>>)> {
        let online = || self.disks.iter().enumerate().filter(|(_, disk)| disk.is_online());
        let own = match self.disks.len() {
            1 => None,
            _ => (online().map(|(number, disk)| (number, disk.cost(key_digest))))
                .min_by(|a, b| a.1.total_cmp(&b.1))
                .map(|(number, _)| number),
        };
        let others = online().filter(move |(number, _)| Some(*number) != own);
        own.map(|number| (number, &self.disks[number])).into_iter().chain(others)
    }
}
