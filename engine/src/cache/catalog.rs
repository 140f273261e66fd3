//! Every page that the cache holds, in memory and on each disk. Its locks are short, and never
//! held across I/O. `P` is a page in memory, and `F` what a disk write needs.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::front::FrontCache;
use super::tier::{MemoryTier, Queue, Resident};
use crate::format::{EntryAddress, Superblock};
use crate::lock::{Mutex, MutexGuard};
use crate::log::{Command, Partition, ReadHandle};
use crate::policy::{Displaced, Keep, Miss, PageRead, Policy, Refusals, Use, Visit};
use crate::slots::Slots;
use crate::striped::Padded;
use crate::{Config, File, Files, PageKey};

/// Refused pages wait in memory of this fraction of the disks' size, as far as the tier allows.
const WAITING_DIVISOR: u64 = 50;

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
        /// Its last use, if this one left that as it was: see [`Catalog::lend`].
        steady: Option<Use>,
    },
    /// The caller must release the handle. `miss` applies if the read fails.
    Disk {
        disk: usize,
        handle: ReadHandle,
        miss: Miss,
    },
    Nowhere(Miss),
}

/// Picks one partial read in 1,024.
#[derive(Default)]
pub(crate) struct Sampler(Cell<u32>);

impl Sampler {
    pub fn sample(&self) -> bool {
        self.0.replace((self.0.get() + 1) % 1024) == 1023
    }
}

pub struct Catalog<P, F> {
    pub disks: Slots<Arc<DiskLog<F>>>,
    pub(crate) files: Arc<Files>,
    tiers: Vec<Padded<Mutex<MemoryTier<P>>>>,
    pub(super) front: Arc<FrontCache<P>>,
    pub(crate) policy: Arc<Policy>,
}

impl<P: Resident, F> Catalog<P, F> {
    /// The memory tier has a shard for each of `tier_bytes`.
    pub fn new(
        config: &Config,
        tier_bytes: &[usize],
        disks: Vec<Arc<DiskLog<F>>>,
        files: Arc<Files>,
    ) -> Self {
        let capacity: u64 = disks.iter().map(|disk| disk.capacity_bytes()).sum();
        // Disks that cannot be read yet may come back.
        let capacity = capacity.max(config.disks.iter().map(|it| it.bytes).sum::<u64>() / 2);
        let waiting_bytes = (capacity / WAITING_DIVISOR) as usize / tier_bytes.len();
        let front = Arc::new(FrontCache::new());
        let tiers: Vec<MemoryTier<P>> = tier_bytes
            .iter()
            .map(|&bytes| MemoryTier::new(bytes, waiting_bytes, files.clone(), front.clone()))
            .collect();
        let waiting_bytes: u64 = tiers.iter().map(|tier| tier.waiting_share_bytes() as u64).sum();
        let policy = Policy::new(capacity, waiting_bytes, config.write_budget_bytes_per_day);
        let tiers = tiers.into_iter().map(|tier| Padded(Mutex::new(tier))).collect();
        let catalog = Self {
            disks: disks.into_iter().collect(),
            files,
            tiers,
            front,
            policy: Arc::new(policy),
        };
        catalog.partitions().for_each(|mut it| it.join(catalog.policy.clone(), &[]));
        catalog
    }

    /// A page that was [lent](Self::lend) to this thread, unless the read must be counted.
    pub fn lent(&self, file: &File, page: u32, read: &PageRead) -> Option<Arc<P>> {
        let stands = |used| self.policy.is_steady(file.group, read, used);
        self.front.get(file.key(page), stands)
    }

    /// Lets this thread find a page in memory without [`locate`](Self::locate), for as long as
    /// `used` stays its last use. If its disk leaves, it goes to another once misses move the clock.
    pub fn lend(&self, key: PageKey, used: Use) {
        if self.front.has_room() {
            self.tier(key).lend(key, used);
        }
    }

    /// Finds the page for a read within it, and counts the use.
    pub fn locate(&self, file: &File, page: u32, read: &PageRead) -> Located<P> {
        let key = file.key(page);
        let digest = key.digest();
        let held = self.tier_of(digest).get(key, read.is_new_use).cloned();
        let visit = Visit { digest, group: file.group, read };
        if let Some(page) = held {
            let (unwritten, steady) =
                if read.is_news() { self.note_memory_hit(key, &visit) } else { (None, None) };
            return Located::Memory { page, unwritten, steady };
        }
        let note = |before| self.policy.note(&visit, Some(before));
        let found = self.online(digest).find_map(|(number, disk)| {
            Some((number, disk.partition(digest).lookup_and_note(key, note)?))
        });
        match found {
            Some((disk, handle)) => {
                Located::Disk { disk, miss: Miss::new(digest, handle.used, read), handle }
            }
            None => Located::Nowhere(self.note_miss_of(key, &visit)),
        }
    }

    /// Returns the last two fields of [`Located::Memory`].
    fn note_memory_hit(&self, key: PageKey, visit: &Visit) -> (Option<Miss>, Option<Use>) {
        let (&Visit { digest, read, .. }, mut steady) = (visit, None);
        let note = |before| {
            let used = self.policy.note(visit, Some(before));
            steady = (used == before).then_some(used);
            used
        };
        if self.touch(key, digest, note) {
            return (None, steady);
        }
        let miss = Miss::new(digest, self.policy.note_absent(visit, true), read);
        let is_queued = || self.online(digest).any(|(_, it)| it.partition(digest).is_queued(key));
        ((read.is_new_use && !is_queued()).then_some(miss), None)
    }

    /// Counts the use of a page that is not here.
    pub fn note_miss(&self, file: &File, page: u32, read: &PageRead) -> Miss {
        let key = file.key(page);
        self.note_miss_of(key, &Visit { digest: key.digest(), group: file.group, read })
    }

    fn note_miss_of(&self, key: PageKey, visit: &Visit) -> Miss {
        let (&Visit { digest, read, .. }, mut used) = (visit, None);
        // One that its reader still has from a fetch may have reached a disk since.
        let note = |before| *used.insert(self.policy.note(visit, Some(before)));
        self.touch(key, digest, note);
        let used = used.unwrap_or_else(|| self.policy.note_absent(visit, false));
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
        let hold = |before| self.policy.hold(file.group, bytes, Some(before));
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
        self.tier(key).get(key, false).cloned()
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

    /// `now` is in Unix seconds.
    pub fn insert_in_memory(&self, file: &File, number: u32, page: P, now: u32, queue: Queue) {
        self.tier(file.key(number)).insert(file, number, page, now, queue);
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
        if !(disk.is_online()
            && partition.insert(file, page, bytes as u32, fill, now.as_secs() as u32))
        {
            return None;
        }
        self.policy.spend(EntryAddress::room_for(bytes as u32), now);
        Some((number, disk.superblock.geometry.partition_of(digest)))
    }

    pub fn partitions(&self) -> impl Iterator<Item = MutexGuard<'_, Partition<F>>> {
        self.disks.iter().flat_map(|disk| &disk.partitions).map(Mutex::lock)
    }

    pub fn shard_of(&self, key: PageKey) -> usize {
        self.shard_of_digest(key.digest())
    }

    /// The files, the memory tier's index, and all that the policy keeps beside the entries.
    pub fn heap_bytes(&self) -> usize {
        let tiers: usize = self.tiers.iter().map(|tier| tier.0.lock().index_bytes()).sum();
        self.files.heap_bytes() + tiers + self.front.heap_bytes() + self.policy.heap_bytes()
    }

    pub fn memory_bytes(&self) -> usize {
        self.tiers.iter().map(|tier| tier.0.lock().bytes()).sum()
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
        self.tiers[shard].0.lock().evict()
    }

    pub fn evict_in_shard(&self, shard: usize, selects: impl Fn(&P) -> bool) {
        self.tiers[shard].0.lock().evict_where(selects);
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
        let mut best = None;
        for (number, disk) in self.online(digest) {
            match (disk.partition(digest).displaced(), best) {
                (Displaced::Nothing, _) => return Some((number, Displaced::Nothing)),
                (Displaced::Pages(rank), Some((_, Displaced::Pages(first))))
                    if first.is_finite() || rank.is_infinite() => {}
                (displaced, _) => best = Some((number, displaced)),
            }
        }
        best
    }

    fn shard_of_digest(&self, digest: u64) -> usize {
        (digest >> 16) as u16 as usize % self.tiers.len()
    }

    pub(super) fn tier(&self, key: PageKey) -> MutexGuard<'_, MemoryTier<P>> {
        self.tier_of(key.digest())
    }

    fn tier_of(&self, digest: u64) -> MutexGuard<'_, MemoryTier<P>> {
        self.tiers[self.shard_of_digest(digest)].0.lock()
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
