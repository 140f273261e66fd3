//! The bytes of one read, in memory that is used again: the page faults of fresh memory would cost
//! more than the read.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, process};

use parking_lot::Mutex;
use ringcache_client::Buffer;

/// The allocator reuses smaller ones well enough.
const MIN_POOLED_BYTES: usize = 64 << 10;
const MAX_POOL_BYTES: usize = 256 << 20;
const MAX_IDLE: Duration = Duration::from_secs(2);

pub enum Block {
    /// With the pool that it goes back to.
    Node(Buffer, Option<Arc<Pool>>),
    Hdfs(Vec<u8>),
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Node(buffer, _) => buffer,
            Self::Hdfs(bytes) => bytes,
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Self::Node(buffer, Some(pool)) = self {
            pool.put(mem::take(buffer));
        }
    }
}

pub struct Pool {
    /// A block may be dropped in a fork's child, which must not take the lock.
    owner: u32,
    /// The oldest first.
    idle: Mutex<VecDeque<(Instant, Buffer)>>,
}

impl Pool {
    pub fn new() -> Self {
        Self { owner: process::id(), idle: Mutex::default() }
    }

    pub fn take(&self, bytes: usize) -> Buffer {
        if bytes < MIN_POOLED_BYTES {
            return Buffer::new();
        }
        // Eight sizes to each doubling, so that similar reads fit each other's buffers.
        let size = bytes.next_multiple_of(bytes.next_power_of_two() / 16);
        let mut idle = self.idle.lock();
        let found = idle.iter().rposition(|(_, it)| (bytes..2 * size).contains(&it.capacity()));
        match found.and_then(|at| idle.remove(at)) {
            Some((_, buffer)) => buffer,
            None => Buffer::batch(1, size).remove(0),
        }
    }

    fn put(&self, buffer: Buffer) {
        if buffer.capacity() < MIN_POOLED_BYTES || self.owner != process::id() {
            return;
        }
        let mut idle = self.idle.lock();
        idle.push_back((Instant::now(), buffer));
        let mut held: usize = idle.iter().map(|(_, it)| it.capacity()).sum();
        while held > MAX_POOL_BYTES
            && let Some((_, oldest)) = idle.pop_front()
        {
            held -= oldest.capacity();
        }
    }

    /// Runs for ever.
    pub async fn free_idle(&self) {
        loop {
            tokio::time::sleep(MAX_IDLE).await;
            self.idle.lock().retain(|(since, _)| since.elapsed() < MAX_IDLE);
        }
    }
}
