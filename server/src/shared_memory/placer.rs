//! Puts one connection's bytes where its client can copy them, and keeps them until it has.

use std::collections::VecDeque;
use std::sync::Arc;

use ringcache_engine::Slice;
use tokio::sync::OwnedSemaphorePermit;

use super::window::Window;
use crate::budget::{Budget, Permit};
use crate::metrics::Counter;

/// Small enough that the client copies one part while the server copies the next.
const PART_BYTES: usize = 256 << 10;
/// A short rest is not worth a frame of its own.
const MAX_PART_BYTES: usize = PART_BYTES / 2 * 3;

pub(crate) struct Place {
    pub in_arena: bool,
    pub position: u64,
    pub bytes: usize,
}

pub(crate) struct Placer {
    /// First, so that the client can see that it is closed before the pins go.
    pub(super) window: Window,
    /// `None` for a client that has not mapped the arena.
    pub(super) pin_room: Option<Budget>,
    /// Each with the count of placed bytes whose acknowledgement frees it, oldest first.
    pub(super) parts: VecDeque<(u64, usize)>,
    pub(super) pins: VecDeque<(u64, Slice, Permit)>,
    pub(super) placed_bytes: u64,
    pub(super) all_placed_bytes: Arc<Counter>,
    pub(super) _room: OwnedSemaphorePermit,
}

impl Placer {
    pub fn has_room(&self) -> bool {
        self.room(MAX_PART_BYTES).is_some()
    }

    /// Places the first of the slice's last `bytes`, or all. `None` while the window is full.
    pub fn place(&mut self, slice: &Slice, bytes: usize) -> Option<Place> {
        let skipped = slice.len() - bytes;
        let pinned = self.pin_room.as_ref().zip(slice.position_in_file());
        let pinned =
            pinned.and_then(|(room, at)| Some((room.try_acquire(slice.pinned_bytes())?, at)));
        let place = if let Some((room, start)) = pinned {
            self.pins.push_back((self.placed_bytes + bytes as u64, slice.clone(), room));
            Place { in_arena: true, position: start + skipped as u64, bytes }
        } else {
            let bytes = if bytes < MAX_PART_BYTES { bytes } else { PART_BYTES };
            let at = self.room(bytes)?;
            self.window.put(at, &slice[skipped..][..bytes]);
            self.parts.push_back((self.placed_bytes + bytes as u64, at));
            Place { in_arena: false, position: at as u64, bytes }
        };
        self.placed_bytes += place.bytes as u64;
        self.all_placed_bytes.add(place.bytes as u64);
        Some(place)
    }

    /// A false count shows its sender only other bytes that it may read.
    pub fn acknowledge(&mut self, bytes: u64) {
        while self.parts.pop_front_if(|part| part.0 <= bytes).is_some() {}
        while self.pins.pop_front_if(|pin| pin.0 <= bytes).is_some() {}
    }

    fn room(&self, bytes: usize) -> Option<usize> {
        self.window.room(self.parts.front().map(|part| part.1), bytes)
    }
}
