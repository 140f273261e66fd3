//! The segment allocator: a buddy allocator over offsets, which never touches the memory itself.
//!
//! Segments come in five tiers, 128 KiB to 2 MiB. Runs of 4 to 64 KiB are cut from the smallest.
//! A block is free in at most one map, and never while its buddy is: they merge at once, so no
//! tier strands memory.

use bitvec::prelude::*;

use crate::{BLOCK_BYTES, MAX_PAGE_BYTES, MIN_PAGE_BYTES};

pub const MIN_SEGMENT_BYTES: usize = MIN_PAGE_BYTES;
pub const MAX_SEGMENT_BYTES: usize = MAX_PAGE_BYTES;

const ORDERS: usize = order_of(MAX_SEGMENT_BYTES) + 1;

const fn order_of(bytes: usize) -> usize {
    bytes.div_ceil(BLOCK_BYTES).next_power_of_two().ilog2() as usize
}

/// Not `Clone`, so it cannot be freed twice.
#[derive(Debug, PartialEq, Eq)]
pub struct Segment {
    offset: usize,
    order: usize,
}

impl Segment {
    /// A multiple of [`bytes`](Self::bytes).
    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn bytes(&self) -> usize {
        BLOCK_BYTES << self.order
    }
}

struct FreeMap {
    free: BitVec,
    free_count: usize,
    /// No bit before this one is set.
    search_from: usize,
    in_use: usize,
}

impl FreeMap {
    fn put(&mut self, index: usize) {
        self.free.set(index, true);
        self.search_from = if self.free_count == 0 { index } else { self.search_from.min(index) };
        self.free_count += 1;
    }

    fn take(&mut self, index: usize) -> bool {
        let was_free = self.free.replace(index, false);
        self.free_count -= usize::from(was_free);
        was_free
    }

    /// Lowest first keeps the busy part of the arena compact, and the rest whole.
    fn take_lowest(&mut self) -> usize {
        self.search_from +=
            self.free[self.search_from..].first_one().expect("a counted free block");
        self.take(self.search_from);
        self.search_from
    }
}

pub struct SegmentAllocator {
    maps: [FreeMap; ORDERS],
}

impl SegmentAllocator {
    /// Manages the whole 2 MiB blocks in `bytes`.
    pub fn new(bytes: usize) -> Self {
        let largest = bytes / MAX_SEGMENT_BYTES;
        let maps = std::array::from_fn(|order| {
            let top = order == ORDERS - 1;
            FreeMap {
                free: BitVec::repeat(top, largest << (ORDERS - 1 - order)),
                free_count: if top { largest } else { 0 },
                search_from: 0,
                in_use: 0,
            }
        });
        Self { maps }
    }

    /// A segment of the smallest tier that fits. `None` when full, or past the largest tier.
    pub fn allocate(&mut self, bytes: usize) -> Option<Segment> {
        self.allocate_run(bytes.max(MIN_SEGMENT_BYTES))
    }

    /// As [`allocate`](Self::allocate), but 64 KiB or less takes only a run of a segment.
    pub fn allocate_run(&mut self, bytes: usize) -> Option<Segment> {
        let order = order_of(bytes);
        let found = (order..ORDERS).find(|&larger| self.maps[larger].free_count > 0)?;
        let mut index = self.maps[found].take_lowest();
        for smaller in (order..found).rev() {
            index *= 2;
            self.maps[smaller].put(index + 1);
        }
        self.maps[order].in_use += 1;
        Some(Segment { offset: index * (BLOCK_BYTES << order), order })
    }

    /// `segment` must come from this allocator.
    pub fn free(&mut self, segment: Segment) {
        let (mut index, mut order) = (segment.offset / segment.bytes(), segment.order);
        self.maps[order].in_use -= 1;
        while order < ORDERS - 1 && self.maps[order].take(index ^ 1) {
            (index, order) = (index / 2, order + 1);
        }
        self.maps[order].put(index);
    }

    /// Every size of run and segment, smallest first.
    pub fn sizes(&self) -> impl Iterator<Item = SizeUsage> {
        self.maps.iter().enumerate().map(|(order, map)| SizeUsage {
            bytes: BLOCK_BYTES << order,
            in_use: map.in_use,
            free: map.free_count,
        })
    }

    pub fn used_bytes(&self) -> usize {
        self.sizes().map(|size| size.bytes * size.in_use).sum()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeUsage {
    pub bytes: usize,
    pub in_use: usize,
    pub free: usize,
}
