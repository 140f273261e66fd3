//! Reading a volume at start: warm if it is whole and fits the settings, otherwise cold.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Device, Volume};
use crate::format::{Found, Geometry, Purges, Superblock, VolumeId};
use crate::io::Backend;
use crate::log::{Partition, RegionScan};
use crate::memory::Buffer;
use crate::{BLOCK_BYTES, Error, Files, Folders, Prefix};

const SCANS_AT_ONCE: usize = 32;
/// With fewer summary blocks, an index is built sooner than a thread is started.
const BLOCKS_FOR_A_THREAD: usize = 256;

pub(crate) struct Mounted<F> {
    pub superblock: Superblock,
    pub partitions: Vec<Partition<F>>,
    pub purges: Purges,
    /// Regions of earlier epochs may have been through a power cut.
    pub trusted_from: u32,
}

impl Volume {
    pub fn plan(name: &str, bytes: u64, page_bytes: usize) -> Result<Geometry, Error> {
        let unfit = || Error::VolumeSize { name: name.into(), bytes, page_bytes };
        Geometry::plan(bytes, page_bytes as u32).ok_or_else(unfit)
    }

    /// Writes nothing. `None` if the disk cannot be read, and so must not be written either.
    /// Each partition takes one of the `turns` from its first read until it is indexed.
    pub async fn mount<F: Send + 'static>(
        &self,
        backend: &dyn Backend,
        page_bytes: usize,
        new_id: VolumeId,
        files: &Arc<Files>,
        turns: &Arc<Semaphore>,
    ) -> Result<Option<Mounted<F>>, Error> {
        let Device { name, bytes, blank, .. } = &self.device;
        let geometry = Self::plan(name, *bytes, page_bytes)?;
        let copies = self.read_superblocks(backend).await;
        let mut found = Superblock::examine(copies.each_ref().map(or_nothing));
        if let Found::Valid(Superblock { geometry, .. }) = &mut found {
            *geometry = geometry.grown(*bytes).unwrap_or(*geometry);
        }
        let cold_because = match found {
            Found::Newer { version } => {
                return Err(Error::NewerFormat { name: name.clone(), version });
            }
            Found::Valid(old) if old.geometry.volume_bytes != *bytes => "its size has changed",
            Found::Valid(old) if old.geometry.page_bytes != geometry.page_bytes => {
                "the page size has changed"
            }
            Found::Valid(old) => {
                drop(copies);
                return Ok(self.recover(backend, old, files, turns).await);
            }
            _ if copies.iter().any(Result::is_err) => return Ok(None),
            _ => "both copies of its superblock are damaged",
        };
        if !blank {
            tracing::warn!("cache disk {name:?} starts cold: {cold_because}");
        }
        let superblock = Superblock::new(new_id, 1, geometry);
        let partitions = (0..geometry.partitions)
            .map(|it| Partition::empty(superblock, it, files.clone()))
            .collect();
        Ok(Some(Mounted { superblock, partitions, purges: Purges::default(), trusted_from: 1 }))
    }

    pub(super) async fn read_superblocks(&self, backend: &dyn Backend) -> [io::Result<Buffer>; 2] {
        let [first, second] = Geometry::superblock_offsets(self.device.bytes);
        let first = self.read_metadata(backend, first, BLOCK_BYTES).await;
        [first, self.read_metadata(backend, second, BLOCK_BYTES).await]
    }

    async fn recover<F: Send + 'static>(
        &self,
        backend: &dyn Backend,
        old: Superblock,
        files: &Arc<Files>,
        turns: &Arc<Semaphore>,
    ) -> Option<Mounted<F>> {
        let superblock = Superblock::new(old.id, old.epoch.wrapping_add(1), old.geometry);
        let trusted_from = if old.trusted_from == 0 { superblock.epoch } else { old.trusted_from };
        let mut tables = Vec::new();
        for offset in Geometry::purge_table_offsets() {
            let table = self.read_metadata(backend, offset, Purges::BYTES).await;
            tables.push(Purges::decode(or_nothing(&table), superblock.id));
        }
        let newest = |copy: usize| tables[copy].as_ref().map(Purges::newest);
        let best = usize::from(newest(1) >= newest(0));
        self.spare_table.store(1 - best, Relaxed);
        let purges = tables.swap_remove(best).unwrap_or_default();
        let mut building = Vec::new();
        for number in 0..superblock.geometry.partitions {
            let turn = turns.clone().acquire_owned().await.expect("never closed");
            let scans = stream::iter(0..superblock.geometry.regions)
                .map(|region| {
                    self.scan(backend, RegionScan::new(superblock, number, region), &files.folders)
                })
                .buffer_unordered(SCANS_AT_ONCE);
            let Some(scans) = self.health.unless_offline(scans.collect::<Vec<_>>()).await else {
                break;
            };
            if number == 0 {
                // Pages hash evenly over the partitions, and most files have their first one here.
                let records = scans.iter().flat_map(RegionScan::records);
                let first_pages = records.filter(|record| record.page == 0).count();
                files.expect(first_pages * superblock.geometry.partitions as usize);
            }
            building.push(build_index(superblock, number, scans, files.clone(), turn));
        }
        let mut partitions: Vec<Partition<F>> = join_all(building).await;
        if partitions.len() < superblock.geometry.partitions as usize {
            // Their folders must not go on counting these pages.
            partitions.iter_mut().for_each(|it| it.evict(&Prefix::new("").into()));
            return None;
        }
        Some(Mounted { superblock, partitions, purges, trusted_from })
    }

    async fn scan(
        &self,
        backend: &dyn Backend,
        mut scan: RegionScan,
        folders: &Folders,
    ) -> RegionScan {
        while let Some(wanted) = scan.wanted() {
            let bytes = (wanted.end - wanted.start) as usize;
            let read = self.read_metadata(backend, wanted.start, bytes).await;
            scan.feed(read.as_deref().ok(), folders);
        }
        scan
    }

    async fn read_metadata(
        &self,
        backend: &dyn Backend,
        offset: u64,
        bytes: usize,
    ) -> io::Result<Buffer> {
        self.read(backend, offset, self.metadata.allocate(bytes).await, None).await
    }
}

/// A large one is begun at once on another thread, while the next partition is read.
fn build_index<F: Send + 'static>(
    superblock: Superblock,
    number: u32,
    scans: Vec<RegionScan>,
    files: Arc<Files>,
    turn: OwnedSemaphorePermit,
) -> impl Future<Output = Partition<F>> {
    let is_large =
        scans.iter().map(RegionScan::summary_blocks).sum::<usize>() >= BLOCKS_FOR_A_THREAD;
    let build = move || {
        let _turn = turn;
        Partition::recover(superblock, number, scans, files)
    };
    match is_large {
        true => tokio::task::spawn_blocking(build)
            .map(|it| it.expect("a build that does not panic"))
            .left_future(),
        false => std::future::ready(build()).right_future(),
    }
}

fn or_nothing(read: &io::Result<Buffer>) -> &[u8] {
    read.as_deref().unwrap_or_default()
}
