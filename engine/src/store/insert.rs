//! Putting pages in. Whoever must know that a page reaches a disk waits for room among the fills. An
//! ordinary reader never does: its page waits in the memory tier instead, for as long as that keeps it.

use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::OwnedSemaphorePermit;

use super::Store;
use super::fill::{Backlog, Deferred, Fill, FillLane, Reservation};
use crate::cache::Queue;
use crate::memory::Page;
use crate::volume::WRITE_DEADLINES;
use crate::{BLOCK_BYTES, File, Keep, PageKey};

/// Some 4 MiB of heap.
const MAX_BACKLOG_PAGES: usize = 1 << 16;

impl Store {
    /// Waits for memory and, with [`Keep::Disk`], for the disks to catch up. With
    /// [`Keep::Nothing`] the bytes may be any part of the page.
    pub async fn reserve(&self, file: &File, page: u32, bytes: usize, keep: Keep) -> Reservation {
        assert!((1..=self.page_bytes).contains(&bytes), "a page of {bytes} bytes");
        let room = if keep == Keep::Disk {
            self.wait_for_room(self.lane(file.key(page)), bytes).await
        } else {
            None
        };
        let buffer = self.allocate(self.catalog.shard_of(file.key(page)), bytes).await;
        Reservation { file: file.clone(), page, buffer, bytes, keep, room }
    }

    /// Checksums the bytes, and keeps them as was reserved.
    pub fn insert(&self, mut filled: Reservation) -> Page {
        let (file, number) = (filled.file.clone(), filled.page);
        let (keep, room, page) = (filled.keep, filled.room.take(), filled.seal());
        Queue::of(keep).into_iter().for_each(|it| self.insert_in_memory(&file, number, &page, it));
        self.enqueue(&file, number, &page, room);
        page
    }

    /// Keeps a sealed page without waiting. If it leaves memory before a disk has room for it, that
    /// counts as a skipped fill.
    pub fn keep(&self, file: &File, number: u32, page: &Page, keep: Keep) {
        match keep {
            Keep::Nothing => {}
            Keep::Memory => self.insert_in_memory(file, number, page, Queue::Waiting),
            Keep::Disk => self.keep_on_disk(file, number, page),
        }
    }

    fn keep_on_disk(&self, file: &File, number: u32, page: &Page) {
        let lane = self.lane(file.key(number));
        let mut backlog = lane.backlog.lock();
        if let Some(room) = backlog.pages.is_empty().then(|| room_now(lane, page.bytes)).flatten() {
            self.insert_in_memory(file, number, page, Queue::Probation);
            return self.enqueue(file, number, page, Some(room));
        }
        if backlog.pages.len() >= MAX_BACKLOG_PAGES / self.fill_lanes.len() {
            self.take_deferred(&mut backlog, None);
            self.count_skipped_fill();
        }
        // Among those that no disk has, it outlasts pages that cost nothing to evict.
        self.insert_in_memory(file, number, page, Queue::Waiting);
        backlog.pages.push_back(Deferred { file: file.clone(), page: number, bytes: page.bytes });
        lane.has_backlog.store(true, Relaxed);
    }

    /// Keeps a sealed page on disk, and waits until the disks have room for it.
    pub async fn persist(&self, file: &File, number: u32, page: &Page) {
        let room = self.wait_for_room(self.lane(file.key(number)), page.bytes).await;
        self.insert_in_memory(file, number, page, Queue::Probation);
        self.enqueue(file, number, page, room);
    }

    /// Counts a page that was admitted to a disk, and does not get there.
    pub fn count_skipped_fill(&self) {
        self.counters.skipped_fills.fetch_add(1, Relaxed);
    }

    /// A hit does not wait. If the disks are busy, the page's next use tries again.
    pub(super) fn persist_if_room(&self, file: &File, number: u32, page: &Page) {
        self.enqueue(file, number, page, room_now(self.lane(file.key(number)), page.bytes));
    }

    /// Moves deferred pages to the fills while there is room. Call it with no partition locked.
    pub(super) fn drain_backlog(&self) {
        for lane in self.fill_lanes.iter().filter(|lane| lane.has_backlog.load(Relaxed)) {
            let mut backlog = lane.backlog.lock();
            while let Some(room) = backlog.pages.front().and_then(|it| room_now(lane, it.bytes)) {
                self.take_deferred(&mut backlog, Some(room));
            }
            lane.has_backlog.store(!backlog.pages.is_empty(), Relaxed);
        }
    }

    /// Returns once every page that was deferred so far is among the fills, or skipped.
    pub(super) async fn flush_backlog(&self, lane: &FillLane) {
        let oldest = |backlog: &Backlog| Some((backlog.taken, backlog.pages.front()?.bytes));
        let end = {
            let backlog = lane.backlog.lock();
            backlog.taken + backlog.pages.len() as u64
        };
        loop {
            let Some((number, bytes)) = oldest(&lane.backlog.lock()).filter(|it| it.0 < end) else {
                return;
            };
            let room = self.wait_for_room(lane, bytes).await;
            let mut backlog = lane.backlog.lock();
            if backlog.taken == number {
                self.take_deferred(&mut backlog, room);
            }
        }
    }

    fn take_deferred(&self, backlog: &mut Backlog, room: Option<OwnedSemaphorePermit>) {
        let Some(Deferred { file, page: number, .. }) = backlog.pages.pop_front() else { return };
        backlog.taken += 1;
        match self.in_memory(file.key(number)) {
            Some(page) => self.enqueue(&file, number, &page, room),
            None if room.is_none() || self.on_disk(file.key(number)) => {}
            None => self.count_skipped_fill(),
        }
    }

    fn lane(&self, key: PageKey) -> &FillLane {
        &self.fill_lanes[self.catalog.shard_of(key)]
    }

    async fn wait_for_room(&self, lane: &FillLane, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let room = lane.room.clone().acquire_many_owned(footprint(bytes));
        let room = tokio::time::timeout(self.deadline * WRITE_DEADLINES, room)
            .await
            .ok()
            .and_then(Result::ok);
        if room.is_none() {
            self.count_skipped_fill();
        }
        room
    }

    fn enqueue(&self, file: &File, number: u32, page: &Page, room: Option<OwnedSemaphorePermit>) {
        let Some(room) = room else { return };
        let fill = Fill { page: page.clone(), _room: room };
        let queued = self.catalog.enqueue(file, number, page.bytes, fill, self.now());
        if let Some((disk, partition)) = queued {
            self.disks[disk].writers[partition].wake.notify_one();
        }
    }
}

fn room_now(lane: &FillLane, bytes: usize) -> Option<OwnedSemaphorePermit> {
    lane.room.clone().try_acquire_many_owned(footprint(bytes)).ok()
}

fn footprint(bytes: usize) -> u32 {
    bytes.max(BLOCK_BYTES).next_power_of_two() as u32
}
