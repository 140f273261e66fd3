//! Putting pages in: reserve, fill the bytes, insert. The disk write follows in the background.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::OwnedSemaphorePermit;

use super::Store;
use crate::memory::{Buffer, Page};
use crate::policy::{Keep, Queue};
use crate::{BLOCK_BYTES, File};

/// A page on its way to disk.
pub(super) struct Fill {
    pub page: Page,
    _room: OwnedSemaphorePermit,
}

/// Room for one page. Write all of it, then [`Store::insert`] it, or drop it.
pub struct Reservation {
    file: File,
    page: u32,
    buffer: Buffer,
    bytes: usize,
    keep: Keep,
    room: Option<OwnedSemaphorePermit>,
}

/// A filled page that readers may have, and that is not in the cache until [`Store::keep`].
pub struct Sealed {
    pub page: Page,
    file: File,
    number: u32,
    keep: Keep,
    room: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    /// Checksums the bytes.
    pub fn seal(self) -> Sealed {
        let Self { file, page: number, buffer, bytes, keep, room } = self;
        Sealed { page: Page::seal(buffer, bytes), file, number, keep, room }
    }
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

impl Store {
    /// Waits for memory and, with [`Keep::Disk`], for the disks to catch up. With
    /// [`Keep::Nothing`] the bytes may be any part of the page.
    pub async fn reserve(&self, file: &File, page: u32, bytes: usize, keep: Keep) -> Reservation {
        assert!((1..=self.page_bytes).contains(&bytes), "a page of {bytes} bytes");
        let room = if keep == Keep::Disk { self.wait_for_room(bytes).await } else { None };
        let buffer = self.allocate(self.catalog.shard_of(file.key(page)), bytes).await;
        Reservation { file: file.clone(), page, buffer, bytes, keep, room }
    }

    /// Checksums the bytes, and keeps them as was reserved.
    pub fn insert(&self, filled: Reservation) -> Page {
        self.keep(filled.seal())
    }

    /// Keeps the page as was reserved.
    pub fn keep(&self, Sealed { page, file, number, keep, room }: Sealed) -> Page {
        if let Some(queue) = keep.queue() {
            self.hold(&file, number, &page, queue);
        }
        self.enqueue(&file, number, &page, room);
        page
    }

    /// Sends a page that is already in memory to disk as well.
    pub async fn persist(&self, file: &File, number: u32, page: &Page) {
        self.enqueue(file, number, page, self.wait_for_room(page.bytes).await);
    }

    /// A hit does not wait. If the disks are busy, the page's next use tries again.
    pub(super) fn persist_if_room(&self, file: &File, number: u32, page: &Page) {
        let room = self.fill_room.clone().try_acquire_many_owned(footprint(page.bytes));
        self.enqueue(file, number, page, room.ok());
    }

    pub(super) fn hold(&self, file: &File, number: u32, page: &Page, queue: Queue) {
        // A copy is as old as the page on disk, or a hit would renew its TTL.
        let since = self.catalog.on_disk_since(file.key(number));
        let cached_at = since.unwrap_or_else(|| self.now().as_secs() as u32);
        if let Some(_no_purge) = self.recent_purges.admit(file) {
            self.catalog.hold(file, number, page.clone(), cached_at, queue);
        }
    }

    async fn wait_for_room(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let room = self.fill_room.clone().acquire_many_owned(footprint(bytes));
        let room = tokio::time::timeout(self.deadline, room).await.ok().and_then(Result::ok);
        self.counters.skipped_fills.fetch_add(room.is_none().into(), Relaxed);
        room
    }

    fn enqueue(&self, file: &File, number: u32, page: &Page, room: Option<OwnedSemaphorePermit>) {
        let Some(room) = room else { return };
        let Some(_no_purge) = self.recent_purges.admit(file) else { return };
        let fill = Fill { page: page.clone(), _room: room };
        let queued = self.catalog.enqueue(file, number, page.bytes, fill, self.now());
        if let Some((disk, partition)) = queued {
            self.disks[disk].writers[partition].wake.notify_one();
        }
    }
}

fn footprint(bytes: usize) -> u32 {
    bytes.max(BLOCK_BYTES).next_power_of_two() as u32
}
