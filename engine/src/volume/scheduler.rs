//! Shares of one disk. The device serves its queue in order, so the only way to put one kind of
//! work first is to keep little of the others in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::io::read_cost;

/// How long a disk counts as being read, or as shared, after the last sign of it.
const LINGER: Duration = Duration::from_millis(200);

const WRITE_BYTES: usize = 8 << 20;
const WRITE_BYTES_BESIDE_READS: usize = 256 << 10;
const USER_BYTES: usize = 32 << 20;
/// Two pages, so that the disk has one while the other is verified and sent.
const USER_BYTES_BESIDE_OTHERS: usize = 2 << 20;
/// Disks that are added later take turns in a user's shares.
const MIN_USER_SHARES: usize = 8;

/// A disk's reads are divided among so many lanes at most, so that cores rarely share one.
const MAX_LANES: usize = 8;
const MIN_LANE_BYTES: usize = 8 << 20;

/// One user's share of every disk.
pub struct UserShare {
    id: u64,
    /// For each disk, while no other user reads it.
    lanes: [Box<[Semaphore]>; MAX_LANES],
    beside_others: Box<[Semaphore]>,
}

impl UserShare {
    pub(crate) fn new(id: u64, disks: usize) -> Self {
        let shares =
            || (0..disks.max(MIN_USER_SHARES)).map(|_| Semaphore::new(USER_BYTES)).collect();
        Self { id, lanes: std::array::from_fn(|_| shares()), beside_others: shares() }
    }
}

/// The most memory that a disk's reads may hold, and the cores that make them.
#[derive(Clone, Copy)]
pub(crate) struct ReadShare {
    pub bytes: usize,
    pub cores: usize,
}

pub(super) struct Scheduler {
    lanes: Box<[Arc<Semaphore>]>,
    lane_bytes: usize,
    writes: Arc<Semaphore>,
    started: Instant,
    /// In milliseconds since `started`.
    reading_until: AtomicU64,
    shared_until: AtomicU64,
    last_user: AtomicU64,
}

impl Scheduler {
    pub fn new(ReadShare { bytes, cores }: ReadShare) -> Self {
        let lanes = (bytes / MIN_LANE_BYTES).clamp(1, cores.min(MAX_LANES));
        Self {
            lanes: (0..lanes).map(|_| Arc::new(Semaphore::new(bytes / lanes))).collect(),
            lane_bytes: bytes / lanes,
            writes: Arc::new(Semaphore::new(WRITE_BYTES)),
            started: Instant::now(),
            reading_until: AtomicU64::new(0),
            shared_until: AtomicU64::new(0),
            last_user: AtomicU64::new(0),
        }
    }

    /// The user's share, then the disk's.
    pub async fn acquire_read<'a>(
        &self,
        user: &'a UserShare,
        disk: usize,
        core: usize,
        bytes: usize,
    ) -> (SemaphorePermit<'a>, OwnedSemaphorePermit) {
        let now = self.now_ms();
        let until = now + LINGER.as_millis() as u64;
        // Once it is known to be shared, users that take turns write nothing here.
        if self.last_user.load(Relaxed) != user.id && self.shared_until.load(Relaxed) != until {
            self.last_user.store(user.id, Relaxed);
            if self.reading_until.load(Relaxed) > now {
                self.shared_until.store(until, Relaxed);
            }
        }
        if self.reading_until.load(Relaxed) != until {
            self.reading_until.store(until, Relaxed);
        }
        let cost = read_cost(bytes);
        let lane = core % self.lanes.len();
        let (shares, weight) = match self.shared_until.load(Relaxed) > now {
            true => (&user.beside_others, USER_BYTES / USER_BYTES_BESIDE_OTHERS),
            false => (&user.lanes[lane], self.lanes.len()),
        };
        let own = shares[disk % shares.len()].acquire_many((cost * weight).min(USER_BYTES) as u32);
        let own = own.await.expect("never closed");
        (own, acquire(&self.lanes[lane], cost.min(self.lane_bytes)).await)
    }

    /// The most to write in one piece.
    pub fn write_piece_bytes(&self) -> usize {
        if self.is_being_read() { WRITE_BYTES_BESIDE_READS } else { WRITE_BYTES }
    }

    pub async fn acquire_write(&self, bytes: usize) -> OwnedSemaphorePermit {
        let weight = WRITE_BYTES / self.write_piece_bytes();
        acquire(&self.writes, (bytes * weight).clamp(1, WRITE_BYTES)).await
    }

    /// Returns once the disk holds no request.
    pub async fn drained(&self) {
        drop(acquire(&self.writes, WRITE_BYTES).await);
        for lane in &self.lanes {
            drop(acquire(lane, self.lane_bytes).await);
        }
    }

    fn is_being_read(&self) -> bool {
        self.reading_until.load(Relaxed) > self.now_ms()
    }

    fn now_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }
}

async fn acquire(share: &Arc<Semaphore>, bytes: usize) -> OwnedSemaphorePermit {
    share.clone().acquire_many_owned(bytes as u32).await.expect("never closed")
}
