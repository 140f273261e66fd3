//! A hit is served start to finish by the core that was asked: waking another would cost as much
//! as the disk read.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Core, Store};
use crate::format::Place;
use crate::memory::Slice;
use crate::partition::Lease;
use crate::policy::{Located, Miss, Queue};
use crate::volume::{ReadFailure, Verified};
use crate::{File, Lane};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Memory,
    Disk,
}

pub enum Lookup {
    Hit(Slice, Tier),
    /// Absent, damaged or late: it is all the same to the reader.
    Miss(Miss),
}

/// Releases its lease even if the read is dropped half-way.
struct Leased<'a> {
    store: &'a Store,
    disk: usize,
    place: Place,
    lease: Option<Lease>,
    intact: bool,
}

impl<'a> Leased<'a> {
    fn new(store: &'a Store, disk: usize, lease: Lease) -> Self {
        Self { store, disk, place: lease.place, lease: Some(lease), intact: true }
    }
}

impl Drop for Leased<'_> {
    fn drop(&mut self) {
        let lease = self.lease.take().expect("released once");
        let disk = &self.store.catalog.disks[self.disk];
        disk.partition(self.place.key.digest()).release(lease, self.intact);
    }
}

impl Core {
    /// Reads `range` of a page, cut at the page's end. From disk it moves only the 4 KiB blocks
    /// that it needs.
    pub async fn read(
        &self,
        lane: &Arc<Lane>,
        file: &File,
        page: u32,
        range: Range<usize>,
    ) -> Lookup {
        let store = self.store();
        let (disk, lease, miss) = match store.catalog.locate(file, page, &range) {
            Located::Nowhere(miss) => return Lookup::Miss(miss),
            Located::Disk { disk, lease, miss } => (disk, lease, miss),
            Located::Memory { page: held, earns_disk } => {
                if earns_disk && store.catalog.admits_reused(store.now()) {
                    store.persist_if_room(file, page, &held);
                }
                return Lookup::Hit(held.slice(range), Tier::Memory);
            }
        };
        let page_bytes = lease.place.bytes as usize;
        let range = range.start.min(page_bytes)..range.end.min(page_bytes);
        let span = Verified::span_of(&range, page_bytes);
        let whole = span.len() == page_bytes;
        let queue = store.catalog.queue_after_read(&lease, whole, || lane.sample());
        match self.read_leased(lane, Leased::new(store, disk, lease), span).await {
            Ok(verified) => {
                let slice = verified.slice(range);
                match queue {
                    // It may have expired meanwhile.
                    Some(_) if whole && !store.on_disk(file.key(page)) => {}
                    Some(queue) if whole => store.hold(file, page, &verified.into_page(), queue),
                    Some(_) => self.promote(lane, file, page, disk),
                    None => {}
                }
                Lookup::Hit(slice, Tier::Disk)
            }
            Err(ReadFailure::Late) => Lookup::Miss(miss),
            Err(_) => Lookup::Miss(miss.after_damage()),
        }
    }

    async fn read_leased(
        &self,
        lane: &Lane,
        mut leased: Leased<'_>,
        span: Range<usize>,
    ) -> Result<Verified, ReadFailure> {
        let (store, place) = (leased.store, leased.place);
        // A whole page may stay in the memory tier, so it goes in the arena of its shard.
        let shard = match span.len() == place.bytes as usize {
            true => store.catalog.shard_of(place.key),
            false => self.number() % store.arenas.len(),
        };
        let buffer = store.allocate(shard, span.len());
        let known = store.crcs.get(place.key);
        let had_crcs = known.is_some();
        let volume = &store.disks[leased.disk].volume;
        let result = volume.read_in_lane(self.backend(), lane, &place, span, known, buffer).await;
        match &result {
            Ok(verified) if !had_crcs => store.crcs.put(place.key, verified.crcs.clone()),
            Ok(_) => {}
            Err(failure) => {
                leased.intact = *failure == ReadFailure::Late;
                store.count_read_failure(leased.disk, &place, *failure);
            }
        }
        result
    }

    /// Brings a page that small reads keep coming back to into memory, behind the reader's back.
    fn promote(&self, lane: &Arc<Lane>, file: &File, page: u32, disk: usize) {
        let Ok(slot) = self.store().promotions.clone().try_acquire_owned() else { return };
        let (core, lane, file) = (self.clone(), lane.clone(), file.clone());
        tokio::task::spawn_local(async move {
            let (store, key) = (core.store(), file.key(page));
            let lease = store.catalog.disks[disk].partition(key.digest()).lookup(key, false)?;
            let span = 0..lease.place.bytes as usize;
            let verified =
                core.read_leased(&lane, Leased::new(store, disk, lease), span).await.ok()?;
            // It may have expired meanwhile.
            if store.on_disk(key) {
                store.hold(&file, page, &verified.into_page(), Queue::Main);
            }
            Some(slot)
        });
    }
}

impl Store {
    pub(super) fn count_read_failure(&self, disk: usize, place: &Place, failure: ReadFailure) {
        // A purge zeroes dead entries without waiting for their readers.
        let holds = || self.catalog.disks[disk].partition(place.key.digest()).holds(place);
        match failure {
            ReadFailure::Late => _ = self.counters.late_reads.fetch_add(1, Relaxed),
            // The disk's health has counted it.
            ReadFailure::Device => {}
            ReadFailure::Checksum if !holds() => {}
            ReadFailure::Checksum => {
                let count = self.counters.checksum_failures.fetch_add(1, Relaxed) + 1;
                // A ruined disk must not flood the log.
                if count.is_power_of_two() {
                    tracing::warn!(
                        "checksum failure {count}: the page at byte {} of {:?} is dropped",
                        place.offset,
                        self.disks[disk].volume.device.name,
                    );
                }
            }
        }
    }
}
