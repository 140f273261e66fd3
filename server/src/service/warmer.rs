use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use ringcache_engine::Keep;
use ringcache_protocol::{ByteRange, Code, Failure, Warmed};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::fetcher::{Fetch, Fetcher};
use super::open_file::OpenFile;
use super::replication::Replication;
use crate::failure::being_written;

/// For the whole node. So few that readers' own misses always have the origin and the disk first.
const PAGES_AT_ONCE: usize = 4;
/// Making room may evict a page that was found on disk a moment earlier. Where every older page
/// has been hit, it evicts the newest, until three laps have spent those hits.
const ROUNDS: usize = 6;
const L2_CHECKS_AT_ONCE: usize = 16;
/// A disk that is offline for one stall is soon back.
const DISK_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Warmer {
    fetcher: Arc<Fetcher>,
    replication: Option<Arc<Replication>>,
    slots: Arc<Semaphore>,
}

impl Warmer {
    pub(super) fn new(fetcher: Arc<Fetcher>, replication: Option<Arc<Replication>>) -> Self {
        Self { fetcher, replication, slots: Arc::new(Semaphore::new(PAGES_AT_ONCE)) }
    }

    /// Returns once the pages under `ranges` are on disk and would survive `kill -9`.
    pub async fn warm(
        &self,
        open: &Arc<OpenFile>,
        ranges: &[ByteRange],
    ) -> Result<Warmed, Failure> {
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
        let is_missing = |&page: &u32| !self.fetcher.store.on_disk(open.file.key(page));
        let mut loaded_bytes = 0;
        for _ in 0..ROUNDS {
            if !open.policy.may_keep() {
                let message = format!("{:?} was purged or denied after it was opened", uri());
                return Err(Failure::new(Code::NotCached, message));
            }
            self.wait_for_room(bytes).await.map_err(|cause| {
                Failure::new(Code::DiskUnavailable, format!("cannot warm {:?}: {cause}", uri()))
            })?;
            let loads =
                stream::iter(pages.clone().filter(is_missing)).map(|page| self.load(open, page));
            let loads = loads.buffer_unordered(PAGES_AT_ONCE);
            loaded_bytes += loads.try_fold(0, async |sum, bytes| Ok(sum + bytes)).await?;
            self.fetcher.store.flush().await;
            if !pages.clone().any(|page| is_missing(&page)) {
                self.warm_l2(open, pages).await;
                self.replication.iter().for_each(|it| it.offer(open, &ranges));
                let loaded_bytes = loaded_bytes.min(bytes);
                return Ok(Warmed { loaded_bytes, already_on_disk_bytes: bytes - loaded_bytes });
            }
        }
        let message = format!(
            "{:?} does not fit beside what else is being cached, or the disk is too slow",
            uri()
        );
        Err(Failure::new(Code::DiskUnavailable, message))
    }

    async fn wait_for_room(&self, bytes: u64) -> Result<(), String> {
        let began = Instant::now();
        loop {
            match self.fetcher.store.capacity_in_service() {
                0 if began.elapsed() < DISK_WAIT => sleep(DISK_WAIT / 100).await,
                0 => return Err("every cache disk is offline".into()),
                room if room < bytes => {
                    return Err(format!("{bytes} bytes do not fit a cache of {room}"));
                }
                _ => return Ok(()),
            }
        }
    }

    async fn load(&self, open: &Arc<OpenFile>, number: u32) -> Result<u64, Failure> {
        let _turn = self.slots.acquire().await;
        if !open.policy.has_room_to_warm(open.page_length(number)) {
            let message = format!("{:?} does not fit its rule's quota", open.uri());
            return Err(Failure::new(Code::LimitExceeded, message));
        }
        let fetch = self
            .fetcher
            .get_or_fetch(open, number, None, || Keep::Disk)
            .expect("a page that is kept");
        let (own, owner) = (matches!(fetch, Fetch::Begun(_)), fetch.owner());
        let page = match fetch.confirmed().await {
            // Unless the file has changed, the next round loads it.
            Err(_) if owner.is_some_and(|it| !it.stream.may_keep()) => {
                let (fetcher, open) = (self.fetcher.clone(), open.clone());
                let check = async move { fetcher.confirm_now(&open).await };
                return self.fetcher.background.run(check).await.map(|()| 0);
            }
            outcome => outcome?,
        };
        if !own {
            self.fetcher.store.persist(&open.file, number, &page).await;
        }
        self.fetcher.l2.pace(open, number, &page).await;
        Ok(open.page_length(number) as u64)
    }

    /// Returns once the bucket has these pages too, as far as it will take them.
    async fn warm_l2(&self, open: &Arc<OpenFile>, pages: impl Iterator<Item = u32>) {
        if self.fetcher.l2.0.is_none() {
            return;
        }
        let upload = |page| {
            let (warmer, open) = (self.clone(), open.clone());
            let task =
                self.fetcher.background.0.spawn(async move { warmer.upload(&open, page).await });
            async move { drop(task.await) }
        };
        stream::iter(pages).for_each_concurrent(L2_CHECKS_AT_ONCE, upload).await;
    }

    async fn upload(&self, open: &OpenFile, number: u32) -> Option<()> {
        let (l2, object) = self.fetcher.l2.locate(open, number)?;
        if !l2.wants(&object).await {
            return None;
        }
        let turn = self.slots.acquire().await;
        // Only a core can read the disks, and this page is one that L2 has let expire.
        let page = match self.fetcher.store.in_memory(open.file.key(number)) {
            Some(page) => page,
            None => {
                let all = 0..open.page_length(number);
                let page = self.fetcher.pass_through(open, number, all).await.ok()?;
                self.fetcher.confirm_now(open).await.ok()?;
                page
            }
        };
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
