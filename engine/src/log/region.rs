use std::ops::Range;

use crate::files::Slot;
use crate::format::Stamp;
use crate::policy::Use;

/// A 64 MiB region holds at most 8,192 entries.
const POSITION_BITS: u32 = 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct EntryId(pub u32);

impl EntryId {
    pub fn new(region: u32, position: usize) -> Self {
        Self(region << POSITION_BITS | position as u32)
    }

    pub fn region(self) -> u32 {
        self.0 >> POSITION_BITS
    }

    pub fn position(self) -> usize {
        (self.0 & ((1 << POSITION_BITS) - 1)) as usize
    }

    pub fn of(self, regions: &[Region]) -> &Entry {
        &regions[self.region() as usize].entries[self.position()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// Dead, or a copy that is not complete.
    Unindexed,
    Writing,
    Live,
}

/// In 20 bytes.
#[repr(C, packed(4))]
pub(super) struct Entry {
    /// While the entry is indexed.
    pub file: Slot,
    pub page: u32,
    pub bytes: u32,
    /// Its last use, then its block in 14 bits, and its state.
    packed: u64,
}

impl Entry {
    const BLOCK_SHIFT: u32 = Use::BITS;
    const STATE_SHIFT: u32 = 62;
    const USE_MASK: u64 = (1 << Use::BITS) - 1;

    pub fn used(&self) -> Use {
        Use(self.packed & Self::USE_MASK)
    }

    pub fn set_used(&mut self, used: Use) {
        self.packed = self.packed & !Self::USE_MASK | used.0 & Self::USE_MASK;
    }

    pub fn block(&self) -> u16 {
        const { assert!(Self::STATE_SHIFT - Self::BLOCK_SHIFT == POSITION_BITS + 1) };
        (self.packed << 2 >> 2 >> Self::BLOCK_SHIFT) as u16
    }

    pub fn state(&self) -> State {
        match self.packed >> Self::STATE_SHIFT {
            0 => State::Unindexed,
            1 => State::Writing,
            _ => State::Live,
        }
    }

    pub fn set_state(&mut self, state: State) {
        self.packed = self.packed << 2 >> 2 | (state as u64) << Self::STATE_SHIFT;
    }
}

#[derive(Default)]
pub(super) struct Region {
    pub stamp: Stamp,
    pub entries: Vec<Entry>,
    /// For each summary block, the position of its first entry.
    pub summary_starts: Vec<u16>,
    /// Where the next entry would go.
    pub end_block: u32,
    pub live_blocks: u32,
    pub dead_blocks: u32,
    pub readers: u32,
    pub writers: u32,
    /// Reclaimed: its summary is to be zeroed.
    pub erasing: bool,
    /// Known to hold only zeros outside its live entries and its summary.
    pub clean: bool,
}

impl Region {
    /// Through [`Index::push`](super::index::Index::push).
    pub fn push(&mut self, region: u32, page: u32, bytes: u32, block: u16) -> EntryId {
        let packed = u64::from(block) << Entry::BLOCK_SHIFT;
        self.entries.push(Entry { file: Slot::default(), page, bytes, packed });
        EntryId::new(region, self.entries.len() - 1)
    }

    pub fn start_summary_block(&mut self) {
        self.summary_starts.push(self.entries.len() as u16);
    }

    pub fn summary_block_of(&self, position: usize) -> u16 {
        self.summary_starts.partition_point(|&start| usize::from(start) <= position) as u16 - 1
    }

    pub fn positions_in(&self, summary_block: u16) -> Range<usize> {
        let start = |block: u16| self.summary_starts.get(usize::from(block)).map(|&at| at.into());
        let end = self.entries.len();
        start(summary_block).unwrap_or(end)..start(summary_block + 1).unwrap_or(end)
    }
}
