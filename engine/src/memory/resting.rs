//! Freed segments rest before they are used again. A device that writes to memory which is still in
//! a processor's cache must first have it evicted there, and that can halve its rate.

use std::collections::VecDeque;

use super::{Segment, SegmentAllocator};

/// More than the last-level cache that a core usually has.
const REST_BYTES: usize = 48 << 20;
/// Small reads lose more by cold memory than the device gains.
const MIN_RESTING_BYTES: usize = 64 << 10;

pub(super) struct RestingAllocator {
    allocator: SegmentAllocator,
    /// Oldest first.
    resting: VecDeque<Segment>,
    resting_bytes: usize,
}

impl RestingAllocator {
    pub fn new(bytes: usize) -> Self {
        Self { allocator: SegmentAllocator::new(bytes), resting: VecDeque::new(), resting_bytes: 0 }
    }

    /// Resting costs no room: this fails only if it would have with nothing at rest.
    pub fn allocate_run(&mut self, bytes: usize) -> Option<Segment> {
        loop {
            let segment = self.allocator.allocate_run(bytes);
            if segment.is_some() || !self.wake_oldest() {
                return segment;
            }
        }
    }

    pub fn free(&mut self, segment: Segment) {
        if segment.bytes() < MIN_RESTING_BYTES {
            return self.allocator.free(segment);
        }
        self.resting_bytes += segment.bytes();
        self.resting.push_back(segment);
        while self.resting_bytes > REST_BYTES {
            self.wake_oldest();
        }
    }

    /// For counting, with everything that was freed shown as free.
    pub fn settled(&mut self) -> &SegmentAllocator {
        while self.wake_oldest() {}
        &self.allocator
    }

    fn wake_oldest(&mut self) -> bool {
        let Some(oldest) = self.resting.pop_front() else { return false };
        self.resting_bytes -= oldest.bytes();
        self.allocator.free(oldest);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn offsets(arena_bytes: usize, bytes: usize, count: usize) -> Vec<usize> {
        let mut allocator = RestingAllocator::new(arena_bytes);
        let mut use_one = || {
            let segment = allocator.allocate_run(bytes).unwrap();
            let offset = segment.offset();
            allocator.free(segment);
            offset / bytes
        };
        let offsets = (0..count).map(|_| use_one()).collect();
        assert_eq!(allocator.settled().used_bytes(), 0);
        offsets
    }

    #[test]
    fn a_large_segment_comes_round_again_as_late_as_room_allows() {
        assert_eq!(offsets(4 * MIB, MIB, 6), [0, 1, 2, 3, 0, 1]);
        assert_eq!(offsets(64 * MIB, 2 * MIB, 27)[23..], [23, 24, 0, 1]);
        assert_eq!(offsets(4 * MIB, 4096, 3), [0, 0, 0]);
    }

    #[test]
    fn resting_segments_merge_for_a_larger_request() {
        let mut allocator = RestingAllocator::new(2 * MIB);
        let halves = [MIB, MIB].map(|bytes| allocator.allocate_run(bytes).unwrap());
        assert_eq!(allocator.allocate_run(1), None);
        halves.into_iter().for_each(|half| allocator.free(half));
        assert!(allocator.allocate_run(2 * MIB).is_some());
    }
}
