//! Tells a new use of a page from one more read of the same pass over it. Otherwise a scan in small
//! reads would make every page look hot, and would count as hits.

use std::ops::Range;

use hashbrown::HashMap;

use super::class::Shape;

const PARTS: usize = u128::BITS as usize;
/// A pass is over once its reader has begun so many others, unless it goes on where it stopped.
const MAX_IDLE_PASSES: u32 = 112;
/// More than can be fetched ahead.
const MAX_AHEAD_PASSES: u32 = 1024;

/// A read within one page, and its place in its reader's pass over that page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageRead {
    pub range: Range<usize>,
    /// The page's own length.
    pub page_bytes: usize,
    pub is_new_use: bool,
    /// This very pass had the page fetched, so its bytes are no hit wherever they are found.
    pub has_missed: bool,
    /// It goes on where the reader's last read ended.
    pub(super) is_sequential: bool,
    pub(super) shape: Shape,
    /// The policy has been told of it.
    pub(super) is_noted: bool,
}

impl PageRead {
    /// The same bytes, for a further look that tells the policy nothing.
    pub fn again(&self) -> Self {
        Self { is_new_use: false, is_noted: true, ..self.clone() }
    }

    /// Whether the policy has anything to learn from it.
    pub(crate) fn is_news(&self) -> bool {
        !self.is_noted && (self.is_new_use || self.has_missed)
    }
}

/// A use of its own, by a reader that keeps no [`Passes`].
impl From<Range<usize>> for PageRead {
    fn from(range: Range<usize>) -> Self {
        let (page_bytes, shape) =
            (range.end, if range.start == 0 { Shape::Whole } else { Shape::Part });
        let (is_new_use, has_missed, is_sequential, is_noted) = (true, false, false, false);
        Self { range, page_bytes, is_new_use, has_missed, is_sequential, shape, is_noted }
    }
}

struct Pass {
    /// The parts of the page that it has touched. An array aligns to less than a `u128`.
    touched: [u8; PARTS / 8],
    last_end: u32,
    lowest: u32,
    /// What was lowest before the last jump below it. Nothing between `last_end` and this was read.
    ceiling: u32,
    /// How many passes the reader had begun at its last read.
    turn: u32,
    shape: Shape,
    has_missed: bool,
}

/// One reader's unfinished passes over the pages of one file.
pub struct Passes {
    full_page_bytes: usize,
    passes: HashMap<u32, Pass>,
    remembered: u32,
    sweep_at: usize,
    turn: u32,
    /// In the file.
    last_end: u64,
}

impl Passes {
    pub fn new(full_page_bytes: usize) -> Self {
        Self::remembering(full_page_bytes, MAX_IDLE_PASSES)
    }

    /// For what may be many sequential readers in one.
    pub fn remembering(full_page_bytes: usize, passes: u32) -> Self {
        let (remembered, sweep_at) = (passes, 2 * passes as usize);
        let (passes, turn, last_end) = Default::default();
        Self { full_page_bytes, passes, remembered, sweep_at, turn, last_end }
    }

    /// Call it once for each read, in order. An empty range begins a pass that has read nothing
    /// yet, as fetching ahead does.
    pub fn read(&mut self, page: u32, page_bytes: usize, range: Range<usize>) -> PageRead {
        let start = u64::from(page) * self.full_page_bytes as u64;
        let is_sequential = self.last_end > 0 && self.last_end == start + range.start as u64;
        if !range.is_empty() {
            self.last_end = start + range.end as u64;
        }
        let part_bytes = page_bytes.div_ceil(PARTS).max(1);
        let pass = self.passes.remove(&page).filter(|it| it.goes_on(&range, part_bytes, self.turn));
        let is_new_use = pass.is_none();
        let mut pass = pass.unwrap_or_else(|| self.begin(page_bytes, &range, is_sequential));
        let is_sequential = is_sequential || (!is_new_use && range.start == pass.last_end as usize);
        let (shape, has_missed, is_first_read) = (pass.shape, pass.has_missed, pass.touched() == 0);

        let touched =
            pass.touched() | mask(range.start / part_bytes..range.end.div_ceil(part_bytes));
        (pass.touched, pass.turn) = (touched.to_le_bytes(), self.turn);
        if !range.is_empty() {
            if range.end <= pass.lowest as usize && !is_first_read {
                pass.ceiling = pass.lowest;
            } else if range.start < pass.last_end as usize {
                pass.ceiling = 0;
            }
            (pass.lowest, pass.last_end) = (pass.lowest.min(range.start as u32), range.end as u32);
        }
        if range.end < page_bytes || touched != mask(0..page_bytes.div_ceil(part_bytes)) {
            self.remember(page, pass);
        }
        let is_noted = false;
        PageRead { range, page_bytes, is_new_use, has_missed, is_sequential, shape, is_noted }
    }

    /// The pass over this page has had it fetched.
    pub fn note_miss(&mut self, page: u32) {
        self.passes.get_mut(&page).into_iter().for_each(|pass| pass.has_missed = true);
    }

    fn begin(&mut self, page_bytes: usize, range: &Range<usize>, streams: bool) -> Pass {
        self.turn = self.turn.wrapping_add(1);
        let is_whole = streams || range.is_empty() || range.len() >= page_bytes / 2;
        let shape = match is_whole {
            false if range.len() <= self.full_page_bytes / 32 => Shape::Glance,
            false => Shape::Part,
            true if page_bytes < self.full_page_bytes => Shape::WholeShort,
            true => Shape::Whole,
        };
        let (touched, lowest) = (Default::default(), u32::MAX);
        Pass { touched, last_end: 0, lowest, ceiling: 0, turn: self.turn, shape, has_missed: false }
    }

    fn remember(&mut self, page: u32, pass: Pass) {
        if self.passes.len() >= self.sweep_at {
            self.passes.retain(|_, pass| {
                let kept = if pass.touched() == 0 { MAX_AHEAD_PASSES } else { self.remembered };
                self.turn.wrapping_sub(pass.turn) < kept
            });
            self.sweep_at = 2 * self.passes.len().max(self.remembered as usize);
        }
        self.passes.insert(page, pass);
    }
}

impl Pass {
    fn touched(&self) -> u128 {
        u128::from_le_bytes(self.touched)
    }

    fn goes_on(&self, range: &Range<usize>, part_bytes: usize, turn: u32) -> bool {
        let last_end = self.last_end as usize;
        // Fetching ahead twice, with no read between, is still one use.
        if range.is_empty() || self.touched() == 0 {
            return self.touched() == 0;
        }
        let mut parts = range.start / part_bytes..range.end.div_ceil(part_bytes);
        // Neighbouring reads may share a part without sharing a byte.
        if range.start >= last_end {
            parts.start = parts.start.max(last_end.div_ceil(part_bytes));
        }
        let is_in_gap = range.start >= last_end && range.end <= self.ceiling as usize;
        if is_in_gap || range.end <= self.lowest as usize {
            parts = 0..0;
        }
        let is_fresh = range.start == last_end || turn.wrapping_sub(self.turn) < MAX_IDLE_PASSES;
        is_fresh && self.touched() & mask(parts) == 0
    }
}

fn mask(parts: Range<usize>) -> u128 {
    let below = |part: usize| 1u128.checked_shl(part as u32).map_or(u128::MAX, |bit| bit - 1);
    below(parts.end) & !below(parts.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: usize = 1 << 20;

    fn new_uses<const N: usize>(ranges: [Range<usize>; N]) -> [bool; N] {
        let mut passes = Passes::new(PAGE);
        ranges.map(|range| passes.read(7, PAGE, range).is_new_use)
    }

    #[test]
    fn small_reads_in_one_pass_are_one_use() {
        let ranges = [9000..9016, 9016..9032, 9100..50_000, 700_000..700_100, 0..100];
        assert_eq!(new_uses(ranges), [true, false, false, false, false]);
    }

    #[test]
    fn a_footer_its_length_and_the_rest_are_one_use() {
        let ranges = [99_992..100_000, 90_000..99_992, 4..50_000, 50_000..90_000, 95_000..96_000];
        assert_eq!(new_uses(ranges), [true, false, false, false, true]);
    }

    #[test]
    fn reading_the_same_bytes_again_is_a_new_use() {
        assert_eq!(
            new_uses([0..16, 16..32, 0..16, 0..PAGE, 0..PAGE]),
            [true, false, true, true, true]
        );
    }

    #[test]
    fn the_read_after_a_fetch_ahead_is_the_same_use() {
        assert_eq!(new_uses([0..16, 0..0, 0..PAGE]), [true, true, false]);
        assert_eq!(new_uses([0..0, 0..0, 0..PAGE]), [true, false, false]);
    }

    #[test]
    fn a_miss_marks_the_rest_of_its_pass_and_no_later_one() {
        let mut passes = Passes::new(PAGE);
        passes.read(7, PAGE, 0..16);
        passes.note_miss(7);
        assert_eq!([16..32, 0..16].map(|it| passes.read(7, PAGE, it).has_missed), [true, false]);
    }

    #[test]
    fn a_random_reader_keeps_a_bounded_number_of_passes() {
        let mut passes = Passes::new(PAGE);
        (0..10_000).for_each(|page| _ = passes.read(2 * page, PAGE, 100..200));
        assert!(passes.passes.len() <= 2 * MAX_IDLE_PASSES as usize);
    }
}
