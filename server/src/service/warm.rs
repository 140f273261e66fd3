use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use ringcache_engine::Keep;
use ringcache_protocol::{ByteRange, Code, Failure, Warmed};
use tokio::time::sleep;

use super::fetch::Fetch;
use super::{OpenFile, Service, pieces};

/// For the whole node. So few that readers' own misses always have the origin and the disk first.
pub(super) const PAGES_AT_ONCE: usize = 4;
/// Making room may evict a page that was found on disk a moment earlier. Where every older page
/// has been hit, it evicts the newest, until three laps have spent those hits.
const ROUNDS: usize = 6;
/// A disk that is out for one stall is soon back.
const PATIENCE: Duration = Duration::from_secs(10);

impl Service {
    /// Returns once the pages under `ranges` are on disk and would survive `kill -9`.
    pub async fn warm(
        self: &Arc<Self>,
        open: &Arc<OpenFile>,
        ranges: &[ByteRange],
    ) -> Result<Warmed, Failure> {
        let uri = || open.uri();
        if open.version.is_being_written() {
            return Err(super::being_written(&uri()));
        }
        if !open.cached {
            return Err(Failure::new(
                Code::NotCached,
                format!("{:?} is not cached: see `ringcache rules explain`", uri()),
            ));
        }
        self.policy.expire(&open.terms, &open.file);
        let ranges = whole_pages(open, ranges);
        let bytes: u64 = ranges.iter().map(|range| range.length).sum();
        let pages = pieces(open, &ranges).map(|piece| piece.page);
        let is_missing = |&page: &u32| !self.is_on_disk(open, page);
        let mut loaded_bytes = 0;
        for _ in 0..ROUNDS {
            if !open.terms.may_keep() {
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
            self.store.flush().await;
            if !pages.clone().any(|page| is_missing(&page)) {
                self.warm_l2(open, pages).await;
                self.cluster.iter().for_each(|cluster| cluster.note_warm(open, &ranges));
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

    pub fn is_on_disk(&self, open: &OpenFile, page: u32) -> bool {
        self.store.on_disk(open.file.key(page))
    }

    async fn wait_for_room(&self, bytes: u64) -> Result<(), String> {
        let began = Instant::now();
        loop {
            match self.store.capacity_in_service() {
                0 if began.elapsed() < PATIENCE => sleep(PATIENCE / 100).await,
                0 => return Err("every cache disk is out".into()),
                room if room < bytes => {
                    return Err(format!("{bytes} bytes do not fit a cache of {room}"));
                }
                _ => return Ok(()),
            }
        }
    }

    async fn load(self: &Arc<Self>, open: &Arc<OpenFile>, number: u32) -> Result<u64, Failure> {
        let _turn = self.warm_slots.acquire().await;
        if !open.terms.has_room_to_warm(open.page_length(number)) {
            let message =
                format!("{:?} does not fit its rule's quota", open.upstream.uri_of(&open.path));
            return Err(Failure::new(Code::LimitExceeded, message));
        }
        let fetch =
            self.get_or_fetch(open, number, None, || Keep::Disk).expect("a page that is kept");
        let (own, owner) = (matches!(fetch, Fetch::Begun(_)), fetch.owner());
        let page = match fetch.confirmed().await {
            // Unless the file has changed, the next round loads it.
            Err(_) if owner.is_some_and(|it| !it.stream.may_keep()) => {
                let (service, open) = (self.clone(), open.clone());
                return self.ask(async move { service.confirm_now(&open).await }).await.map(|()| 0);
            }
            outcome => outcome?,
        };
        if !own {
            self.store.persist(&open.file, number, &page).await;
        }
        self.pace_with_l2(open, number, &page).await;
        Ok(open.page_length(number) as u64)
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
