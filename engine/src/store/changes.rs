//! A disk joins or leaves a running store. [`DiskSet`](crate::DiskSet) takes these steps; take them
//! yourself only on a [`Backend`] of your own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::{Disk, DiskStats, Store};
use crate::format::{Purges, VolumeId};
use crate::io::Backend;
use crate::log::{Partition, SavedRegion};
use crate::slots::MAX_SLOTS;
use crate::volume::{LEAVING, Turns, Volume};
use crate::{Device, Error, Files, Prefix, Scope};

/// The last uses of a removed disk's pages, for when it comes back larger.
#[derive(Default)]
pub struct Uses(Option<VolumeId>, Vec<Vec<SavedRegion>>);

impl Store {
    pub(crate) fn free_slots(&self) -> usize {
        MAX_SLOTS - self.disks.len()
    }

    /// Lists a disk that is away, or with `None` no longer does.
    pub fn set_unusable(&self, name: &str, cause: Option<&str>) {
        let mut unusable = self.unusable.lock();
        unusable.retain(|disk| disk.name != name);
        unusable.extend(cause.map(|cause| DiskStats::unusable(name, cause)));
    }

    pub(crate) fn is_offline(&self, name: &str) -> bool {
        self.attached().any(|it| it.volume.device.name == name && it.volume.health.is_offline())
    }

    pub(crate) fn unusable_disks(&self) -> Vec<DiskStats> {
        self.unusable.lock().clone()
    }

    /// Returns its number, for each core to serve, or `None` if it cannot be read. One at a time.
    pub async fn attach(
        &self,
        device: Device,
        new_id: VolumeId,
        uses: &Uses,
        backend: &dyn Backend,
    ) -> Result<Option<usize>, Error> {
        let position = self.disks.len() + self.unmounted;
        let volume = Volume::new(position, device, self.deadline, self.read_share)
            .map_err(Error::system("map the cache's memory"))?;
        // The cores are serving, so one partition is indexed while the next is read.
        let (files, turns) = (&self.catalog.files, Arc::new(Semaphore::new(2)));
        let mounted = volume.mount(backend, self.page_bytes, new_id, files, &turns).await;
        files.expect_no_more();
        let Some(mounted) = mounted? else { return Ok(None) };
        let its_purges = mounted.purges.clone();
        let disk = Disk::start(volume, mounted, backend).await;
        let number = self.admit_disk(disk, &its_purges, uses);
        // It may have known of purges that the others did not. One that fails goes offline.
        let others = self.disks.iter().take(number).filter(|it| !it.volume.health.is_removed());
        let turns = Turns::default();
        join_all(others.map(|it| it.record_purges(backend, &turns, &self.purges))).await;
        Ok(Some(number))
    }

    fn admit_disk(&self, disk: Disk, its_purges: &Purges, uses: &Uses) -> usize {
        // So that no disk misses a purge.
        let _no_purge = self.catalog.files.pause_purges();
        let pinned = self.pinned.lock();
        let (it_missed, others_missed) = {
            let mut purges = self.purges.lock();
            let before = purges.clone();
            purges.merge(its_purges);
            (purges.missed_by(its_purges), purges.missed_by(&before))
        };
        let (it_missed, others_missed) =
            (Scope::of_table(it_missed), Scope::of_table(others_missed));
        self.catalog.evict_scope(&others_missed, &mut |_, _| {});
        let saved = uses.1.iter().filter(|_| uses.0 == Some(disk.log.superblock.id));
        let mut saved = saved.map(Vec::as_slice);
        for mut partition in disk.log.partitions.iter().map(|it| it.lock()) {
            partition.evict(&it_missed);
            partition.join(self.catalog.policy.clone(), saved.next().unwrap_or_default());
            partition.set_pinned(pinned.clone());
        }
        let mut unusable = self.unusable.lock();
        unusable.retain(|it| it.name != disk.volume.device.name);
        let log = disk.log.clone();
        self.disks.push(disk);
        self.catalog.disks.push(log)
    }

    /// Takes the disk of this name out of service, with its summaries written and a clean stop recorded if it works. It is
    /// then listed as away.
    pub async fn detach(&self, name: &str, backend: &dyn Backend) -> Uses {
        let Some(disk) = self.attached().find(|disk| disk.volume.device.name == name) else {
            return Uses::default();
        };
        disk.await_purges().await;
        disk.flush().await;
        let problem = Some(LEAVING.into());
        self.unusable.lock().push(DiskStats { name: name.into(), problem, ..DiskStats::default() });
        disk.log.set_online(false);
        disk.close(backend, self.deadline).await;
        let mut uses = Uses(Some(disk.log.superblock.id), Vec::new());
        for (link, partition) in disk.writers.iter().zip(&disk.log.partitions) {
            let mut partition = partition.lock();
            uses.1.push(partition.save_uses(1));
            self.counters.skipped_fills.fetch_add(partition.abandon_queue() as u64, Relaxed);
            partition.evict(&Prefix::new("").into());
            link.wake.notify_one();
        }
        // Its memory is freed once no read or write refers to it.
        let _ = timeout(self.deadline, async {
            for (number, partition) in (0..).zip(&disk.log.partitions) {
                while !empty_if_idle(&mut partition.lock(), disk, number, &self.catalog.files) {
                    sleep(self.deadline / 100).await;
                }
            }
            disk.volume.release_own_memory().await;
        })
        .await;
        uses
    }
}

fn empty_if_idle<F>(
    partition: &mut Partition<F>,
    disk: &Disk,
    number: u32,
    files: &Arc<Files>,
) -> bool {
    let is_idle = partition.is_idle();
    if is_idle {
        *partition = Partition::empty(disk.log.superblock, number, files.clone());
    }
    is_idle
}
