//! The textbook allocator: the smallest hole that fits, with neighbours merged on free.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ringcache_engine::BLOCK_BYTES;

use crate::Allocator;

#[derive(Default)]
pub struct BestFit {
    /// Length and start.
    by_length: BTreeSet<(usize, usize)>,
    ends_by_start: BTreeMap<usize, usize>,
}

impl BestFit {
    pub fn new(bytes: usize) -> Self {
        let mut allocator = Self::default();
        allocator.add_hole(0..bytes);
        allocator
    }

    fn add_hole(&mut self, hole: Range<usize>) {
        if !hole.is_empty() {
            self.by_length.insert((hole.len(), hole.start));
            self.ends_by_start.insert(hole.start, hole.end);
        }
    }

    /// Returns the end of the hole that began at `start`.
    fn take_hole(&mut self, start: usize) -> Option<usize> {
        let end = self.ends_by_start.remove(&start)?;
        self.by_length.remove(&(end - start, start));
        Some(end)
    }
}

impl Allocator for BestFit {
    type Block = Range<usize>;

    fn take(&mut self, bytes: usize) -> Option<(Range<usize>, usize)> {
        // Direct I/O needs this alignment of any allocator.
        let bytes = bytes.next_multiple_of(BLOCK_BYTES);
        let &(_, start) = self.by_length.range((bytes, 0)..).next()?;
        let end = self.take_hole(start)?;
        self.add_hole(start + bytes..end);
        Some((start..start + bytes, bytes))
    }

    fn give_back(&mut self, mut block: Range<usize>) {
        block.end = self.take_hole(block.end).unwrap_or(block.end);
        if let Some((&start, &end)) = self.ends_by_start.range(..block.start).next_back()
            && end == block.start
        {
            self.take_hole(start);
            block.start = start;
        }
        self.add_hole(block);
    }
}
