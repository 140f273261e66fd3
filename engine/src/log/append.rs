//! Placing copies and fills at the head of the log.

use super::index::Index;
use super::region::{EntryId, Region};
use crate::BLOCK_BYTES;
use crate::format::{EntryAddress, Record, Stamp, SummaryBlock};

/// The rest of a summary block is left for files that move to a longer or another folder.
const SUMMARY_FILL_BYTES: usize = BLOCK_BYTES * 7 / 8;

pub(super) struct Appender {
    open: Option<OpenRegion>,
    next_stamp: Stamp,
}

struct OpenRegion {
    number: u32,
    /// Measures the last summary block.
    last_summary: SummaryBlock,
}

impl Appender {
    pub fn new(next_stamp: Stamp) -> Self {
        Self { open: None, next_stamp }
    }

    pub fn region(&self) -> Option<u32> {
        self.open.as_ref().map(|open| open.number)
    }

    /// Moves on to a free region, and returns the one that this seals.
    pub fn open(&mut self, index: &mut Index, number: u32) -> Option<u32> {
        let clean = index.regions[number as usize].clean;
        index.reset(number, Region { stamp: self.next_stamp, clean, ..Region::default() });
        self.next_stamp.0 = self.next_stamp.0.saturating_add(1);
        let full =
            self.open.replace(OpenRegion { number, last_summary: SummaryBlock::default() })?;
        index.regions[full.number as usize].entries.shrink_to_fit();
        Some(full.number)
    }

    /// Takes room in the open region for an entry and its line of the summary.
    pub fn reserve(&mut self, index: &mut Index, record: Record) -> Option<EntryId> {
        let open = self.open.as_mut()?;
        let region = &mut index.regions[open.number as usize];
        let new_summary_block = region.summary_starts.is_empty()
            || open.last_summary.bytes_with(record.file.label.folder()) > SUMMARY_FILL_BYTES;
        let summary_blocks = region.summary_starts.len() as u32 + u32::from(new_summary_block);
        let end_block = region.end_block + EntryAddress::blocks_for(record.bytes);
        if end_block + summary_blocks > index.volume.geometry.region_blocks() {
            return None;
        }
        if new_summary_block {
            // Written even if its entries die first: recovery stops at a gap.
            index.dirty.insert((open.number, region.summary_starts.len() as u16));
            region.start_summary_block();
            open.last_summary = SummaryBlock::default();
        }
        let block = std::mem::replace(&mut region.end_block, end_block) as u16;
        region.writers += 1;
        index.pins += 1;
        let entry = index.push(open.number, record.page, record.bytes, block);
        open.last_summary.push(record);
        Some(entry)
    }
}
