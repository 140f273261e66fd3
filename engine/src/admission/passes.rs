//! Tells a new use of a page from one more small read of the same pass over it.
//! Otherwise a scan in small reads would make every page look hot.

use std::ops::Range;

use parking_lot::Mutex;

const SLOTS: usize = 16 << 10;
const PARTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    NewUse,
    /// Starts where the last read of this pass ended.
    Sequential,
    Scattered,
}

#[derive(Default)]
struct Pass {
    key_digest: u64,
    last: Range<u32>,
    lowest: u32,
    /// The 256ths of the page that this pass has touched.
    touched: bitvec::BitArr!(for PARTS, in u64),
}

/// Remembers the latest pass over recently read pages. A forgotten pass counts as a new use.
pub(crate) struct Passes {
    slots: Box<[Mutex<Pass>]>,
    part_bytes: usize,
}

impl Passes {
    pub fn new(page_bytes: usize) -> Self {
        let slots = (0..SLOTS).map(|_| Mutex::default()).collect();
        Self { slots, part_bytes: page_bytes.div_ceil(PARTS) }
    }

    /// An empty range begins a pass that has read nothing yet, as fetching ahead does.
    pub fn access(&self, key_digest: u64, range: &Range<usize>) -> Access {
        let parts = self.parts(range);
        let range = range.start as u32..range.end as u32;
        let mut pass = self.slots[key_digest as usize % SLOTS].lock();
        let mut others = parts.clone();
        // Neighbouring reads may share a part without sharing a byte.
        if range.start >= pass.last.end {
            others.start = others.start.max((pass.last.end as usize).div_ceil(self.part_bytes));
        } else if range.end == pass.lowest {
            others.end = range.end as usize / self.part_bytes;
        }
        let again = pass.touched.get(others).is_some_and(|touched| touched.any());
        // Fetching ahead twice, with no read between, is still one use.
        let again = again || (range.is_empty() && !pass.last.is_empty());
        let access = if pass.key_digest != key_digest || again {
            *pass = Pass { key_digest, lowest: range.start, ..Pass::default() };
            Access::NewUse
        } else if range.start == pass.last.end {
            Access::Sequential
        } else {
            Access::Scattered
        };
        pass.touched[parts].fill(true);
        pass.lowest = pass.lowest.min(range.start);
        pass.last = range;
        access
    }

    fn parts(&self, range: &Range<usize>) -> Range<usize> {
        let end = range.end.div_ceil(self.part_bytes).min(PARTS);
        (range.start / self.part_bytes).min(end)..end
    }
}

#[cfg(test)]
mod tests {
    use super::Access::*;
    use super::*;

    fn visits<const N: usize>(ranges: [Range<usize>; N]) -> [Access; N] {
        let passes = Passes::new(1 << 20);
        ranges.map(|range| passes.access(7, &range))
    }

    #[test]
    fn small_reads_in_one_pass_are_one_use() {
        let ranges = [9000..9016, 9016..9032, 9100..50_000, 700_000..700_100, 0..100];
        assert_eq!(visits(ranges), [NewUse, Sequential, Scattered, Scattered, Scattered]);
    }

    #[test]
    fn a_footer_read_after_its_length_is_one_use() {
        assert_eq!(visits([99_992..100_000, 90_000..99_992]), [NewUse, Scattered]);
    }

    #[test]
    fn reading_the_same_bytes_again_is_a_new_use() {
        assert_eq!(
            visits([0..16, 16..32, 0..16, 0..1 << 20]),
            [NewUse, Sequential, NewUse, NewUse]
        );
    }

    #[test]
    fn the_read_after_a_fetch_ahead_is_the_same_use() {
        assert_eq!(visits([0..1 << 20, 0..0, 0..1 << 20]), [NewUse, NewUse, Sequential]);
        assert_eq!(visits([0..0, 0..0, 0..1 << 20]), [NewUse, Sequential, Sequential]);
    }
}
