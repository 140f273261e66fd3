//! The pages that a stream has fetched before it needs them. Each is pinned until it is read, so none
//! is fetched twice. All of an origin's windows share one budget, and shrink as it fills.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ringcache_engine::Passes;

use super::fetch::Ticket;
use super::open_file::Piece;
use crate::budget::{Budget, Permit};

/// A stream is fetched ahead of by as much as it has read in order, up to this. So what is fetched in
/// vain is never more than what was read.
pub(super) const MAX_AHEAD_BYTES: u64 = 32 << 20;
/// That, and the pages under its requests.
pub(super) const MAX_WINDOW_BYTES: usize = 64 << 20;

/// A fetch, held for pieces that have yet to be read.
pub(super) struct Pin {
    /// Gone once the stream has stopped.
    held: Mutex<Option<(Ticket, Permit)>>,
    /// False if it was another reader's, and had arrived.
    pub is_miss: bool,
}

impl Pin {
    pub fn ticket(&self) -> Option<Ticket> {
        self.held.lock().as_ref().map(|(ticket, _)| ticket.clone())
    }
}

pub(super) struct Window {
    pub budget: Budget,
    /// Kept here, as they too follow the reads in order.
    pub passes: Passes,
    /// What the reader has asked for without a jump.
    read: Range<u64>,
    /// Pages before this one need no further look.
    pub next_page: u32,
    /// What no request has asked for yet, in order.
    ahead: VecDeque<(u32, Arc<Pin>)>,
    /// With those that requests have taken.
    pins: Vec<Weak<Pin>>,
}

impl Window {
    pub fn new(budget: Budget, passes: Passes) -> Self {
        Self { budget, passes, read: 0..0, next_page: 0, ahead: VecDeque::new(), pins: Vec::new() }
    }

    /// Takes the next read, and says how far to fetch ahead of it.
    pub fn advance(&mut self, read: Range<u64>, page_bytes: u64) -> u64 {
        if read.start == self.read.end {
            let so_far = self.read.end - self.read.start;
            self.read.end = read.end.max(read.start);
            return so_far.min(MAX_AHEAD_BYTES);
        }
        let page = (read.start / page_bytes) as u32;
        // A short skip forward, as over a column, stays in what was fetched.
        let is_inside = read.start > self.read.end && self.holds(page);
        self.ahead.retain(|it| is_inside && it.0 >= page);
        (self.read, self.next_page) = (read.start.min(read.end)..read.end, 0);
        0
    }

    /// Whether a sequential reader would go on from `offset`.
    pub fn ends_at(&self, offset: u64) -> bool {
        self.read.end == offset
    }

    pub fn pin(&mut self, ticket: Ticket, room: Permit, is_miss: bool) -> Arc<Pin> {
        let pin = Arc::new(Pin { held: Mutex::new(Some((ticket, room))), is_miss });
        if self.pins.len() == self.pins.capacity() {
            self.pins.retain(|it| it.strong_count() > 0);
        }
        self.pins.push(Arc::downgrade(&pin));
        pin
    }

    /// Keeps a page for the reads to come.
    pub fn hold(&mut self, page: u32, pin: Arc<Pin>) {
        if let Err(at) = self.position_of(page) {
            self.ahead.insert(at, (page, pin));
        }
    }

    pub fn holds(&self, page: u32) -> bool {
        self.position_of(page).is_ok()
    }

    /// The piece's page, if it is held. The window lets go of it with its last byte.
    pub fn take(&mut self, piece: &Piece, page_length: usize) -> Option<Arc<Pin>> {
        let at = self.position_of(piece.page).ok()?;
        let pin = self.ahead[at].1.clone();
        // What failed before it was asked for may well work now.
        let is_good = pin.ticket().is_some_and(|it| !it.has_failed());
        if piece.within.end == page_length || !is_good {
            self.ahead.remove(at);
        }
        is_good.then_some(pin)
    }

    /// Drops what no request has asked for.
    pub fn reset(&mut self) {
        (self.read.start, self.next_page) = (self.read.end, 0);
        self.ahead.clear();
    }

    /// Gives back all of its memory. Pieces that had a pin are read like any other.
    pub fn release(&mut self) {
        self.reset();
        self.pins.drain(..).filter_map(|it| it.upgrade()).for_each(|it| *it.held.lock() = None);
    }

    fn position_of(&self, page: u32) -> Result<usize, usize> {
        self.ahead.binary_search_by_key(&page, |it| it.0)
    }
}
