//! Reading is two steps, so that a front end can bound hits and misses apart: a stalled origin
//! must not hold up pages that are cached.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_engine::{Core, Keep, Lookup, Miss, Slice, Tier};
use ringcache_protocol::{ByteRange, Code, Failure, Source};

use super::fetch::Fetch;
use super::{OpenFile, Service};

/// The part of one range that lies in one page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub range_number: u32,
    /// In the file.
    pub offset: u64,
    pub page: u32,
    /// Within the page.
    pub within: Range<usize>,
}

/// Each range is cut at the end of the file.
pub(crate) fn pieces(open: &OpenFile, ranges: &[ByteRange]) -> impl Iterator<Item = Piece> + Clone {
    let (length, page_bytes) = (open.version.length, open.page_bytes);
    ranges.iter().zip(0..).flat_map(move |(range, range_number)| {
        let (start, end) = (range.offset, range.offset.saturating_add(range.length).min(length));
        let pages = if start < end { start / page_bytes..end.div_ceil(page_bytes) } else { 0..0 };
        pages.map(move |page| {
            let page_start = page * page_bytes;
            let offset = start.max(page_start);
            let within =
                (offset - page_start) as usize..(end - page_start).min(page_bytes) as usize;
            Piece { range_number, offset, page: page as u32, within }
        })
    })
}

/// What [`Service::read_from_origin`] needs to know of the first step.
pub(crate) struct NotHere(Option<Miss>);

impl Service {
    pub async fn read_from_cache(
        &self,
        core: &Core,
        open: &OpenFile,
        piece: &Piece,
    ) -> Result<(Slice, Source), NotHere> {
        if !open.cached {
            return Err(NotHere(None));
        }
        self.policy.expire(&open.terms, &open.file);
        match core.read(&open.user.lane, &open.file, piece.page, piece.within.clone()).await {
            Lookup::Miss(miss) => Err(NotHere(Some(miss))),
            Lookup::Hit(slice, tier) => Ok(self.account(
                open,
                piece,
                slice,
                match tier {
                    // Calling these hits would make a cold scan look warm.
                    _ if open.ahead.fetched(piece) => Source::Origin,
                    Tier::Memory => Source::Memory,
                    Tier::Disk => Source::Disk,
                },
            )),
        }
    }

    pub async fn read_from_origin(
        self: &Arc<Self>,
        open: &Arc<OpenFile>,
        piece: &Piece,
        NotHere(miss): NotHere,
    ) -> Result<(Slice, Source), Failure> {
        let judge = |miss| move || self.judge(open, &miss, piece.page);
        if let Some(fetch) =
            miss.and_then(|miss| self.get_or_fetch(open, piece.page, None, judge(miss)))
        {
            let joined = matches!(fetch, Fetch::Joined(_));
            let is_hit = fetch.was_read() && !open.ahead.fetched(piece);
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
        let (service, file, Piece { page, within, .. }) =
            (self.clone(), open.clone(), piece.clone());
        let fetch = async move { service.pass_through(&file, page, within).await };
        let slice = self.ask(fetch).await?.slice(0..piece.within.len());
        Ok(self.account(open, piece, slice, Source::Origin))
    }

    /// What a missed page has earned, within the rules.
    pub(super) fn judge(&self, open: &OpenFile, miss: &Miss, page: u32) -> Keep {
        if !open.stream.may_keep() {
            return Keep::Nothing;
        }
        let page_bytes = open.page_length(page);
        open.terms.keep(self.store.judge(miss, page_bytes), page_bytes)
    }

    fn account(
        &self,
        open: &OpenFile,
        piece: &Piece,
        slice: Slice,
        source: Source,
    ) -> (Slice, Source) {
        let fetched = source == Source::Origin;
        let source = if fetched { self.fetched_from(open, piece.page) } else { source };
        let range = piece.offset..piece.offset + slice.len() as u64;
        self.policy.count_read(&open.terms, range, !fetched);
        self.telemetry.read_bytes[source as usize - 1].fetch_add(slice.len() as u64, Relaxed);
        (slice, source)
    }
}
