//! Dividing the memory and mounting the disks.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime};

use futures::future::try_join_all;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Counters, Disk, DiskStats, FillLane, Store};
use crate::cache::Catalog;
use crate::config::MIN_MEMORY_BYTES;
use crate::format::{Purges, VolumeId};
use crate::io::Backend;
use crate::memory::{Arena, CrcCache, MAX_SEGMENT_BYTES};
use crate::volume::{ReadShare, Volume};
use crate::{Config, Device, Error, Files, Scope};

/// A smaller arena would run dry under a single deep reader.
const MIN_SHARD_BYTES: usize = 32 << 20;
const MAX_FILL_BYTES: usize = 64 << 20;
const MAX_READ_BYTES_PER_DISK: usize = 64 << 20;
const PROMOTIONS_AT_ONCE: usize = 2;

/// All that a start takes from the world, so that a simulator can repeat it.
#[derive(Clone, Copy, Debug)]
pub struct BootParams {
    pub unix_time: Duration,
    pub seed: u64,
}

impl BootParams {
    pub fn now() -> Self {
        Self {
            unix_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            seed: fastrand::u64(..),
        }
    }
}

struct MemoryBudget {
    crc_pages: usize,
    shards: usize,
    shard_bytes: usize,
    fill_bytes_per_shard: usize,
    read_share: ReadShare,
}

impl MemoryBudget {
    /// Fills may hold a quarter of the arena and disk reads half, so neither can starve the other.
    fn new(config: &Config, devices: &[Device]) -> Self {
        let memory = config.memory_bytes as usize;
        let per_page = CrcCache::bytes_per_page(config.page_bytes);
        let pages = devices.iter().map(|it| it.bytes as usize).sum::<usize>() / config.page_bytes;
        // Twice the pages, as the cache's sets fill unevenly.
        let crc_pages = (2 * pages).min(memory / 8 / per_page);
        let aside = crc_pages * per_page + devices.len() * Volume::OWN_MEMORY_BYTES;
        let arena = memory.saturating_sub(aside).max(MIN_MEMORY_BYTES as usize);
        let shards = (arena / MIN_SHARD_BYTES).clamp(1, config.cores);
        Self {
            crc_pages,
            shards,
            shard_bytes: arena / shards / MAX_SEGMENT_BYTES * MAX_SEGMENT_BYTES,
            fill_bytes_per_shard: (arena / 4 / shards)
                .min((MAX_FILL_BYTES / shards).max(MIN_SHARD_BYTES / 4)),
            read_share: ReadShare {
                bytes: (arena / 2 / devices.len().max(1)).min(MAX_READ_BYTES_PER_DISK),
                cores: config.cores,
            },
        }
    }
}

impl Store {
    /// Recovers the devices, which stand in for `config.disks`. [`Engine`](crate::Engine) calls
    /// this; call it yourself only to run on a [`Backend`] of your own.
    pub async fn mount(
        config: &Config,
        devices: Vec<Device>,
        backend: &dyn Backend,
        boot: BootParams,
    ) -> Result<Self, Error> {
        let budget = MemoryBudget::new(config, &devices);
        let no_memory = Error::system("map the cache's memory");
        let volumes = devices.into_iter().enumerate().map(|(number, device)| {
            Volume::new(number, device, config.disk_deadline, budget.read_share)
        });
        let volumes = volumes.collect::<Result<Vec<_>, _>>().map_err(&no_memory)?;
        let arenas = (0..budget.shards).map(|shard| match &config.arena_file {
            Some(file) => {
                Arena::in_file(file, (shard * budget.shard_bytes) as u64, budget.shard_bytes)
            }
            None => Arena::new(budget.shard_bytes),
        });
        let arenas = arenas.collect::<Result<_, _>>().map_err(&no_memory)?;

        let (files, mut random) = (Arc::new(Files::default()), fastrand::Rng::with_seed(boot.seed));
        // One for each core to index, and a few that are being read.
        let turns = Arc::new(Semaphore::new(config.cores + 4));
        let mounts = try_join_all(volumes.iter().map(|volume| {
            volume.mount(backend, config.page_bytes, VolumeId(random.u128(..)), &files, &turns)
        }))
        .await?;
        files.expect_no_more();
        let mut all_purges = Purges::default();
        mounts.iter().flatten().for_each(|mounted| all_purges.merge(&mounted.purges));

        let (mut disks, mut unusable) = (Vec::new(), Vec::new());
        for (volume, mounted) in volumes.into_iter().zip(mounts) {
            let Some(mut mounted) = mounted else {
                unusable.push(DiskStats::unusable(&volume.device.name, "its reads fail"));
                continue;
            };
            let missed = Scope::of_table(all_purges.missed_by(&mounted.purges));
            mounted.partitions.iter_mut().for_each(|partition| partition.evict(&missed));
            disks.push(Disk::start(volume, mounted, backend).await);
        }

        let logs = disks.iter().map(|disk| disk.log.clone()).collect();
        // The last quarter keeps most I/O from having to evict.
        let tier_bytes = if config.memory_tier { budget.shard_bytes / 4 * 3 } else { 0 };
        Ok(Self {
            page_bytes: config.page_bytes,
            deadline: config.disk_deadline,
            catalog: Catalog::new(config, &vec![tier_bytes; budget.shards], logs, files),
            disks: disks.into_iter().collect(),
            unmounted: unusable.len(),
            unusable: unusable.into(),
            pinned: Default::default(),
            read_share: budget.read_share,
            arenas,
            crcs: CrcCache::new(budget.crc_pages),
            fill_lanes: (0..budget.shards)
                .map(|_| FillLane::new(budget.fill_bytes_per_shard))
                .collect(),
            promotions: Arc::new(Semaphore::new(PROMOTIONS_AT_ONCE)),
            purges: all_purges.into(),
            counters: Counters::default(),
            user_shares: AtomicU64::new(0),
            started: (Instant::now(), boot.unix_time),
        })
    }
}
