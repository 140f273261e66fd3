//! Overwriting all that is not a live page, one region at a time.
//!
//! A dead entry has no name, and after a restart not even a place, so the bytes of one file can
//! only be erased together with all other dead space.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Command, Partition, Task};
use crate::BLOCK_BYTES;
use crate::format::Place;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScrubId(u64);

#[derive(Default)]
pub(super) struct Scrub {
    /// The first is being worked on, and takes no new entry meanwhile.
    regions: VecDeque<u32>,
    in_flight: bool,
    requested: ScrubId,
    /// The last request that `regions` covers.
    running: ScrubId,
    done: ScrubId,
}

impl Scrub {
    pub fn region(&self) -> Option<u32> {
        self.regions.front().copied()
    }
}

impl<F> Partition<F> {
    /// Asks that every entry that is dead by now be zeroed. See [`scrubbed`](Self::scrubbed).
    pub fn request_scrub(&mut self) -> ScrubId {
        self.scrub.requested.0 += 1;
        self.scrub.requested
    }

    /// The last scrub that is complete. Check it after [`poll`](Self::poll).
    pub fn scrubbed(&self) -> ScrubId {
        self.scrub.done
    }

    /// Spares later scrubs the regions whose bytes, by `is_blank`, were never written.
    pub fn note_blank(&mut self, is_blank: impl Fn(Range<u64>) -> bool) {
        let start = |region| self.volume.geometry.region_start(self.number, region);
        for (number, region) in (0..).zip(&mut self.index.regions) {
            region.clean = is_blank(start(number)..start(number + 1));
        }
    }

    pub(super) fn next_scrub(&mut self) -> Option<(Task, Command<F>)> {
        if self.scrub.regions.is_empty() {
            self.scrub.done = self.scrub.running;
            if self.scrub.running == self.scrub.requested {
                return None;
            }
            self.scrub.running = self.scrub.requested;
            // A write in flight may be reclaim's copy of a page that has died since.
            let regions = (0..).zip(&self.index.regions);
            let due = regions.filter(|(_, region)| !region.clean || region.writers > 0);
            self.scrub.regions = due.map(|(number, _)| number).collect();
            return self.next_scrub();
        }
        let number = self.scrub.region()?;
        // No summary on disk may list a page that is zeroed.
        if self.scrub.in_flight
            || self.index.regions[number as usize].writers > 0
            || self.summary_is_unsettled(number)
        {
            return None;
        }
        self.scrub.in_flight = true;
        self.index.regions[number as usize].clean = true;
        Some((Task::Scrub, Command::Zero(self.dead_space(number))))
    }

    pub(super) fn complete_scrub(&mut self, succeeded: bool) {
        self.scrub.in_flight = false;
        match self.scrub.region() {
            Some(number) if !succeeded => self.index.regions[number as usize].clean = false,
            _ => drop(self.scrub.regions.pop_front()),
        }
    }

    /// The bytes of the volume that hold neither the region's live entries nor its summary.
    fn dead_space(&self, number: u32) -> Vec<Range<u64>> {
        let geometry = self.volume.geometry;
        let summary_blocks = self.index.regions[number as usize].summary_starts.len() as u32;
        let live = self.index.live_in(number).map(|id| self.index.entry(id));
        let live = live.map(|entry| (u32::from(entry.block), Place::blocks_for(entry.bytes)));
        let summary = (geometry.region_blocks() - summary_blocks, summary_blocks);
        let offset = |block: u32| {
            geometry.region_start(self.number, number) + u64::from(block) * BLOCK_BYTES as u64
        };
        let (mut gaps, mut end) = (Vec::new(), 0);
        for (start, blocks) in live.chain([summary]) {
            gaps.extend((end < start).then(|| offset(end)..offset(start)));
            end = start + blocks;
        }
        gaps
    }
}
