//! Memory that a socket refers to instead of holding a copy. It must not change until the client
//! has read it, and only the client's acknowledgement says when that is.
//!
//! - Nothing waits for a lease or an acknowledgement: without room, a frame is copied.
//! - A lease that is not acknowledged is revoked, so a late reader still finds the right bytes.
//! - A false acknowledgement would show its sender whatever the memory holds next. So only a caller who
//!   may read as anyone gets leases.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ringcache_engine::Slice;
use ringcache_protocol::MIN_LEASE_BYTES;

use crate::credits::{Credit, Credits};

struct Lease {
    data: Slice,
    /// The count of bytes whose acknowledgement ends it.
    ends_at: u64,
    made: Instant,
    _room: Credit,
}

/// One connection's, oldest first.
#[derive(Default)]
pub(super) struct Leases {
    /// In bytes, for the whole server. `None` for a client that gets no leases.
    room: Option<Arc<Credits>>,
    open: VecDeque<Lease>,
    sent_bytes: u64,
}

impl Leases {
    pub fn allow(&mut self, room: Arc<Credits>) {
        self.room = Some(room);
    }

    /// Call it for every Data frame, in the order of sending. False means copy this one.
    pub fn grant(&mut self, bytes: usize, data: &Slice) -> bool {
        self.sent_bytes += bytes as u64;
        let (Some(room), MIN_LEASE_BYTES..) = (&self.room, bytes) else {
            return false;
        };
        // Memory that lies in a file cannot be revoked.
        if data.position_in_file().is_some() {
            return false;
        }
        let Some(_room) = room.try_take(data.pinned_bytes()) else {
            return false;
        };
        let (ends_at, made) = (self.sent_bytes, Instant::now());
        self.open.push_back(Lease { data: data.clone(), ends_at, made, _room });
        true
    }

    pub fn acknowledge(&mut self, received_bytes: u64) {
        while self.open.pop_front_if(|lease| lease.ends_at <= received_bytes).is_some() {}
    }

    /// Revokes the leases whose age is `overdue`.
    pub fn revoke(&mut self, overdue: impl Fn(Duration) -> bool) {
        while let Some(lease) = self.open.pop_front_if(|lease| overdue(lease.made.elapsed())) {
            lease.data.revoke();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        self.revoke(|_| true);
    }
}
