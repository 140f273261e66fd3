//! Freed segments are quarantined before reuse. A device that writes to memory which is still in
//! a processor's cache must first have it evicted there, and that can halve its rate.

use std::collections::VecDeque;

use super::{Segment, SegmentAllocator};

/// More than the last-level cache that a core usually has.
const QUARANTINE_BYTES: usize = 48 << 20;
/// Small reads lose more by cold memory than the device gains.
const MIN_QUARANTINED_BYTES: usize = 64 << 10;

pub(super) struct QuarantineAllocator {
    allocator: SegmentAllocator,
    /// Oldest first.
    quarantined: VecDeque<Segment>,
    quarantined_bytes: usize,
}

impl QuarantineAllocator {
    pub fn new(bytes: usize) -> Self {
        Self {
            allocator: SegmentAllocator::new(bytes),
            quarantined: VecDeque::new(),
            quarantined_bytes: 0,
        }
    }

    /// The quarantine costs no room: this fails only if it would have with an empty one.
    pub fn allocate_run(&mut self, bytes: usize) -> Option<Segment> {
        loop {
            let segment = self.allocator.allocate_run(bytes);
            if segment.is_some() || !self.release_oldest() {
                return segment;
            }
        }
    }

    pub fn free(&mut self, segment: Segment) {
        if segment.bytes() < MIN_QUARANTINED_BYTES {
            return self.allocator.free(segment);
        }
        self.quarantined_bytes += segment.bytes();
        self.quarantined.push_back(segment);
        while self.quarantined_bytes > QUARANTINE_BYTES {
            self.release_oldest();
        }
    }

    /// For counting, with everything that was freed shown as free.
    pub fn settled(&mut self) -> &SegmentAllocator {
        while self.release_oldest() {}
        &self.allocator
    }

    fn release_oldest(&mut self) -> bool {
        let Some(oldest) = self.quarantined.pop_front() else { return false };
        self.quarantined_bytes -= oldest.bytes();
        self.allocator.free(oldest);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn offsets(arena_bytes: usize, bytes: usize, count: usize) -> Vec<usize> {
        let mut allocator = QuarantineAllocator::new(arena_bytes);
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
    fn quarantined_segments_merge_for_a_larger_request() {
        let mut allocator = QuarantineAllocator::new(2 * MIB);
        let halves = [MIB, MIB].map(|bytes| allocator.allocate_run(bytes).unwrap());
        assert_eq!(allocator.allocate_run(1), None);
        halves.into_iter().for_each(|half| allocator.free(half));
        assert!(allocator.allocate_run(2 * MIB).is_some());
    }
}
