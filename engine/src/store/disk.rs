//! One disk in service: its volume joined to its logs, and waiting until the two agree.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::fill::Fill;
use super::stats::{Counters, DiskStats, Stats};
use crate::Error;
use crate::cache::DiskLog;
use crate::format::{EntryAddress, Purges, Stamp, Superblock};
use crate::io::Backend;
use crate::log::Partition;
use crate::volume::{Mounted, ReadFailure, Turns, Volume};

/// One for each sync.
const CLOSE_DEADLINES: u32 = 3;

pub(super) struct Disk {
    pub volume: Volume,
    pub log: Arc<DiskLog<Fill>>,
    /// One for each partition.
    pub writers: Vec<WriterLink>,
    /// What the volume's purge table holds. Locked while it is brought up to date.
    purges: tokio::sync::Mutex<Purges>,
    slack_is_clean: AtomicBool,
    /// As [`Mounted::trusted_from`].
    trusted_from: AtomicU32,
}

/// How any core reaches the task that writes a partition.
#[derive(Default)]
pub(super) struct WriterLink {
    pub wake: Notify,
    /// A flush or a scrub is complete.
    pub progress: Notify,
}

impl Disk {
    pub async fn start(volume: Volume, mounted: Mounted<Fill>, backend: &dyn Backend) -> Self {
        let Mounted { superblock, mut partitions, purges, trusted_from } = mounted;
        partitions.iter_mut().for_each(|it| it.note_blank(|at| volume.device.is_hole(at)));
        let slack_is_clean = volume.device.is_hole(superblock.geometry.slack()).into();
        if let Err(error) = volume.write_superblocks(backend, &superblock).await {
            volume.health.take_offline(&format!("its superblock cannot be written: {error}"));
        }
        let writers = partitions.iter().map(|_| WriterLink::default()).collect();
        let log = DiskLog::new(superblock, partitions);
        log.set_online(!volume.health.is_offline());
        let (purges, trusted_from) = (purges.into(), trusted_from.into());
        Self { volume, log, writers, purges, slack_is_clean, trusted_from }
    }

    /// Stops its writers, and records a clean stop if it can.
    pub async fn close(&self, backend: &dyn Backend, deadline: Duration) {
        let was_offline = self.volume.health.is_offline();
        self.volume.health.remove();
        if !was_offline {
            let trusted_from = self.trusted_from.load(Relaxed);
            let superblock = Superblock { trusted_from, ..self.log.superblock };
            // A failure only gives the next purge more to read.
            let _ =
                timeout(deadline * CLOSE_DEADLINES, self.volume.close(backend, &superblock)).await;
        }
    }

    /// False if the disk is offline.
    pub async fn flush(&self) -> bool {
        self.await_writers(Partition::request_flush, Partition::flushed).await
    }

    /// Brings the disk up to date with `all` purges so far: rewrites the summaries, zeroes all dead
    /// space and syncs, so that the pages are gone whatever happens next.
    pub async fn record_purges(
        &self,
        backend: &dyn Backend,
        turns: &Turns,
        all: &Mutex<Purges>,
    ) -> Result<(), Error> {
        let Volume { health, device, .. } = &self.volume;
        let record = async {
            let mut recorded = self.purges.lock().await;
            let wanted = all.lock().clone();
            if *recorded == wanted {
                return true;
            }
            self.drop_torn_entries(backend, turns).await;
            if self.flush().await && self.scrub(backend, turns).await {
                match self.volume.write_purges(backend, self.log.superblock.id, &wanted).await {
                    Ok(()) => {
                        recorded.clone_from(&wanted);
                        self.trusted_from.store(1, Relaxed);
                    }
                    Err(error) => health.take_offline(&format!("a purge failed: {error}")),
                }
            }
            *recorded == wanted
        };
        if health.unless_offline(record).await == Some(true) {
            return Ok(());
        }
        let problem = health.problem().unwrap_or_default();
        Err(Error::DiskOffline { name: device.name.clone(), problem })
    }

    /// Until its table has the purges that it missed, a mount would drop what was cached under them since.
    pub async fn await_purges(&self) {
        self.volume.health.unless_offline(self.purges.lock()).await;
    }

    pub fn count_failure(&self, counters: &Counters, address: &EntryAddress, failure: ReadFailure) {
        // A purge zeroes dead entries without waiting for their readers.
        let holds = || self.log.partition(address.key.digest()).holds(address);
        match failure {
            ReadFailure::Late => _ = counters.late_reads.fetch_add(1, Relaxed),
            // The disk's health has counted it.
            ReadFailure::Device => {}
            ReadFailure::Checksum if !holds() => {}
            ReadFailure::Checksum => {
                let count = counters.checksum_failures.fetch_add(1, Relaxed) + 1;
                // A ruined disk must not flood the log.
                if count.is_power_of_two() {
                    tracing::warn!(
                        "checksum failure {count}: the page at byte {} of {:?} is dropped",
                        address.offset,
                        self.volume.device.name,
                    );
                }
            }
        }
    }

    pub fn add_to(&self, stats: &mut Stats) {
        let volume = &self.volume;
        let mut own = DiskStats {
            name: volume.device.name.clone(),
            id: Some(self.log.superblock.id),
            slot: volume.number,
            problem: volume.health.problem(),
            direct_io: volume.device.direct_io,
            capacity_bytes: self.log.capacity_bytes(),
            written_bytes: volume.written_bytes.load(Relaxed),
            errors: volume.health.errors(),
            ..DiskStats::default()
        };
        for usage in self.log.partitions.iter().map(|partition| partition.lock().usage()) {
            own.used_bytes += usage.bytes;
            own.pages += usage.pages;
            own.pins += usage.pins;
            stats.index_bytes += usage.index_bytes;
        }
        stats.buffer_bytes += volume.own_memory_in_use() as u64;
        stats.disks.push(own);
    }

    /// Fills are not synced, so a power cut can leave one file's bytes in the room of another's
    /// entry, which a scrub would spare.
    async fn drop_torn_entries(&self, backend: &dyn Backend, turns: &Turns) {
        let epoch = self.trusted_from.load(Relaxed);
        join_all(self.log.partitions.iter().filter(|_| epoch > 1).map(async |partition| {
            for region in 0..self.log.superblock.geometry.regions {
                turns.wait().await;
                let entries = partition.lock().entries_before(Stamp::first_of(epoch), region);
                for address in entries {
                    if !self.volume.is_whole(backend, &address).await {
                        let mut partition = partition.lock();
                        partition.holds(&address).then(|| partition.remove(address.key));
                    }
                }
            }
        }))
        .await;
    }

    /// False if the disk is offline.
    async fn scrub(&self, backend: &dyn Backend, turns: &Turns) -> bool {
        if !self.slack_is_clean.load(Relaxed) {
            let slack = self.log.superblock.geometry.slack();
            if let Err(error) = self.volume.zero(backend, turns, &[slack]).await {
                self.volume.health.take_offline(&format!("a purge failed: {error}"));
                return false;
            }
            self.slack_is_clean.store(true, Relaxed);
        }
        self.await_writers(Partition::request_scrub, Partition::scrubbed).await
    }

    /// Makes a request of each partition, and waits until it is `done` or the disk is offline.
    async fn await_writers<Id: Ord>(
        &self,
        request: fn(&mut Partition<Fill>) -> Id,
        done: fn(&Partition<Fill>) -> Id,
    ) -> bool {
        let partitions = self.writers.iter().zip(&self.log.partitions);
        let requests = join_all(partitions.map(async |(link, partition)| {
            let wanted = request(&mut partition.lock());
            let mut progress = link.progress.notified();
            while done(&partition.lock()) < wanted {
                link.wake.notify_one();
                progress.await;
                progress = link.progress.notified();
            }
        }));
        self.volume.health.unless_offline(requests).await.is_some()
    }
}
