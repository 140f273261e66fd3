//! Allocates and frees in any order, against a map of who owns each block.
#![no_main]

use ringcache_engine::BLOCK_BYTES;
use ringcache_engine::memory::{MAX_SEGMENT_BYTES, MIN_SEGMENT_BYTES, Segment, SegmentAllocator};

struct Checked {
    allocator: SegmentAllocator,
    /// One byte a block.
    taken: Vec<u8>,
    held: Vec<Segment>,
}

impl Checked {
    fn allocate(&mut self, bytes: usize, as_run: bool) {
        let (segment, smallest) = match as_run {
            true => (self.allocator.allocate_run(bytes), BLOCK_BYTES),
            false => (self.allocator.allocate(bytes), MIN_SEGMENT_BYTES),
        };
        let size = bytes.max(smallest).next_power_of_two();
        let Some(segment) = segment else {
            let has_room = self.taken.chunks(size / BLOCK_BYTES).any(|run| !run.contains(&1));
            return assert!(size > MAX_SEGMENT_BYTES || !has_room, "refused {bytes} bytes");
        };
        assert_eq!((segment.bytes(), segment.offset() % size), (size, 0));
        assert!(!self.blocks(&segment).contains(&1), "{segment:?} overlaps another");
        self.blocks(&segment).fill(1);
        self.held.push(segment);
    }

    fn free(&mut self, position: usize) {
        let segment = self.held.swap_remove(position);
        self.blocks(&segment).fill(0);
        self.allocator.free(segment);
    }

    fn blocks(&mut self, segment: &Segment) -> &mut [u8] {
        &mut self.taken[segment.offset() / BLOCK_BYTES..][..segment.bytes() / BLOCK_BYTES]
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&size, steps)) = input.split_first() else { return };
    let largest = usize::from(size % 4);
    let mut checked = Checked {
        allocator: SegmentAllocator::new(largest * MAX_SEGMENT_BYTES + usize::from(size)),
        taken: vec![0; largest * MAX_SEGMENT_BYTES / BLOCK_BYTES],
        held: Vec::new(),
    };
    for &[action, shift, amount] in steps.as_chunks().0 {
        let bytes = (usize::from(amount) << (shift % 16)) + usize::from(shift / 128);
        match action % 4 {
            0 | 1 => checked.allocate(bytes, action % 4 == 0),
            _ if checked.held.is_empty() => {}
            _ => checked.free(usize::from(amount) % checked.held.len()),
        }
    }
    assert_eq!(checked.allocator.used_bytes(), checked.held.iter().map(Segment::bytes).sum());
    while !checked.held.is_empty() {
        checked.free(0);
    }
    (0..=largest).for_each(|_| checked.allocate(MAX_SEGMENT_BYTES, false));
    assert_eq!(checked.held.len(), largest, "freed memory did not merge");
});
