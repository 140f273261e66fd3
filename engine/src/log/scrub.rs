//! Overwriting all that is not a live page, one region at a time.
//!
//! A dead entry has no name, and after a restart not even an address, so the bytes of one file can
//! only be erased together with all other dead space.

use std::collections::VecDeque;
use std::ops::Range;

use super::command::{Command, Task};
use super::index::Index;
use super::region::Region;
use super::summaries::Summaries;
use crate::format::EntryAddress;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScrubId(u64);

#[derive(Default)]
pub(super) struct Scrubber {
    /// The first is being worked on, and takes no new entry meanwhile.
    regions: VecDeque<u32>,
    in_flight: bool,
    requested: ScrubId,
    /// The last request that `regions` covers.
    running: ScrubId,
    pub done: ScrubId,
}

impl Scrubber {
    pub fn region(&self) -> Option<u32> {
        self.regions.front().copied()
    }

    pub fn request(&mut self, index: &Index) -> ScrubId {
        let has_work = self.done < self.requested || index.regions.iter().any(is_due);
        self.requested.0 += u64::from(has_work);
        self.requested
    }

    pub fn poll<F>(
        &mut self,
        index: &mut Index,
        summaries: &Summaries,
    ) -> Option<(Task, Command<F>)> {
        if self.regions.is_empty() {
            self.done = self.running;
            if self.running == self.requested {
                return None;
            }
            self.running = self.requested;
            let regions = (0..).zip(&index.regions);
            let due = regions.filter(|(_, region)| is_due(region));
            self.regions = due.map(|(number, _)| number).collect();
            return self.poll(index, summaries);
        }
        let number = self.region()?;
        // No summary on disk may list a page that is zeroed.
        if self.in_flight
            || index.regions[number as usize].writers > 0
            || summaries.is_unsettled(index, number)
        {
            return None;
        }
        self.in_flight = true;
        index.regions[number as usize].clean = true;
        Some((Task::Scrub, Command::Zero(Self::dead_space(index, number))))
    }

    pub fn complete(&mut self, index: &mut Index, succeeded: bool) {
        self.in_flight = false;
        match self.region() {
            Some(number) if !succeeded => index.regions[number as usize].clean = false,
            _ => drop(self.regions.pop_front()),
        }
    }

    /// The bytes of the volume that hold neither the region's live entries nor its summary.
    fn dead_space(index: &Index, number: u32) -> Vec<Range<u64>> {
        let geometry = index.volume.geometry;
        let summary_blocks = index.regions[number as usize].summary_starts.len() as u32;
        let live = index.live_in(number).map(|id| index.entry(id));
        let live =
            live.map(|entry| (u32::from(entry.block()), EntryAddress::blocks_for(entry.bytes)));
        let summary = (geometry.region_blocks() - summary_blocks, summary_blocks);

        let (mut gaps, mut end) = (Vec::new(), 0);
        for (start, blocks) in live.chain([summary]) {
            gaps.extend(
                (end < start).then(|| index.offset(number, end)..index.offset(number, start)),
            );
            end = start + blocks;
        }
        gaps
    }
}

/// A write in flight may be reclaim's copy of a page that has died since.
fn is_due(region: &Region) -> bool {
    !region.clean || region.writers > 0
}
