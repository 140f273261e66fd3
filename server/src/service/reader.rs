//! Reading is two steps, so that a front end can bound hits and misses apart: a stalled origin
//! must not hold up pages that are cached.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_engine::{Core, Keep, Lookup, Miss, Slice, Tier};
use ringcache_protocol::{ByteRange, Code, Failure, Source};
use ringcache_rules::shadow::Served;

use super::fetcher::{Fetch, Fetcher};
use super::open_file::{OpenFile, Piece};
use super::replication::Replication;
use crate::membership::Membership;
use crate::rules::Usage;

pub(crate) struct PageReader {
    pub(super) fetcher: Arc<Fetcher>,
    pub(super) usage: Arc<Usage>,
    pub(super) membership: Option<Arc<Membership>>,
    pub(super) replication: Option<Arc<Replication>>,
    pub(super) max_window_bytes: u64,
}

/// What [`PageReader::read_from_origin`] needs to know of the first step.
pub(crate) struct NotHere(Option<Miss>);

impl PageReader {
    /// Call it for each request, in order, before serving it.
    pub fn begin(&self, open: &Arc<OpenFile>, ranges: &[ByteRange]) {
        if let Some(membership) = &self.membership {
            membership
                .meter
                .record(ranges, open.version.length, || (membership.ring(), open.uri()));
        }
        self.replication.iter().for_each(|replication| replication.offer(open, ranges));
        if let (&[range], true) = (ranges, open.cached) {
            open.policy.expire();
            self.fetch_ahead(open, range);
        }
    }

    pub async fn read_from_cache(
        &self,
        core: &Core,
        open: &OpenFile,
        piece: &Piece,
    ) -> Result<(Slice, Source), NotHere> {
        if !open.cached {
            return Err(NotHere(None));
        }
        open.policy.expire();
        match core.read(&open.user.share, &open.file, piece.page, piece.within.clone()).await {
            Lookup::Miss(miss) => Err(NotHere(Some(miss))),
            Lookup::Hit(slice, tier) => {
                let source = match tier {
                    // Calling these hits would make a cold scan look warm.
                    _ if open.ahead.fetched(piece.page, &piece.within) => Source::Origin,
                    Tier::Memory => Source::Memory,
                    Tier::Disk => Source::Disk,
                };
                Ok(self.account(open, piece, slice, source))
            }
        }
    }

    pub async fn read_from_origin(
        &self,
        open: &Arc<OpenFile>,
        piece: &Piece,
        NotHere(miss): NotHere,
    ) -> Result<(Slice, Source), Failure> {
        let fetch = miss.and_then(|miss| {
            self.fetcher
                .get_or_fetch(open, piece.page, None, || self.admit(open, &miss, piece.page))
        });
        if let Some(fetch) = fetch {
            let joined = matches!(fetch, Fetch::Joined(_));
            let is_hit = fetch.was_read() && !open.ahead.fetched(piece.page, &piece.within);
            let source = if is_hit { Source::Memory } else { Source::Origin };
            let owner = fetch.owner();
            match fetch.page_for(open).await {
                Ok(page) => {
                    return Ok(self.account(open, piece, page.slice(piece.within.clone()), source));
                }
                // It was made as another user, or by another path, and may fail for them alone.
                Err(failure) if joined && failure.code != Code::OriginUnavailable => {}
                // Only its check failed, and this handle's own read needs none.
                Err(_) if joined && owner.is_some_and(|it| !it.stream.may_keep()) => {}
                Err(failure) => return Err(failure),
            }
        }
        let (fetcher, file, Piece { page, within, .. }) =
            (self.fetcher.clone(), open.clone(), piece.clone());
        let fetch = async move { fetcher.pass_through(&file, page, within).await };
        let slice = self.fetcher.background.run(fetch).await?.slice(0..piece.within.len());
        Ok(self.account(open, piece, slice, Source::Origin))
    }

    fn fetch_ahead(&self, open: &Arc<OpenFile>, range: ByteRange) {
        let (length, page_bytes) = (open.version.length, open.page_bytes);
        let end = range.offset.saturating_add(range.length).min(length);
        let Some((mut run, window)) = open.ahead.advance(range.offset..end) else { return };
        let window = window.min(self.max_window_bytes) / page_bytes * page_bytes;
        // The next stripe is another node's.
        let stripe_bytes = self.membership.as_ref().map(|it| it.ring().view().stripe_bytes);
        let limit = stripe_bytes.map_or(length, |bytes| end.next_multiple_of(bytes).min(length));
        let first = run.next_page.max(end.div_ceil(page_bytes) as u32);
        for page in first..(end + window).min(limit).div_ceil(page_bytes) as u32 {
            // It takes only slots that nobody is waiting for, and leaves some.
            let slots = &open.upstream.slots;
            let spare = (slots.available_permits() > 1).then(|| slots.clone().try_acquire_owned());
            let Some(Ok(slot)) = spare else { return };
            run.next_page = page + 1;
            let Some(miss) = self.fetcher.store.predict_miss(open.file.key(page)) else { continue };
            let admit = || self.admit(open, &miss, page);
            if let Some(Fetch::Begun(_)) = self.fetcher.get_or_fetch(open, page, Some(slot), admit)
            {
                run.add_fetched(page);
            }
        }
    }

    /// What a missed page has earned, within the rules.
    fn admit(&self, open: &OpenFile, miss: &Miss, page: u32) -> Keep {
        if !open.stream.may_keep() {
            return Keep::Nothing;
        }
        let page_bytes = open.page_length(page);
        open.policy.keep(self.fetcher.store.admit(miss, page_bytes), page_bytes)
    }

    fn account(
        &self,
        open: &OpenFile,
        piece: &Piece,
        slice: Slice,
        source: Source,
    ) -> (Slice, Source) {
        let (source, served) = match source {
            Source::Origin if open.policy.cached => {
                (self.fetcher.l2.source_of(open, piece.page), Served::Miss)
            }
            Source::Origin => (source, Served::Passed),
            _ => (source, Served::Hit),
        };
        let bytes = slice.len() as u64;
        self.usage.record(&open.policy.usage, piece.offset..piece.offset + bytes, served);
        self.fetcher.metrics.read_bytes[source as usize - 1].fetch_add(bytes, Relaxed);
        (slice, source)
    }
}
