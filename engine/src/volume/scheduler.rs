//! Shares of one disk. The device serves its queue in order, so the only way to put one kind of
//! work first is to keep little of the others in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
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

/// One user's share of every disk.
pub struct UserShare {
    id: u64,
    shares: Box<[Semaphore]>,
    partial_reads: AtomicU32,
}

impl UserShare {
    pub(crate) fn new(id: u64, disks: usize) -> Self {
        let shares = (0..disks.max(MIN_USER_SHARES)).map(|_| Semaphore::new(USER_BYTES)).collect();
        Self { id, shares, partial_reads: AtomicU32::new(0) }
    }

    /// True for one partial read in 1,024.
    pub(crate) fn sample(&self) -> bool {
        self.partial_reads.fetch_add(1, Relaxed) % 1024 == 1023
    }
}

pub(super) struct Scheduler {
    reads: Arc<Semaphore>,
    read_share_bytes: usize,
    writes: Arc<Semaphore>,
    started: Instant,
    /// In milliseconds since `started`.
    reading_until: AtomicU64,
    shared_until: AtomicU64,
    last_user: AtomicU64,
}

impl Scheduler {
    pub fn new(read_share_bytes: usize) -> Self {
        Self {
            reads: Arc::new(Semaphore::new(read_share_bytes)),
            read_share_bytes,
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
        bytes: usize,
    ) -> (SemaphorePermit<'a>, OwnedSemaphorePermit) {
        let now = self.now_ms();
        let until = now + LINGER.as_millis() as u64;
        if self.last_user.load(Relaxed) != user.id {
            self.last_user.store(user.id, Relaxed);
            if self.reading_until.load(Relaxed) > now {
                self.shared_until.store(until, Relaxed);
            }
        }
        if self.reading_until.load(Relaxed) != until {
            self.reading_until.store(until, Relaxed);
        }
        let cost = read_cost(bytes);
        let shared = self.shared_until.load(Relaxed) > now;
        let weight = if shared { USER_BYTES / USER_BYTES_BESIDE_OTHERS } else { 1 };
        let own = user.shares[disk % user.shares.len()]
            .acquire_many((cost * weight).min(USER_BYTES) as u32)
            .await;
        (own.expect("never closed"), acquire(&self.reads, cost.min(self.read_share_bytes)).await)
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
        drop(acquire(&self.reads, self.read_share_bytes).await);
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
