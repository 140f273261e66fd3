//! Fetching ahead of a sequential reader. The window grows with the run, so what is fetched in
//! vain is never more than what was read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use ringcache_protocol::ByteRange;

use super::fetch::Fetch;
use super::{OpenFile, Piece, Service};

const MAX_WINDOW_BYTES: u64 = 8 << 20;
const REMEMBERED_PAGES: usize = 128;

#[derive(Default)]
pub(super) struct ReadAhead(Mutex<Run>);

#[derive(Default)]
struct Run {
    /// What the reader has asked for without a jump.
    read: Range<u64>,
    /// Pages before this one need no further look.
    next_page: u32,
    /// Pages fetched for this reader, with how far it has read each.
    fetched: VecDeque<(u32, usize)>,
}

impl ReadAhead {
    /// Whether these bytes were fetched ahead for this reader, and it has not had them yet.
    pub fn fetched(&self, piece: &Piece) -> bool {
        let mut run = self.0.lock();
        let Some((_, read_to)) = run.fetched.iter_mut().find(|(page, _)| *page == piece.page)
        else {
            return false;
        };
        let first_time = piece.within.start >= *read_to;
        *read_to = piece.within.end.max(*read_to);
        first_time
    }
}

impl Service {
    /// Call it for each request, in order, before serving it.
    pub fn fetch_ahead(self: &Arc<Self>, open: &Arc<OpenFile>, ranges: &[ByteRange]) {
        self.cluster.iter().for_each(|cluster| cluster.note_read(open, ranges));
        let (&[range], true) = (ranges, open.cached) else { return };
        self.policy.expire(&open.terms, &open.file);
        let (length, page_bytes) = (open.version.length, open.page_bytes);
        let end = range.offset.saturating_add(range.length).min(length);
        let mut run = open.ahead.0.lock();
        if range.offset != run.read.end {
            (run.read, run.next_page) = (range.offset.min(end)..end, 0);
            return;
        }
        // A read may also have to wait for the pages behind it to leave a small arena.
        let window =
            (run.read.end - run.read.start).min(MAX_WINDOW_BYTES).min(self.arena_bytes as u64 / 8);
        run.read.end = end;
        let first = run.next_page.max(end.div_ceil(page_bytes) as u32);
        // The next stripe is another node's.
        let stripe_bytes = self.cluster.as_ref().map(|it| it.ring().view().stripe_bytes);
        let limit = stripe_bytes.map_or(length, |bytes| end.next_multiple_of(bytes).min(length));
        let horizon =
            (end + window / page_bytes * page_bytes).min(limit).div_ceil(page_bytes) as u32;
        for page in first..horizon {
            // It takes only slots that nobody is waiting for, and leaves some.
            let slots = &open.upstream.slots;
            let spare = (slots.available_permits() > 1).then(|| slots.clone().try_acquire_owned());
            let Some(Ok(slot)) = spare else { return };
            run.next_page = page + 1;
            let Some(miss) = self.store.foresee(open.file.key(page)) else { continue };
            let judge = || self.judge(open, &miss, page);
            if let Some(Fetch::Begun(_)) = self.get_or_fetch(open, page, Some(slot), judge) {
                if run.fetched.len() == REMEMBERED_PAGES {
                    run.fetched.pop_front();
                }
                run.fetched.push_back((page, 0));
            }
        }
    }
}
