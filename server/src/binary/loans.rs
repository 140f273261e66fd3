//! Memory that a socket refers to instead of holding a copy. It must not change until the client
//! has read it, and only the client's receipt says when that is.
//!
//! - Nothing waits for a loan or a receipt: without room, a frame is copied.
//! - A loan that is not repaid is forfeited, so a late reader still finds the right bytes.
//! - A false receipt would show its sender whatever the memory holds next. So only a caller who
//!   may read as anyone is lent anything.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ringcache_engine::Slice;
use ringcache_protocol::MIN_LOAN_BYTES;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

struct Loan {
    data: Slice,
    /// The count of bytes whose receipt repays it.
    ends_at: u64,
    made: Instant,
    _room: OwnedSemaphorePermit,
}

/// One connection's, oldest first.
#[derive(Default)]
pub(super) struct Loans {
    /// In bytes, for the whole server. `None` for a client that is not lent to.
    room: Option<Arc<Semaphore>>,
    open: VecDeque<Loan>,
    sent_bytes: u64,
}

impl Loans {
    pub fn allow(&mut self, room: Arc<Semaphore>) {
        self.room = Some(room);
    }

    /// Call it for every Data frame, in the order of sending. False means copy this one.
    pub fn lend(&mut self, data: &Slice) -> bool {
        self.sent_bytes += data.len() as u64;
        let Some(room) = self.room.as_ref().filter(|_| data.len() >= MIN_LOAN_BYTES) else {
            return false;
        };
        let Ok(_room) = room.clone().try_acquire_many_owned(data.pinned_bytes() as u32) else {
            return false;
        };
        let (ends_at, made) = (self.sent_bytes, Instant::now());
        self.open.push_back(Loan { data: data.clone(), ends_at, made, _room });
        true
    }

    pub fn repay(&mut self, received_bytes: u64) {
        while self.open.pop_front_if(|loan| loan.ends_at <= received_bytes).is_some() {}
    }

    /// Forfeits the loans whose age is `overdue`.
    pub fn write_off(&mut self, overdue: impl Fn(Duration) -> bool) {
        while let Some(loan) = self.open.pop_front_if(|loan| overdue(loan.made.elapsed())) {
            loan.data.forfeit();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }
}

impl Drop for Loans {
    fn drop(&mut self) {
        self.write_off(|_| true);
    }
}
