//! A page on its way in: reserved, deferred, or queued for its disk write.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::memory::{Buffer, Page};
use crate::{File, Keep};

/// A page on its way to disk.
pub(super) struct Fill {
    pub page: Page,
    pub _room: OwnedSemaphorePermit,
}

/// Room for one page. Write all of it, then [`insert`](crate::Store::insert) it, or drop it.
pub struct Reservation {
    pub(super) file: File,
    pub(super) page: u32,
    pub(super) buffer: Buffer,
    pub(super) bytes: usize,
    pub(super) keep: Keep,
    pub(super) room: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    /// Checksums the bytes. The page is cached only once it is [kept](crate::Store::keep).
    pub fn seal(self) -> Page {
        Page::seal(self.buffer, self.bytes)
    }
}

/// A page in the memory tier that found no room among the fills.
pub(super) struct Deferred {
    pub file: File,
    pub page: u32,
    pub bytes: usize,
}

/// The way to the disks for one shard's pages.
#[repr(align(128))]
pub(super) struct FillLane {
    /// In bytes. Bounds the memory that pages hold on their way.
    pub room: Arc<Semaphore>,
    pub backlog: Mutex<Backlog>,
    /// Spares the writers the lock.
    pub has_backlog: AtomicBool,
}

impl FillLane {
    pub fn new(bytes: usize) -> Self {
        let (backlog, has_backlog) = Default::default();
        Self { room: Arc::new(Semaphore::new(bytes)), backlog, has_backlog }
    }
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Backlog {
    pub pages: VecDeque<Deferred>,
    /// How many have left it so far.
    pub taken: u64,
}

impl Deref for Reservation {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer[..self.bytes]
    }
}

impl DerefMut for Reservation {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.bytes]
    }
}
