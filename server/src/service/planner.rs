//! Decides what to fetch for a request, and ahead of it, before any of it is awaited. That is what
//! lets neighbouring misses go as one run. It waits for nothing.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_engine::{Keep, Miss, PageRead};
use ringcache_protocol::ByteRange;

use super::fetch::{Claim, Fetch, Ticket};
use super::fetcher::{Fetcher, MAX_RUN_BYTES};
use super::open_file::{OpenFile, Piece, Pieces};
use super::stream::Stream;
use super::window::{MAX_AHEAD_BYTES, Pin, Window};
use crate::per_core_arc::CoreArc;
use crate::rules::Fate;

/// A long request is planned in batches of so much, two at a time.
const BATCH_PIECES: usize = 40;
const BATCH_BYTES: usize = 2 * MAX_RUN_BYTES;

/// A piece, and its fetch if one was begun or found for it.
pub(crate) struct Planned {
    pub piece: Piece,
    pub(super) read: PageRead,
    pub(super) pin: Option<Arc<Pin>>,
}

/// For bytes that were read once already, and let go before they were sent.
impl From<Piece> for Planned {
    fn from(piece: Piece) -> Self {
        Self { read: PageRead::from(piece.within.clone()).again(), piece, pin: None }
    }
}

/// A request's pieces, in order.
pub(crate) struct Plan {
    fetcher: CoreArc<Fetcher>,
    stream: Arc<Stream>,
    rest: Peekable<Pieces<Vec<ByteRange>>>,
    queued: VecDeque<Planned>,
    queued_bytes: usize,
}

impl Plan {
    pub(super) fn new(
        fetcher: CoreArc<Fetcher>,
        stream: Arc<Stream>,
        ranges: Vec<ByteRange>,
    ) -> Self {
        let rest = stream.pieces(ranges).peekable();
        let mut plan = Self { fetcher, stream, rest, queued: VecDeque::new(), queued_bytes: 0 };
        plan.extend();
        plan
    }

    fn extend(&mut self) {
        let Self { fetcher, stream, rest, queued, queued_bytes } = self;
        let mut planner = Planner::new(fetcher, stream);
        // Where memory is short a batch is small, so that it is not used up before the next.
        let most = (planner.window.budget.free_bytes() / 2).clamp(1, BATCH_BYTES);
        let (pieces, bytes) = (queued.len() + BATCH_PIECES, *queued_bytes + most);
        while let Some(piece) = rest.next_if(|_| queued.len() < pieces && *queued_bytes < bytes) {
            let before = queued.back().filter(|it| it.piece.page == piece.page);
            *queued_bytes += piece.within.len();
            let planned = planner.plan(piece, before.and_then(|it| it.pin.as_ref()));
            queued.push_back(planned);
        }
    }
}

impl Iterator for Plan {
    type Item = Planned;

    fn next(&mut self) -> Option<Planned> {
        if self.queued.len() <= BATCH_PIECES / 2 && self.rest.peek().is_some() {
            let free_bytes = self.stream.window.lock().budget.free_bytes();
            if self.queued_bytes <= (free_bytes / 2).min(BATCH_BYTES) {
                self.extend();
            }
        }
        let next = self.queued.pop_front()?;
        self.queued_bytes -= next.piece.within.len();
        Some(next)
    }
}

/// Starts all the fetches that it has claimed when it is dropped.
pub(super) struct Planner<'a> {
    fetcher: &'a Arc<Fetcher>,
    stream: &'a Arc<Stream>,
    pub window: parking_lot::MutexGuard<'a, Window>,
    new: Vec<Arc<Fetch>>,
    has_pinned: bool,
}

impl<'a> Planner<'a> {
    pub fn new(fetcher: &'a Arc<Fetcher>, stream: &'a Arc<Stream>) -> Self {
        Self { fetcher, stream, window: stream.window.lock(), new: Vec::new(), has_pinned: false }
    }

    /// Gives the piece its place in the reader's pass, and its page if that was fetched ahead.
    pub fn take(&mut self, piece: Piece) -> Planned {
        let page_length = self.stream.page_length(piece.page);
        let read = self.window.passes.read(piece.page, page_length, piece.within.clone());
        let pin = self.window.take(&piece, page_length);
        let mut planned = Planned { piece, read, pin: None };
        pin.into_iter().for_each(|pin| self.share(&mut planned, pin));
        planned
    }

    /// Fetches up to `bytes` from `from` on, but not past `limit`, in runs that are worth starting.
    pub fn fetch_ahead(&mut self, from: u64, bytes: u64, limit: u64) {
        let (stream, budget) = (self.stream, &self.window.budget);
        let page_bytes = stream.page_bytes;
        let bytes = bytes.min((budget.held_bytes() + budget.free_bytes()) as u64);
        let pages = (bytes.min(MAX_AHEAD_BYTES) / page_bytes) as u32;
        let next = from.div_ceil(page_bytes) as u32;
        let (first, last) = (self.window.next_page.max(next), limit.div_ceil(page_bytes) as u32);
        let run = (pages / 2).clamp(1, (MAX_RUN_BYTES as u64 / page_bytes).max(1) as u32);
        let end = match next.saturating_add(pages) {
            end if end >= last => last,
            end => first + end.saturating_sub(first) / run * run,
        };
        for page in first..end {
            if !self.window.holds(page) && !self.is_cached(page) {
                let whole = stream.page_range(page);
                let Some(pin) = self.pin(page, None, whole) else { return };
                self.window.hold(page, pin);
            }
            self.window.next_page = page + 1;
        }
    }

    /// `before` is the pin of the last piece, if that lies in the same page.
    pub fn plan(&mut self, piece: Piece, before: Option<&Arc<Pin>>) -> Planned {
        let (whole, mut planned) = (self.stream.page_range(piece.page), self.take(piece));
        let Planned { piece, read, pin: None } = &planned else { return planned };
        if let Some(pin) = before.filter(|it| it.ticket().is_some_and(|it| it.fetch.range == whole))
        {
            self.share(&mut planned, pin.clone());
        } else if !self.is_cached(piece.page)
            && let Some(pin) = self.pin(piece.page, Some(read), piece.range())
        {
            self.hold_rest(piece, &pin);
            (planned.read, planned.pin) = (read.again(), Some(pin));
        }
        planned
    }

    /// Serves the piece from a fetch that the stream has already.
    fn share(&mut self, planned: &mut Planned, pin: Arc<Pin>) {
        self.note_miss(planned.piece.page, &planned.read);
        (planned.read, planned.pin) = (planned.read.again(), Some(pin));
    }

    /// For a piece that was found missing only when its turn had come. It needs no room in the window.
    pub fn claim_now(&mut self, piece: &Piece, miss: Option<Miss>) -> (Ticket, bool) {
        let page_length = self.stream.page_length(piece.page);
        let leaves_rest = piece.within.end < page_length;
        let room = leaves_rest.then(|| self.window.budget.try_acquire(page_length)).flatten();
        // The rest of a page that no disk takes could be evicted before it is read, time and again.
        let worth_memory =
            (!leaves_rest || room.is_some()) && is_early(miss, &piece.within, page_length);
        let (ticket, is_miss) = self.claim(piece.page, miss, piece.range(), worth_memory);
        if let Some(room) = room {
            self.has_pinned = true;
            let pin = self.window.pin(ticket.clone(), room, is_miss);
            self.hold_rest(piece, &pin);
        }
        (ticket, is_miss)
    }

    fn hold_rest(&mut self, piece: &Piece, pin: &Arc<Pin>) {
        let has_more = pin.ticket().is_some_and(|it| it.fetch.range.end > piece.range().end);
        if has_more && self.window.ends_at(piece.range().end) {
            self.window.hold(piece.page, pin.clone());
        }
    }

    /// `None` if the window has no room. `read` is `None` ahead of the reader, and `wanted` is what to
    /// fetch if the page is not kept.
    fn pin(&mut self, page: u32, read: Option<&PageRead>, wanted: Range<u64>) -> Option<Arc<Pin>> {
        let page_length = self.stream.page_length(page);
        let room = self.window.budget.try_acquire(page_length)?;
        let read =
            read.cloned().unwrap_or_else(|| self.window.passes.read(page, page_length, 0..0));
        let (miss, within) = (self.note_miss(page, &read), &read.range);
        let (ticket, is_miss) = self.claim(page, miss, wanted, is_early(miss, within, page_length));
        self.has_pinned = true;
        Some(self.window.pin(ticket, room, is_miss))
    }

    /// Also says whether the reader causes or waits for a fetch.
    fn claim(
        &mut self,
        page: u32,
        miss: Option<Miss>,
        wanted: Range<u64>,
        worth_memory: bool,
    ) -> (Ticket, bool) {
        let (Fetcher { table, keeper, .. }, open) = (&**self.fetcher, &**self.stream);
        let key = open.file.key(page);
        let mut kept = None;
        let claim = miss.map(|miss| {
            table.claim(key, open.page_range(page), || {
                // It may have been kept since the caller looked.
                kept = keeper.store.in_memory(key);
                kept.is_none()
                    .then(|| admit(self.fetcher, open, &miss, page, worth_memory))
                    .flatten()
            })
        });
        let ticket = match (claim, miss, kept) {
            (Some(Claim::Joined(ticket)), Some(miss), _) => {
                let has_arrived = ticket.has_arrived();
                ticket.fetch.must_persist.fetch_or(open.keeps_all, Relaxed);
                if has_arrived {
                    keeper.note_reuse(&ticket.fetch, &miss);
                } else {
                    self.window.passes.note_miss(page);
                }
                return (ticket, !has_arrived);
            }
            (.., Some(kept)) => return (Ticket::ready(key, open.page_range(page), kept), false),
            (Some(Claim::New(ticket)), ..) => ticket,
            _ => Ticket::private(key, wanted),
        };
        ticket.fetch.must_persist.fetch_or(open.keeps_all, Relaxed);
        self.new.push(ticket.fetch.clone());
        self.window.passes.note_miss(page);
        (ticket, true)
    }

    fn is_cached(&self, page: u32) -> bool {
        self.stream.cached && self.fetcher.keeper.store.holds(self.stream.file.key(page))
    }

    pub fn note_miss(&self, page: u32, read: &PageRead) -> Option<Miss> {
        let (store, stream) = (&self.fetcher.keeper.store, self.stream);
        stream.cached.then(|| store.note_miss(&stream.file, page, read))
    }
}

impl Drop for Planner<'_> {
    fn drop(&mut self) {
        if self.has_pinned {
            self.stream.watch_idleness(&self.fetcher.keeper.background);
        }
        self.fetcher.start(&self.stream.open, &self.new);
    }
}

/// False if much of the page has passed through already, and would be fetched again with the rest.
fn is_early(miss: Option<Miss>, within: &Range<usize>, page_length: usize) -> bool {
    within.start <= page_length / 4 || miss.is_some_and(|it| it.is_new_use())
}

/// What a missed page has earned within the rules, if anything.
fn admit(
    Fetcher { keeper, usage, .. }: &Fetcher,
    open: &OpenFile,
    miss: &Miss,
    page: u32,
    worth_memory: bool,
) -> Option<Keep> {
    let note = |fate| open.policy.note_fetch(&usage.misses, page, miss.is_new_use(), fate);
    if !open.fetching().unconfirmed.lock().may_keep() {
        note(Fate::Undecided);
        return None;
    }
    let earned = match if open.keeps_all { Keep::Disk } else { keeper.store.admit(miss) } {
        Keep::Memory if !worth_memory => Keep::Nothing,
        earned => earned,
    };
    let keep = open.policy.keep(earned, open.page_length(page));
    note(match keep {
        Keep::Disk => Fate::Kept,
        _ if keep == earned => Fate::NotAdmitted,
        _ if open.policy.may_keep() => Fate::OverQuota,
        _ => Fate::Undecided,
    });
    Some(keep).filter(|&keep| keep != Keep::Nothing)
}
