//! Dropping pages, and waiting until the disks agree with the index.
//!
//! A purge rewrites the summaries that listed its pages and syncs them, so the pages are gone
//! whatever happens next. It is then noted on every volume, for the sake of any that was away.

use futures::future::join_all;

use super::{Core, Store};
use crate::{Error, Label, Prefix};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evicted {
    pub disk_bytes: u64,
    pub memory_bytes: u64,
}

impl Store {
    /// Drops the files that `doomed` picks by label and by the Unix second when they were cached
    /// (`u32::MAX` if still on their way to disk). It visits every file. The disks follow within
    /// two seconds; use [`Core::purge`] to wait for that.
    pub fn evict(&self, doomed: &dyn Fn(&Label, u32) -> bool) -> Evicted {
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
        self.catalog.evict_from_memory(doomed);
    }

    /// Returns once every page inserted so far would survive `kill -9`, but for those on a disk
    /// that is out.
    pub async fn flush(&self) {
        join_all((0..self.disks.len()).map(|disk| self.flush_disk(disk))).await;
    }

    /// False if the disk is out.
    async fn flush_disk(&self, disk: usize) -> bool {
        let state = &self.disks[disk];
        let partitions = state.writers.iter().zip(&self.catalog.disks[disk].partitions);
        let flushes = join_all(partitions.map(async |(link, partition)| {
            let flush = partition.lock().request_flush();
            link.wake.notify_one();
            let mut progress = link.flushed.notified();
            while partition.lock().flushed() < flush {
                progress.await;
                progress = link.flushed.notified();
            }
        }));
        state.volume.health.unless_out(flushes).await.is_some()
    }
}

impl Core {
    /// Drops a file or a tree, and returns once that would survive a power cut. Fails if no disk
    /// could record it; the pages are then unreachable, but a restart could bring them back.
    pub async fn purge(&self, prefix: Prefix) -> Result<Evicted, Error> {
        let store = self.store();
        let evicted = store.evict(&|label, _| label.is_under(&prefix));
        store.purges.lock().add(store.now().as_micros() as u64, prefix);
        let recorded = join_all((0..store.disks.len()).map(|disk| self.record_purges(disk))).await;
        recorded.into_iter().reduce(Result::or).unwrap_or(Ok(())).map(|()| evicted)
    }

    /// Brings the disk up to date with every purge so far.
    pub(super) async fn record_purges(&self, disk: usize) -> Result<(), Error> {
        let store = self.store();
        let (volume, id) = (&store.disks[disk].volume, store.catalog.disks[disk].superblock.id);
        let record = async {
            let mut recorded = store.disks[disk].purges.lock().await;
            let wanted = store.purges.lock().clone();
            if *recorded != wanted && store.flush_disk(disk).await {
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
