//! Every page that the cache holds, in memory and on each disk. Its locks are short, and never
//! held across I/O. `P` is a page in memory, and `F` what a disk write needs.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::admission::{Admission, Keep, Miss, Refusals};
use super::history::History;
use super::passes::{Passes, Visit};
use super::tier::{Queue, Resident, Tier};
use super::tuner::Tuner;
use crate::format::{Place, Superblock};
use crate::partition::{Command, Lease, Partition};
use crate::{BLOCK_BYTES, Config, File, FileId, Label, PageKey};

/// For all partitions together: 256 KiB to 16 MiB.
const MIN_HISTORY_SLOTS: usize = 64 << 10;
const MAX_HISTORY_SLOTS: usize = 4 << 20;
/// Refused pages wait in memory of this fraction of the disks' size, as far as the tier allows.
const WAITING_DIVISOR: u64 = 50;

pub struct Disk<F> {
    pub superblock: Superblock,
    pub partitions: Vec<Mutex<Partition<F>>>,
    online: AtomicBool,
}

impl<F> Disk<F> {
    pub fn new(superblock: Superblock, partitions: Vec<Partition<F>>) -> Self {
        let partitions = partitions.into_iter().map(Mutex::new).collect();
        Self { superblock, partitions, online: AtomicBool::new(true) }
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

    fn capacity_bytes(&self) -> u64 {
        self.superblock.geometry.capacity_bytes()
    }

    /// Weighted rendezvous hashing: the lowest cost wins, in proportion to the disk's size.
    fn cost(&self, key_digest: u64) -> f64 {
        let draw = xxh3_64_with_seed(&self.superblock.id.0.to_le_bytes(), key_digest);
        -(draw as f64 / u64::MAX as f64).ln() / self.superblock.geometry.volume_bytes as f64
    }
}

pub enum Located<P> {
    /// If it `earns_disk`, and the catalog [`admits_reused`](Catalog::admits_reused) pages, the
    /// caller should [`enqueue`](Catalog::enqueue) it.
    Memory {
        page: P,
        earns_disk: bool,
    },
    /// The caller must release the lease. `miss` applies if the read fails.
    Disk {
        disk: usize,
        lease: Lease,
        miss: Miss,
    },
    Nowhere(Miss),
}

pub struct Catalog<P, F> {
    pub disks: Vec<Disk<F>>,
    tiers: Vec<Mutex<Tier<P>>>,
    passes: Passes,
    admission: Admission,
}

impl<P: Resident, F> Catalog<P, F> {
    /// The memory tier has a shard for each of `tier_bytes`.
    pub fn new(config: &Config, tier_bytes: &[usize], disks: Vec<Disk<F>>) -> Self {
        let capacity: u64 = disks.iter().map(Disk::capacity_bytes).sum();
        let slots = (capacity as usize / config.page_bytes * History::SLOTS_PER_PAGE)
            .clamp(MIN_HISTORY_SLOTS, MAX_HISTORY_SLOTS);
        for disk in &disks {
            let bytes = disk.capacity_bytes() / disk.partitions.len() as u64;
            let share = (slots as f64 * bytes as f64 / capacity as f64) as usize;
            for partition in &disk.partitions {
                partition.lock().history = History::new(bytes, share);
            }
        }
        let waiting_bytes = (capacity / WAITING_DIVISOR) as usize / tier_bytes.len();
        let tiers: Vec<Tier<P>> =
            tier_bytes.iter().map(|&bytes| Tier::new(bytes, waiting_bytes)).collect();
        let waiting_bytes: u64 = tiers.iter().map(|tier| tier.waiting_share_bytes() as u64).sum();
        let tuner = Tuner::new(capacity, waiting_bytes, config.page_bytes);
        Self {
            disks,
            tiers: tiers.into_iter().map(Mutex::new).collect(),
            passes: Passes::new(config.page_bytes),
            admission: Admission::new(tuner, config.write_budget_bytes_per_day),
        }
    }

    /// Finds the page for a read of `range` within it, and counts the use.
    pub fn locate(&self, file: &File, page: u32, range: &Range<usize>) -> Located<P> {
        let key = file.key(page);
        let miss = self.visit(key, range);
        let new_use = miss.visit == Visit::NewUse;
        let held = self.tier(key).get(key, new_use).map(|held| {
            if held.label != file.label {
                held.label = file.label.clone();
            }
            held.page.clone()
        });
        let digest = miss.key_digest;
        let note_hit = |bytes: usize| {
            if new_use {
                self.admission.tuner.note_hit(digest, bytes);
            }
        };
        if let Some(page) = held {
            note_hit(page.bytes());
            let on_disk = || self.online(digest).any(|(_, disk)| disk.partition(digest).touch(key));
            return Located::Memory { page, earns_disk: new_use && !on_disk() };
        }
        let leased = self.online(digest).find_map(|(number, disk)| {
            Some((number, disk.partition(digest).lookup(key, new_use)?))
        });
        let Some((disk, lease)) = leased else { return Located::Nowhere(miss) };
        note_hit(lease.place.bytes as usize);
        Located::Disk { disk, lease, miss }
    }

    /// The miss that a sequential reader is about to have, if it is.
    pub fn foresee(&self, key: PageKey) -> Option<Miss> {
        (self.in_memory(key).is_none() && !self.on_disk(key)).then(|| self.visit(key, &(0..0)))
    }

    /// `page_bytes` is this page's own length.
    pub fn judge(&self, miss: &Miss, page_bytes: usize, now: Duration) -> Keep {
        let digest = miss.key_digest;
        let Some((_, own)) = self.online(digest).next() else {
            return miss.short_of_disk(page_bytes);
        };
        let mut age = None;
        if miss.visit == Visit::NewUse {
            age = own.partition(digest).history.note_miss(digest, page_bytes as u64);
            self.admission.tuner.note_miss(digest, page_bytes);
        }
        let has_room = self.online(digest).any(|(_, disk)| disk.partition(digest).has_room());
        self.admission.judge(miss, page_bytes, age, has_room, now)
    }

    /// Whether the write budget has room for a page that has earned a place on disk.
    pub fn admits_reused(&self, now: Duration) -> bool {
        self.admission.admits_reused(now)
    }

    /// Counts a partition's command against the write budget.
    pub fn charge(&self, command: &Command<F>, now: Duration) {
        // A fill was charged when it was queued, or a long queue could overdraw the budget.
        if !matches!(command, Command::Write { .. }) {
            self.admission.spend(command.written_bytes(), now);
        }
    }

    pub fn refusals(&self) -> Refusals {
        self.admission.refusals()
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
    pub fn in_memory_since(&self, file: &File, page: u32) -> Option<u32> {
        let key = file.key(page);
        self.tier(key).get(key, false).map(|held| {
            held.label.clone_from(&file.label);
            held.cached_at
        })
    }

    pub fn label_in_memory(&self, key: PageKey) -> Option<Label> {
        self.tier(key).label_of(key)
    }

    pub fn on_disk(&self, key: PageKey) -> bool {
        let digest = key.digest();
        self.online(digest).any(|(_, disk)| disk.partition(digest).contains(key))
    }

    /// `cached_at` is in Unix seconds.
    pub fn hold(&self, file: &File, number: u32, page: P, cached_at: u32, queue: Queue) {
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
        let roomy = self.online(digest).find(|(_, disk)| disk.partition(digest).has_room());
        let (number, disk) = roomy.or_else(|| self.online(digest).next())?;
        let mut partition = disk.partition(digest);
        // Checked under the lock, or the fill could slip in after the queue was abandoned.
        if !(disk.is_online() && partition.insert(file, page, bytes as u32, fill)) {
            return None;
        }
        self.admission.spend(u64::from(Place::blocks_for(bytes as u32)) * BLOCK_BYTES as u64, now);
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
        (key.digest() >> 16) as u16 as usize % self.tiers.len()
    }

    pub fn memory_index_bytes(&self) -> usize {
        self.tiers.iter().map(|tier| tier.lock().index_bytes()).sum()
    }

    pub fn memory_bytes(&self) -> usize {
        self.tiers.iter().map(|tier| tier.lock().bytes()).sum()
    }

    /// Where in memory a disk hit puts its page. Unless the read is `whole` that takes another,
    /// which is free while the tier has room; after that, only `sampled` reads may.
    pub fn queue_after_read(
        &self,
        lease: &Lease,
        whole: bool,
        sampled: impl FnOnce() -> bool,
    ) -> Option<Queue> {
        if whole {
            return Some(Queue::Probation);
        }
        let sampled = sampled();
        let promote = lease.hits >= 2 && {
            let tier = self.tier(lease.place.key);
            tier.is_enabled() && (sampled || tier.main_has_room(lease.place.bytes as usize))
        };
        promote.then_some(Queue::Main)
    }

    /// Evicts the shard's coldest page. `None` if all are in use.
    pub fn evict_coldest(&self, shard: usize) -> Option<P> {
        self.tiers[shard].lock().evict()
    }

    pub fn evict_in_shard(&self, shard: usize, doomed: impl Fn(&P) -> bool) {
        self.tiers[shard].lock().remove_where(|_, held| doomed(&held.page));
    }

    /// Returns the bytes dropped.
    pub fn evict_from_memory(&self, doomed: &dyn Fn(FileId, &Label, u32) -> bool) -> u64 {
        let evict = |tier: &Mutex<Tier<P>>| {
            tier.lock().remove_where(|key, held| doomed(key.file, &held.label, held.cached_at))
                as u64
        };
        self.tiers.iter().map(evict).sum()
    }

    fn visit(&self, key: PageKey, range: &Range<usize>) -> Miss {
        let key_digest = key.digest();
        let visit = self.passes.visit(key_digest, range);
        Miss { key_digest, visit, wanted_bytes: range.len(), damaged: false }
    }

    fn tier(&self, key: PageKey) -> MutexGuard<'_, Tier<P>> {
        self.tiers[self.shard_of(key)].lock()
    }

    /// The key's own disk first. The others follow, since the page may have been written while
    /// its own was full, out, or not yet added.
    fn online(&self, key_digest: u64) -> impl Iterator<Item = (usize, &Disk<F>)> {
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
