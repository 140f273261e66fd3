//! Placing copies and fills at the head of the log.

use std::time::Duration;

use super::region::{EntryId, Region};
use super::{Command, Partition, Task};
use crate::BLOCK_BYTES;
use crate::format::{Place, Record, SummaryBlock};

/// The rest of a summary block is left for files that move to a longer or another folder.
const SUMMARY_FILL_BYTES: usize = BLOCK_BYTES * 7 / 8;

pub(super) struct OpenRegion {
    number: u32,
    /// Measures the last summary block.
    last_summary: SummaryBlock,
}

impl<F> Partition<F> {
    /// Copies go first: their room is the region that was opened when their reclaim began.
    pub(super) fn next_append(&mut self, now: Duration) -> Option<(Task, Command<F>)> {
        loop {
            if self.open.as_ref().is_some_and(|open| self.scrub.region() == Some(open.number)) {
                return None;
            }
            if let Some(copy) = self.next_copy() {
                return Some(copy);
            }
            let next = self.queue.front()?;
            let cached_at = now.as_secs() as u32;
            let (file, page, bytes) = (next.file.clone(), next.page, next.bytes);
            let Some(entry) = self.reserve(Record { file, cached_at, page, bytes, block: 0 })
            else {
                self.open_next_region()?;
                continue;
            };
            let next = self.queue.pop_front()?;
            let key = next.file.key(page);
            self.queued_keys.remove(&key);
            self.fills_in_flight.insert(next.number);
            self.index.add(entry, &next.file, cached_at);
            let write = Command::Write { to: self.place(entry, key), fill: next.fill };
            return Some((Task::Write { entry, fill_number: next.number }, write));
        }
    }

    /// Takes room in the open region for an entry and its line of the summary.
    pub(super) fn reserve(&mut self, record: Record) -> Option<EntryId> {
        let open = self.open.as_mut()?;
        let region = &mut self.index.regions[open.number as usize];
        let new_summary_block = region.summary_starts.is_empty()
            || open.last_summary.bytes_with(record.file.label.folder()) > SUMMARY_FILL_BYTES;
        let summary_blocks = region.summary_starts.len() as u32 + u32::from(new_summary_block);
        let end_block = region.end_block + Place::blocks_for(record.bytes);
        if end_block + summary_blocks > self.volume.geometry.region_blocks() {
            return None;
        }
        if new_summary_block {
            // Written even if its entries die first: recovery stops at a gap.
            self.index.dirty.insert((open.number, region.summary_starts.len() as u16));
            region.start_summary_block();
            open.last_summary = SummaryBlock::default();
        }
        let entry = region.push(open.number, record.page, record.bytes, region.end_block as u16);
        region.end_block = end_block;
        region.writers += 1;
        self.history.advance_log(record.bytes.into());
        open.last_summary.push(record);
        Some(entry)
    }

    fn open_next_region(&mut self) -> Option<()> {
        let number = self.free.pop_if(|next| self.scrub.region() != Some(*next))?;
        let clean = self.index.regions[number as usize].clean;
        self.index.regions[number as usize] =
            Region { stamp: self.next_stamp, clean, ..Region::default() };
        self.next_stamp.0 = self.next_stamp.0.saturating_add(1);
        let opened = OpenRegion { number, last_summary: SummaryBlock::default() };
        if let Some(full) = self.open.replace(opened) {
            self.index.regions[full.number as usize].entries.shrink_to_fit();
            self.sealed.push_back(full.number);
        }
        Some(())
    }
}
