//! A hit is served start to finish by the core that was asked: waking another would cost as much
//! as the disk read.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use futures::future::join_all;

use super::writer::Writer;
use super::{Dropped, Purged, Store, health_monitor};
use crate::cache::{Located, Queue, Sampler};
use crate::format::EntryAddress;
use crate::io::Backend;
use crate::log::ReadHandle;
use crate::memory::Slice;
use crate::volume::{ReadFailure, Turns, Verified};
use crate::{Error, File, Keep, Miss, PageKey, PageRead, Scope, UserShare};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Memory,
    Disk,
}

pub enum Lookup {
    Hit(Slice, Tier),
    /// Absent, damaged or late: it is all the same to the reader.
    Miss(Miss),
}

/// Releases its handle even if the read is dropped half-way.
struct HandleGuard<'a> {
    store: &'a Store,
    disk: usize,
    address: EntryAddress,
    handle: Option<ReadHandle>,
    intact: bool,
}

impl<'a> HandleGuard<'a> {
    fn new(store: &'a Store, disk: usize, handle: ReadHandle) -> Self {
        Self { store, disk, address: handle.address, handle: Some(handle), intact: true }
    }
}

impl Drop for HandleGuard<'_> {
    fn drop(&mut self) {
        let handle = self.handle.take().expect("released once");
        let disk = &self.store.catalog.disks[self.disk];
        disk.partition(self.address.key.digest()).release(handle, self.intact);
    }
}

/// A thread's way into the store. Everything that does I/O starts here.
#[derive(Clone)]
pub struct Core(Rc<CoreState>);

struct CoreState {
    store: Arc<Store>,
    backend: Rc<dyn Backend>,
    number: usize,
    sampler: Sampler,
    turns: Turns,
}

impl Core {
    /// Starts core `number` of `cores` on the current local runtime, with the tasks that write
    /// its partitions and watch its disks. Each core must be started once.
    pub fn start(store: Arc<Store>, backend: Rc<dyn Backend>, number: usize, cores: usize) -> Self {
        let (sampler, turns) = Default::default();
        let core = Self(Rc::new(CoreState { store, backend, number, sampler, turns }));
        (0..core.store().disks.len()).for_each(|disk| core.serve_disk(disk, cores));
        core
    }

    /// Starts this core's share of a disk's tasks.
    pub fn serve_disk(&self, disk: usize, cores: usize) {
        let disks = &self.store().disks;
        let before: usize = disks.iter().take(disk).map(|it| it.writers.len()).sum();
        let is_own = |partition: &usize| (before + partition) % cores == self.number();
        for partition in (0..disks[disk].writers.len()).filter(is_own) {
            let own = self.clone();
            tokio::task::spawn_local(async move {
                let (store, backend, turns) = (own.store(), own.backend(), &own.0.turns);
                Writer { store, disk: &store.disks[disk], backend, turns }.run(partition).await;
            });
            if partition == 0 {
                let own = self.clone();
                tokio::task::spawn_local(async move {
                    let (store, backend, turns) = (own.store(), own.backend(), &own.0.turns);
                    health_monitor::run(store, &store.disks[disk], backend, turns).await;
                });
            }
        }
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

    /// Reads a range of a page, cut at the page's end. From disk it moves only the 4 KiB blocks
    /// that it needs.
    pub async fn read(
        &self,
        user: &Arc<UserShare>,
        file: &File,
        page: u32,
        read: impl Into<PageRead>,
    ) -> Lookup {
        let (store, read) = (self.store(), read.into());
        if let Some(lent) = store.catalog.lent(file, page, &read) {
            return Lookup::Hit(lent.into_slice(read.range), Tier::Memory);
        }
        let (located, range) = (store.catalog.locate(file, page, &read), read.range);
        let (disk, handle, miss) = match located {
            Located::Nowhere(miss) => return Lookup::Miss(miss),
            Located::Disk { disk, handle, miss } => (disk, handle, miss),
            Located::Memory { page: held, unwritten, steady } => {
                steady.into_iter().for_each(|used| store.catalog.lend(file.key(page), used));
                if unwritten.is_some_and(|miss| store.admit(&miss) == Keep::Disk) {
                    store.persist_if_room(file, page, &held);
                }
                return Lookup::Hit(held.slice(range), Tier::Memory);
            }
        };
        let page_bytes = handle.address.bytes as usize;
        let range = range.start.min(page_bytes)..range.end.min(page_bytes);
        let span = Verified::span_of(&range, page_bytes);
        let whole = span.len() == page_bytes;
        let queue = store.catalog.queue_after_read(&handle, whole, || self.0.sampler.sample());
        match self.read_entry(user, HandleGuard::new(store, disk, handle), span).await {
            Ok(verified) => {
                let slice = verified.slice(range);
                match queue {
                    // It may have expired meanwhile.
                    Some(_) if whole && !store.on_disk(file.key(page)) => {}
                    Some(queue) if whole => {
                        store.insert_in_memory(file, page, &verified.into_page(), queue)
                    }
                    Some(_) => self.promote(user, file, page, disk),
                    None => {}
                }
                Lookup::Hit(slice, Tier::Disk)
            }
            Err(ReadFailure::Late) => Lookup::Miss(miss),
            Err(_) => Lookup::Miss(miss.after_damage()),
        }
    }

    /// Reads the page from its disk, if it is on one, and forgets it if it is lost. Counts no use.
    /// False if the disk is too slow to tell.
    pub async fn verify(&self, user: &UserShare, key: PageKey) -> bool {
        let store = self.store();
        let Some((disk, handle)) = store.catalog.lookup(key) else { return true };
        let span = 0..handle.address.bytes as usize;
        let read = self.read_entry(user, HandleGuard::new(store, disk, handle), span).await;
        !matches!(read, Err(ReadFailure::Late))
    }

    /// [`Store::begin_purge`] on this core, and then [`finish_purge`](Self::finish_purge).
    pub async fn purge(&self, scope: impl Into<Scope>) -> Purged {
        self.finish_purge(self.store().begin_purge(Arc::new(scope.into()), &mut |_| {})).await
    }

    /// Returns once the files' bytes are overwritten, and that would survive a power cut.
    pub async fn finish_purge(&self, Dropped(evicted): Dropped) -> Purged {
        let store = self.store();
        // First, so that a disk which joins meanwhile is awaited or named.
        let away = store.unusable_disks();
        let (backend, turns) = (self.backend(), &self.0.turns);
        let recorded = store.attached().map(|it| it.record_purges(backend, turns, &store.purges));
        let recorded = join_all(recorded).await;
        let durable = recorded.is_empty() && away.is_empty() || recorded.iter().any(Result::is_ok);
        let unusable = away.into_iter().map(|disk| Error::DiskOffline {
            name: disk.name,
            problem: disk.problem.unwrap_or_default(),
        });
        let offline = recorded.into_iter().filter_map(Result::err).chain(unusable).collect();
        Purged { evicted, offline, durable }
    }

    /// Takes the disks out of service for good. Call it after [`Store::flush`].
    pub async fn close(&self) {
        let store = self.store();
        join_all(store.attached().map(|disk| disk.close(self.backend(), store.deadline))).await;
    }

    async fn read_entry(
        &self,
        user: &UserShare,
        mut guard: HandleGuard<'_>,
        span: Range<usize>,
    ) -> Result<Verified, ReadFailure> {
        let (store, address) = (guard.store, guard.address);
        // A whole page may stay in the memory tier, so it goes in the arena of its shard.
        let shard = match span.len() == address.bytes as usize {
            true => store.catalog.shard_of(address.key),
            false => self.number() % store.arenas.len(),
        };
        let buffer = store.allocate(shard, span.len());
        let known = store.crcs.get(address.key);
        let had_crcs = known.is_some();
        let volume = &store.disks[guard.disk].volume;
        let result = volume
            .read_for_user(self.backend(), (user, self.number()), &address, span, known, buffer)
            .await;
        match &result {
            Ok(verified) if !had_crcs => store.crcs.put(address.key, verified.crcs.clone()),
            Ok(_) => {}
            Err(failure) => {
                guard.intact = *failure == ReadFailure::Late;
                store.disks[guard.disk].count_failure(&store.counters, &address, *failure);
            }
        }
        result
    }

    /// Brings a page that small reads keep coming back to into memory, behind the reader's back.
    fn promote(&self, user: &Arc<UserShare>, file: &File, page: u32, disk: usize) {
        let Ok(slot) = self.store().promotions.clone().try_acquire_owned() else { return };
        let (core, user, file) = (self.clone(), user.clone(), file.clone());
        tokio::task::spawn_local(async move {
            let (store, key) = (core.store(), file.key(page));
            let handle = store.catalog.disks[disk].partition(key.digest()).lookup(key)?;
            let span = 0..handle.address.bytes as usize;
            let verified =
                core.read_entry(&user, HandleGuard::new(store, disk, handle), span).await.ok()?;
            // It may have expired meanwhile.
            if store.on_disk(key) {
                store.insert_in_memory(&file, page, &verified.into_page(), Queue::Main);
            }
            Some(slot)
        });
    }
}
