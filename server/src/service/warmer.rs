use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use ringcache_engine::{Core, Keep, Page, Store};
use ringcache_protocol::{ByteRange, Code, Failure, Source, Warmed};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::fetch::{Claim, Outcome, Ticket};
use super::fetcher::Fetcher;
use super::open_file::OpenFile;
use super::replication::Replication;
use super::stream::Stream;
use super::unconfirmed::CONFIRM_BYTES;
use crate::failure::being_written;

/// For the whole node. So few that readers' own misses always have the origin and the disk first.
const BATCHES_AT_ONCE: usize = 2;
/// A small file counts as this fraction of a batch.
const MIN_SHARE_DIVISOR: usize = 4;
/// Batches may hold this fraction of the arena.
const ARENA_DIVISOR: usize = 8;
const VERIFIES_AT_ONCE: usize = 4;
const L2_CHECKS_AT_ONCE: usize = 16;
/// A disk that is offline for one stall is soon back.
const DISK_WAIT: Duration = Duration::from_secs(10);
/// A warm-up of this fraction of the cache ends the longer hold of the one before it.
const LARGE_DIVISOR: u64 = 32;

/// All that one connection warms.
pub(crate) struct WarmUp {
    began: u64,
    bytes: Cell<u64>,
}

impl WarmUp {
    pub fn begin(store: &Store) -> Self {
        Self { began: store.missed_bytes(), bytes: Cell::new(0) }
    }
}

#[derive(Clone)]
pub(crate) struct Warmer {
    fetcher: Arc<Fetcher>,
    replication: Option<Arc<Replication>>,
    batch_pages: usize,
    /// In pages.
    room: Arc<Semaphore>,
}

impl Warmer {
    pub(super) fn new(fetcher: Arc<Fetcher>, replication: Option<Arc<Replication>>) -> Self {
        let store = &fetcher.keeper.store;
        let bytes = store.stats().arena_bytes as usize / ARENA_DIVISOR / BATCHES_AT_ONCE;
        let batch_pages = (bytes.min(CONFIRM_BYTES as usize) / store.page_bytes()).max(1);
        let room = Arc::new(Semaphore::new(batch_pages * BATCHES_AT_ONCE));
        Self { fetcher, replication, batch_pages, room }
    }

    /// As [`warm`](Self::warm), for one of a client's requests. What the disks have is read back
    /// first, so that they forget what they have lost.
    pub async fn warm_in(
        &self,
        warm_up: &WarmUp,
        core: &Core,
        stream: &Stream,
        ranges: &[ByteRange],
    ) -> Result<Warmed, Failure> {
        let (store, ranges) = (core.store(), whole_pages(stream, ranges));
        let (bytes, capacity) =
            (ranges.iter().map(|it| it.length).sum(), store.capacity_in_service());
        // More than that is refused.
        if bytes <= capacity {
            let (large, before) = (capacity / LARGE_DIVISOR, warm_up.bytes.get());
            warm_up.bytes.set(before.saturating_add(bytes));
            if (before..warm_up.bytes.get()).contains(&large) {
                store.hold_since(warm_up.began);
            }
            let keys =
                stream::iter(stream.pieces(&ranges).map(|piece| stream.file.key(piece.page)));
            let reads = keys.map(|key| core.verify(&stream.user.share, key));
            if !reads.buffer_unordered(VERIFIES_AT_ONCE).all(async |in_time| in_time).await {
                let message = format!("a disk is too slow to read {:?} back", stream.uri());
                return Err(Failure::new(Code::DiskUnavailable, message));
            }
        }
        self.warm(stream, &ranges).await
    }

    /// Returns once the pages under `ranges` are on disk and would survive `kill -9`.
    pub async fn warm(&self, stream: &Stream, ranges: &[ByteRange]) -> Result<Warmed, Failure> {
        let (open, store) = (&stream.open, &self.fetcher.keeper.store);
        let uri = || open.uri();
        if open.version.is_being_written() {
            return Err(being_written(&uri()));
        }
        if !open.cached {
            return Err(Failure::new(
                Code::NotCached,
                format!("{:?} is not cached: see `ringcache rules explain`", uri()),
            ));
        }
        open.policy.expire();
        let ranges = whole_pages(open, ranges);
        let bytes: u64 = ranges.iter().map(|range| range.length).sum();
        let pages = open.pieces(&ranges).map(|piece| piece.page);
        let is_missing = |&page: &u32| !store.on_disk(open.file.key(page));
        let may_keep = || {
            let message = || format!("{:?} was purged or denied after it was opened", uri());
            open.policy
                .may_keep()
                .then_some(())
                .ok_or_else(|| Failure::new(Code::NotCached, message()))
        };
        let unavailable = |cause| {
            Failure::new(Code::DiskUnavailable, format!("cannot warm {:?}: {cause}", uri()))
        };
        may_keep()?;
        self.wait_for_room(bytes).await.map_err(unavailable)?;
        // All before the first is loaded, or making room for one could evict another.
        let present = pages.clone().filter(|page| !is_missing(page));
        present.for_each(|page| store.hold(&open.file, page, open.page_length(page)));
        let batches = stream::iter(pages.clone().filter(is_missing)).chunks(self.batch_pages);
        let loads = batches.map(|pages| self.load(open, pages)).buffer_unordered(BATCHES_AT_ONCE);
        let loaded_bytes = loads.try_fold(0, async |sum, bytes| Ok(sum + bytes)).await?;
        store.flush().await;
        may_keep()?;
        if pages.clone().any(|page| is_missing(&page)) {
            let cause =
                "it does not fit beside what is pinned or being warmed, or a disk is failing";
            return Err(unavailable(cause.into()));
        }
        self.warm_l2(open, pages).await;
        self.replication.iter().for_each(|it| it.offer(open, &ranges));
        Ok(Warmed { loaded_bytes, already_on_disk_bytes: bytes - loaded_bytes })
    }

    async fn wait_for_room(&self, bytes: u64) -> Result<(), String> {
        let began = Instant::now();
        loop {
            match self.fetcher.keeper.store.capacity_in_service() {
                0 if began.elapsed() < DISK_WAIT => sleep(DISK_WAIT / 100).await,
                0 => return Err("every cache disk is offline".into()),
                room if room < bytes => {
                    return Err(format!("{bytes} bytes do not fit a cache of {room}"));
                }
                _ => return Ok(()),
            }
        }
    }

    /// Returns the bytes that it has sent to the disks.
    async fn load(&self, open: &Arc<OpenFile>, numbers: Vec<u32>) -> Result<u64, Failure> {
        let share = numbers.len().max(self.batch_pages / MIN_SHARE_DIVISOR);
        let _room = self.room.acquire_many(share as u32).await;
        let fits = |number: &&u32| open.policy.has_room_to_warm(open.page_length(**number));
        let (fitting, beyond) = numbers.split_at(numbers.iter().take_while(fits).count());
        let (keeper, mut bytes) = (&self.fetcher.keeper, 0);
        for (ticket, page, source) in self.fetch(open, fitting).await? {
            let number = ticket.fetch.key.page;
            keeper.persist(open, number, &page).await;
            if open.policy.may_keep() {
                self.fetcher.usage.misses.note_kept(&open.policy.reads, number, true);
            }
            if source == Source::Origin {
                keeper.l2.offer(open, number, &page);
            }
            keeper.l2.pace(open, number, &page).await;
            bytes += open.page_length(number) as u64;
        }
        if !beyond.is_empty() {
            let message = format!("{:?} does not fit its rule's quota", open.uri());
            return Err(Failure::new(Code::LimitExceeded, message));
        }
        Ok(bytes)
    }

    /// The pages, confirmed.
    async fn fetch(
        &self,
        open: &Arc<OpenFile>,
        numbers: &[u32],
    ) -> Result<Vec<(Ticket, Page, Source)>, Failure> {
        let Fetcher { table, keeper, .. } = &*self.fetcher;
        let (mut wanted, mut pages) = (numbers.to_vec(), Vec::new());
        // Another's fetch may fail for them alone, so the last try is one that nobody shares.
        for may_share in [true, false] {
            let mut new = Vec::new();
            let claim = |number: u32| {
                let (key, range) = (open.file.key(number), open.page_range(number));
                if let Some(page) = keeper.store.in_memory(key) {
                    return Ticket::ready(key, range, page);
                }
                // Readers may join it, and it is kept here.
                let ticket = match may_share
                    .then(|| table.claim(key, range.clone(), || Some(Keep::Nothing)))
                {
                    Some(Claim::Joined(ticket)) => return ticket,
                    Some(Claim::New(ticket)) => ticket,
                    _ => Ticket::private(key, range),
                };
                new.push(ticket.fetch.clone());
                ticket
            };
            let tickets: Vec<_> = wanted.drain(..).map(claim).collect();
            self.fetcher.start(open, &std::mem::take(&mut new));
            for mut ticket in tickets {
                match ticket.outcome().await {
                    Outcome::Arrived(page, source) => pages.push((ticket, page, source)),
                    Outcome::Failed(failure) if !ticket.is_joined => return Err(failure),
                    _ => wanted.push(ticket.fetch.key.page),
                }
            }
        }
        if pages.iter().any(|(.., source)| *source == Source::Origin) {
            let (fetcher, open) = (self.fetcher.clone(), open.clone());
            let confirm = async move {
                fetcher.keeper.confirm(&open, &*fetcher.reader_of(&open).await?).await
            };
            keeper.background.run(confirm).await?;
        }
        Ok(pages)
    }

    /// Returns once the bucket has these pages too, as far as it will take them.
    async fn warm_l2(&self, open: &Arc<OpenFile>, pages: impl Iterator<Item = u32>) {
        if self.fetcher.keeper.l2.0.is_none() {
            return;
        }
        let upload = |page| {
            let (warmer, open) = (self.clone(), open.clone());
            let task = self
                .fetcher
                .keeper
                .background
                .0
                .spawn(async move { warmer.upload(&open, page).await });
            async move { drop(task.await) }
        };
        stream::iter(pages).for_each_concurrent(L2_CHECKS_AT_ONCE, upload).await;
    }

    async fn upload(&self, open: &Arc<OpenFile>, number: u32) -> Option<()> {
        let (l2, object) = self.fetcher.keeper.l2.locate(open, number)?;
        if !l2.wants(&object).await {
            return None;
        }
        let turn = self.room.acquire().await;
        // Only a core can read the disks, and this page is one that L2 has let expire.
        let (_, page, _) = self.fetch(open, &[number]).await.ok()?.pop()?;
        let bytes = page.slice(0..usize::MAX);
        l2.uploads.offer_waiting(object.clone(), &bytes, open.policy.uploader()).await;
        drop((bytes, page, turn));
        l2.uploads.wait_for(&object).await;
        Some(())
    }
}

/// The pages under `ranges`, each once.
fn whole_pages(open: &OpenFile, ranges: &[ByteRange]) -> Vec<ByteRange> {
    let (length, page_bytes) = (open.version.length, open.page_bytes);
    let mut ranges: Vec<_> =
        ranges.iter().filter(|it| it.length > 0 && it.offset < length).collect();
    ranges.sort_unstable_by_key(|range| range.offset);
    let mut covered = 0;
    let widen = |range: &ByteRange| {
        let offset = (range.offset / page_bytes * page_bytes).max(covered);
        let end = range.offset.saturating_add(range.length).min(length);
        covered = end.next_multiple_of(page_bytes).min(length).max(covered);
        ByteRange { offset, length: covered - offset }
    };
    ranges.into_iter().map(widen).collect()
}
