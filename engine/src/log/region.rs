use std::ops::Range;

use crate::format::Stamp;
use crate::policy::Use;

/// A 64 MiB region holds at most 8,192 entries.
const POSITION_BITS: u32 = 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct EntryId(u32);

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

pub(super) struct Entry {
    /// The file's slot, while the entry is indexed.
    pub file: u32,
    pub page: u32,
    pub bytes: u32,
    pub block: u16,
    pub used: Use,
    pub state: State,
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
    pub fn push(&mut self, region: u32, page: u32, bytes: u32, block: u16) -> EntryId {
        let (used, state) = (Use::default(), State::Unindexed);
        self.entries.push(Entry { file: 0, page, bytes, block, used, state });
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

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.entries.capacity() * size_of::<Entry>()
            + self.summary_starts.capacity() * size_of::<u16>()
    }
}
