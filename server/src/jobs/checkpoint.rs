//! Keeps what the policy and the advisor have learnt beside each volume, for the next start:
//!
//! ```text
//! ringcache checkpoint, format 1 LF | XXH3 of the rest, u64 | the two parts, in postcard
//! ```

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use ringcache_engine::{DiskConfig, Store};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use xxhash_rust::xxh3::xxh3_64;

use crate::cache_dir::{CHECKPOINT, RULES};
use crate::rules::{SavedUsage, Usage};

/// A larger checkpoint is written less often: under 3 GB a day on each disk.
const BYTES_PER_SECOND: u64 = 32 << 10;
const MIN_PAUSE: Duration = Duration::from_secs(2);
/// The advisor's share of the room.
const ADVISOR_DIVISOR: usize = 4;
/// The checksum, the time and two lengths.
const FRAME_BYTES: usize = 40;

#[derive(Serialize, Deserialize)]
struct Parts<'a> {
    unix_seconds: u64,
    policy: &'a [u8],
    advisor: &'a [u8],
}

pub(crate) struct Checkpoints {
    store: Arc<Store>,
    usage: Arc<Usage>,
    disks: Mutex<Vec<Arc<Disk>>>,
    deadline: Duration,
    largest_bytes: AtomicU64,
}

struct Disk {
    config: DiskConfig,
    /// Held while it is written, and has the last problem.
    writing: Mutex<Option<String>>,
}

impl Checkpoints {
    /// A disk that takes several times its `deadline` is passed over.
    pub fn new(
        store: Arc<Store>,
        usage: Arc<Usage>,
        disks: &[DiskConfig],
        deadline: Duration,
    ) -> Arc<Self> {
        // A write has two syncs, and may have to wait for another.
        let deadline = 4 * deadline;
        let this =
            Self { store, usage, disks: Mutex::default(), deadline, largest_bytes: 0.into() };
        this.set_disks(disks);
        Arc::new(this)
    }

    pub fn set_disks(&self, configs: &[DiskConfig]) {
        let mut disks = self.disks.lock();
        let disk = |config: &DiskConfig| {
            let known = disks.iter().find(|it| it.config == *config).cloned();
            known.unwrap_or_else(|| {
                Disk { config: config.clone(), writing: Mutex::default() }.into()
            })
        };
        *disks = configs.iter().map(disk).collect();
    }

    /// Before the first read.
    pub async fn restore(self: &Arc<Self>) {
        let stored = self.on_each_disk(|_, disk| CHECKPOINT.read(&disk.config)).await;
        let parts: Vec<_> = stored.iter().filter_map(|it| decode(it)).collect();
        if parts.len() < stored.len() {
            tracing::warn!("a damaged {} is passed over", CHECKPOINT.name);
        }
        self.store.restore(&parts.iter().map(|it| it.policy).collect::<Vec<_>>());
        // A small disk has only a part of it.
        let newest = parts.iter().map(|it| it.unix_seconds).max().unwrap_or(0);
        let recent = parts.iter().filter(|it| newest - it.unix_seconds <= self.deadline.as_secs());
        if let Some(saved) = recent
            .max_by_key(|it| it.advisor.len())
            .and_then(|it| postcard::from_bytes(it.advisor).ok())
        {
            self.usage.restore(saved);
        }
    }

    /// Never returns. An idle node writes nothing.
    pub async fn run(self: Arc<Self>) {
        let activity = || (self.usage.traffic(), self.store.missed_bytes());
        let mut saved = activity();
        loop {
            let seconds = self.largest_bytes.load(Relaxed) / BYTES_PER_SECOND;
            sleep(Duration::from_secs(seconds).max(MIN_PAUSE)).await;
            let now = activity();
            if std::mem::replace(&mut saved, now) != now {
                self.save().await;
            }
        }
    }

    pub async fn save(self: &Arc<Self>) {
        self.largest_bytes.store(0, Relaxed);
        self.on_each_disk(Self::write).await;
    }

    fn write(&self, Disk { config, writing }: &Disk) -> Option<()> {
        let mut problem = writing.try_lock_for(self.deadline)?;
        let room = (CHECKPOINT.room_beside(&RULES, config) as usize).saturating_sub(FRAME_BYTES);
        let contents = {
            let advisor = &encode_within(self.usage.save(), room / ADVISOR_DIVISOR);
            let policy = &self.store.checkpoint(config, room - advisor.len())?;
            encode(&Parts { unix_seconds: self.store.now().as_secs(), policy, advisor })
        };
        self.largest_bytes.fetch_max(contents.len() as u64, Relaxed);
        let now = CHECKPOINT.replace(config, &contents).err().map(|error| error.to_string());
        if let Some(error) = now.as_ref().filter(|_| *problem != now) {
            tracing::warn!("checkpoints cannot be kept in {:?}: {error}", config.directory);
        }
        *problem = now;
        Some(())
    }

    async fn on_each_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: fn(&Self, &Disk) -> Option<T>,
    ) -> Vec<T> {
        let on_disk = async |disk: Arc<Disk>| {
            let this = self.clone();
            let done = spawn_blocking(move || work(&this, &disk));
            timeout(self.deadline, done).await.ok()?.ok()?
        };
        let disks = self.disks.lock().clone();
        join_all(disks.into_iter().map(on_disk)).await.into_iter().flatten().collect()
    }
}

/// Empty if it cannot be made to fit.
fn encode_within(mut saved: SavedUsage, bytes: usize) -> Vec<u8> {
    loop {
        let encoded = postcard::to_stdvec(&saved).expect("plain data");
        if encoded.len() <= bytes {
            return encoded;
        }
        if !saved.shrink() {
            return Vec::new();
        }
    }
}

fn encode(parts: &Parts<'_>) -> Vec<u8> {
    let mut contents = postcard::to_extend(parts, vec![0; size_of::<u64>()]).expect("plain data");
    let (sum, body) = contents.split_at_mut(size_of::<u64>());
    sum.copy_from_slice(&xxh3_64(body).to_le_bytes());
    contents
}

fn decode(stored: &[u8]) -> Option<Parts<'_>> {
    let (sum, body) = stored.split_first_chunk()?;
    (u64::from_le_bytes(*sum) == xxh3_64(body)).then(|| postcard::from_bytes(body).ok())?
}
