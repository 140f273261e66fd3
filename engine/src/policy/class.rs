//! All that the policy keeps of a page: when it was last used, and the class of that use.

use serde::{Deserialize, Serialize};

use super::age::TICKS_PER_LAP;
use crate::Group;

/// The clock wraps after 512 laps.
const TIME_BITS: u32 = 21;
const TIME_MASK: u32 = (1 << TIME_BITS) - 1;
const MAX_REPEATS: u8 = 7;
/// Gaps up to this are all alike. Longer ones differ by each doubling.
const SHORT_GAP: u32 = TICKS_PER_LAP / 64;
const MAX_GAP_DOUBLINGS: u32 = 9;

/// How a use begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// As a footer is read.
    Glance,
    /// As a column is.
    Part,
    /// All of a small file, or of a file's end.
    WholeShort,
    Whole,
}

impl Shape {
    pub const ALL: [Self; 4] = [Self::Glance, Self::Part, Self::WholeShort, Self::Whole];
}

/// What came before a use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Past {
    Nothing,
    /// Another use, about so many ticks earlier.
    Gap(u32),
    /// It is no use at all: the page was warmed.
    Warmed,
    /// The page was found on disk at start, with no checkpoint.
    Unknown,
}

/// Pages that are expected to be used alike. From the lowest bits: the shape (2), the repeats (3),
/// the past (4) and the group (18).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Class(u32);

impl Class {
    const GROUP_SHIFT: u32 = 9;
    const KIND_BITS: u32 = 0b1_1111_1100;

    pub fn new(group: Group, past: Past, repeats: u8, shape: Shape) -> Self {
        let past = match past {
            Past::Nothing => 0,
            Past::Warmed => 1,
            Past::Unknown => 2,
            Past::Gap(ticks) => 3 + (2 * (ticks / SHORT_GAP) + 1).ilog2().min(MAX_GAP_DOUBLINGS),
        };
        let repeats = u32::from(repeats.min(MAX_REPEATS));
        Self(group.0 << Self::GROUP_SHIFT | past << 5 | repeats << 2 | shape as u32)
    }

    pub fn past(self) -> Past {
        match self.0 >> 5 & 15 {
            0 => Past::Nothing,
            1 => Past::Warmed,
            2 => Past::Unknown,
            gap => Past::Gap((SHORT_GAP << (gap - 3)) / 4 * 3),
        }
    }

    pub fn shape(self) -> Shape {
        Shape::ALL[self.0 as usize & 3]
    }

    pub fn is_warmed(self) -> bool {
        self.past() == Past::Warmed
    }

    /// Earlier uses that are remembered.
    pub fn repeats(self) -> u8 {
        (self.0 >> 2 & 7) as u8
    }

    /// Stands for the uses with the same past and repeats, in any group and of any shape.
    pub fn pooled(self) -> Self {
        Self(self.0 & Self::KIND_BITS)
    }

    /// Its place among [`all_pooled`](Self::all_pooled).
    pub fn pooled_number(self) -> usize {
        self.pooled().0 as usize >> 2
    }

    pub fn all_pooled() -> impl Iterator<Item = Self> {
        (0..=Self::KIND_BITS).step_by(4).map(Self)
    }

    /// Stands for all uses of its group and shape.
    pub fn by_shape(self) -> Self {
        Self(self.0 & !Self::KIND_BITS)
    }
}

/// A page's last use, in [`Use::BITS`] bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Use(pub(crate) u64);

impl Use {
    pub(crate) const BITS: u32 = TIME_BITS + Class::GROUP_SHIFT + Group::BITS;

    pub(super) fn new(class: Class, now: u32) -> Self {
        Self(u64::from(class.0) << TIME_BITS | u64::from(now & TIME_MASK))
    }

    pub(super) fn class(self) -> Class {
        Class((self.0 >> TIME_BITS) as u32)
    }

    /// In ticks. Another core may have read the clock a moment later than the caller.
    pub(super) fn age(self, now: u32) -> u32 {
        let age = now.wrapping_sub(self.0 as u32) & TIME_MASK;
        if age > TIME_MASK - TICKS_PER_LAP { 0 } else { age }
    }

    pub(crate) fn repeats(self) -> u8 {
        self.class().repeats()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_keeps_its_class_and_its_age_across_the_wrap_of_the_clock() {
        let class = Class::new(Group::of(u64::MAX), Past::Gap(TICKS_PER_LAP), 200, Shape::Whole);
        let used = Use::new(class, TIME_MASK - 2);
        assert_eq!((used.class(), used.repeats(), used.0 >> Use::BITS), (class, MAX_REPEATS, 0));
        assert_eq!([TIME_MASK + 8, TIME_MASK - 3].map(|now| used.age(now)), [10, 0]);
        assert_eq!(class.past(), Past::Gap(TICKS_PER_LAP / 2 * 3));
    }
}
