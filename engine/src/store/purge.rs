//! Dropping pages, and waiting until the disks agree with the index.
//!
//! A purge rewrites the summaries that listed its pages, zeroes all dead space and syncs, so the
//! pages are gone whatever happens next. It is then noted on every volume, for the sake of any
//! that was away.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;

use super::{Core, Fill, Scope, Store};
use crate::partition::Partition;
use crate::{Error, File, FileId, Label, Prefix};

/// More than a purge table holds. A disk that missed so many drops everything.
const MAX_LISTED_VERSIONS: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evicted {
    pub disk_bytes: u64,
    pub memory_bytes: u64,
}

#[derive(Debug)]
pub struct Purged {
    pub evicted: Evicted,
    /// Those that had pages here.
    pub versions: BTreeSet<FileId>,
    /// Why each disk that is not erased yet is not. It is when it returns.
    pub offline: Vec<Error>,
    /// False if no disk has it: the pages are unreachable, but a restart could bring them back.
    pub durable: bool,
}

impl Store {
    /// Drops the files that `doomed` picks by label and by the Unix second when they were cached
    /// (`u32::MAX` if still on their way to disk). It visits every file. The disks follow within
    /// two seconds; use [`Core::purge`] to wait for that.
    pub fn evict(&self, doomed: &dyn Fn(&Label, u32) -> bool) -> Evicted {
        self.evict_files(&|_, label, cached_at| doomed(label, cached_at))
    }

    fn evict_files(&self, doomed: &dyn Fn(FileId, &Label, u32) -> bool) -> Evicted {
        Evicted {
            disk_bytes: self
                .catalog
                .partitions()
                .map(|mut partition| partition.evict(doomed))
                .sum(),
            memory_bytes: self.catalog.evict_from_memory(doomed),
        }
    }

    /// Drops the files with these paths from the disks without visiting any other, and from memory
    /// those that `doomed` picks.
    pub fn evict_named(&self, paths: &[&str], doomed: &dyn Fn(&Label, u32) -> bool) {
        for label in paths.iter().map(|path| self.folders.label(path)) {
            self.catalog.partitions().for_each(|mut partition| partition.expire(&label, u32::MAX));
        }
        self.catalog.evict_from_memory(&|_, label, cached_at| doomed(label, cached_at));
    }

    /// Whether a purge has covered the file since it was opened. Nothing is then kept through it.
    pub fn is_purged(&self, file: &File) -> bool {
        self.recent_purges.cover(file)
    }

    /// Returns once every page inserted so far would survive `kill -9`, but for those on a disk
    /// that is out.
    pub async fn flush(&self) {
        join_all((0..self.disks.len()).map(|disk| self.flush_disk(disk))).await;
    }

    async fn flush_disk(&self, disk: usize) -> bool {
        self.await_writers(disk, Partition::request_flush, Partition::flushed).await
    }

    /// Makes a request of each partition, and waits until it is `done`. False if the disk is out.
    async fn await_writers<Id: Ord>(
        &self,
        disk: usize,
        request: fn(&mut Partition<Fill>) -> Id,
        done: fn(&Partition<Fill>) -> Id,
    ) -> bool {
        let state = &self.disks[disk];
        let partitions = state.writers.iter().zip(&self.catalog.disks[disk].partitions);
        let requests = join_all(partitions.map(async |(link, partition)| {
            let wanted = request(&mut partition.lock());
            link.wake.notify_one();
            let mut progress = link.progress.notified();
            while done(&partition.lock()) < wanted {
                progress.await;
                progress = link.progress.notified();
            }
        }));
        state.volume.health.unless_out(requests).await.is_some()
    }

    /// Returns what was dropped, and the versions that a purge table must name beside the prefixes.
    fn drop_scope(&self, scope: Arc<Scope>) -> (Evicted, BTreeSet<FileId>, BTreeSet<FileId>) {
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
        elsewhere.extend(scope.versions.iter().filter(|_| !self.unusable.is_empty()));
        (evicted, found.into_inner(), elsewhere)
    }
}

impl Core {
    /// Drops files, and returns once their bytes are overwritten and that would survive a power cut.
    pub async fn purge(&self, scope: impl Into<Scope>) -> Purged {
        let (store, scope) = (self.store(), Arc::new(scope.into()));
        let (evicted, versions, elsewhere) = store.drop_scope(scope.clone());
        let listed = elsewhere.into_iter().take(MAX_LISTED_VERSIONS).map(Prefix::of_version);
        for line in listed.chain(scope.prefixes.iter().cloned()) {
            store.purges.lock().add(store.now().as_micros() as u64, line);
        }
        let recorded = join_all((0..store.disks.len()).map(|disk| self.record_purges(disk))).await;
        let durable = recorded.is_empty() || recorded.iter().any(Result::is_ok);
        let unusable = store.unusable.iter().map(|disk| Error::DiskOut {
            name: disk.name.clone(),
            problem: disk.problem.clone().unwrap_or_default(),
        });
        let offline = recorded.into_iter().filter_map(Result::err).chain(unusable).collect();
        Purged { evicted, versions, offline, durable }
    }

    /// False if the disk is out.
    async fn scrub_disk(&self, disk: usize) -> bool {
        let (store, state) = (self.store(), &self.store().disks[disk]);
        if !state.slack_is_clean.load(Relaxed) {
            let slack = store.catalog.disks[disk].superblock.geometry.slack();
            if let Err(error) = state.volume.zero(self.backend(), &[slack]).await {
                state.volume.health.take_out(&format!("a purge failed: {error}"));
                return false;
            }
            state.slack_is_clean.store(true, Relaxed);
        }
        store.await_writers(disk, Partition::request_scrub, Partition::scrubbed).await
    }

    /// Brings the disk up to date with every purge so far.
    pub(super) async fn record_purges(&self, disk: usize) -> Result<(), Error> {
        let store = self.store();
        let (volume, id) = (&store.disks[disk].volume, store.catalog.disks[disk].superblock.id);
        let record = async {
            let mut recorded = store.disks[disk].purges.lock().await;
            let wanted = store.purges.lock().clone();
            if *recorded != wanted && store.flush_disk(disk).await && self.scrub_disk(disk).await {
                match volume.write_purges(self.backend(), id, &wanted).await {
                    Ok(()) => recorded.clone_from(&wanted),
                    Err(error) => volume.health.take_out(&format!("a purge failed: {error}")),
                }
            }
            *recorded == wanted
        };
        if volume.health.unless_out(record).await == Some(true) {
            return Ok(());
        }
        let problem = volume.health.problem().unwrap_or_default();
        Err(Error::DiskOut { name: volume.device.name.clone(), problem })
    }
}
