//! Keeping the summaries on disk equal to the index, one batch of dirty blocks at a time.

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::command::{Command, Task};
use super::index::Index;
use crate::format::SummaryBlock;

/// How long changes gather before they are written, and so what `kill -9` can lose.
const DELAY: Duration = Duration::from_secs(1);
/// Hits wait while a batch is drawn up.
const BATCH_BLOCKS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlushId(u64);

#[derive(Default)]
pub(super) struct Summaries {
    dirty_since: Option<Duration>,
    /// What is left of the blocks that were dirty together, and the flush that they complete.
    round: BTreeSet<(u32, u16)>,
    round_serves: FlushId,
    in_flight: Option<BTreeSet<(u32, u16)>>,
    /// Those in flight are from [`Index::moved_to`].
    lists_copies: bool,
    /// Each with the number of the first fill that it need not wait for.
    awaiting_fills: VecDeque<(FlushId, u64)>,
    requested: FlushId,
    /// The last flush whose fills have ended.
    due: FlushId,
    pub done: FlushId,
}

impl Summaries {
    pub fn request_flush(&mut self, next_fill: u64) -> FlushId {
        self.requested.0 += 1;
        self.awaiting_fills.push_back((self.requested, next_fill));
        self.requested
    }

    pub fn are_settled(&self, index: &Index) -> bool {
        let is_busy = self.in_flight.is_some() || !self.round.is_empty();
        self.done == self.requested && index.dirty.is_empty() && !is_busy
    }

    /// The blocks of the `awaited` regions go without delay.
    pub fn poll<F>(
        &mut self,
        index: &mut Index,
        oldest_fill: Option<u64>,
        awaited: impl Iterator<Item = u32> + Clone,
        now: Duration,
    ) -> Option<(Task, Command<F>)> {
        while let Some((flush, _)) = (self.awaiting_fills)
            .pop_front_if(|(_, barrier)| oldest_fill.is_none_or(|oldest| oldest >= *barrier))
        {
            self.due = flush;
        }
        if self.in_flight.is_some() {
            return None;
        }
        if self.round.is_empty() {
            if index.dirty.is_empty() {
                self.done = self.due;
                return None;
            }
            let waited = now.saturating_sub(*self.dirty_since.get_or_insert(now));
            let urgent = awaited.clone().any(|region| has_region(&index.dirty, region));
            if !(waited >= DELAY || urgent || self.due > self.done) {
                return None;
            }
            (self.round, self.round_serves) = (std::mem::take(&mut index.dirty), self.due);
            self.dirty_since = None;
        }
        // A long round must not hold up reclaim.
        for region in awaited.clone() {
            self.round.extend(index.dirty.extract_if(blocks_of(region), |_| true));
        }
        // A page that was moved is listed in its new place before it is left out of the old one.
        let mut batch: BTreeSet<_> =
            std::iter::from_fn(|| index.moved_to.pop_first()).take(BATCH_BLOCKS).collect();
        for block in &batch {
            self.round.remove(block);
            index.dirty.remove(block);
        }
        self.lists_copies = !batch.is_empty();
        if batch.is_empty() {
            for blocks in awaited.map(blocks_of).chain([(0, 0)..=(u32::MAX, u16::MAX)]) {
                let room = BATCH_BLOCKS - batch.len();
                batch.extend(self.round.extract_if(blocks, |_| true).take(room));
            }
        }
        let blocks =
            batch.iter().map(|&(region, block)| Self::summarise(index, region, block)).collect();
        self.in_flight = Some(batch);
        Some((Task::Summaries, Command::Summaries(blocks)))
    }

    pub fn complete(&mut self, index: &mut Index, succeeded: bool) {
        let batch = self.in_flight.take().expect("a batch in flight");
        if !succeeded {
            index.moved_to.extend(batch.iter().filter(|_| self.lists_copies));
            self.round.extend(batch);
            index.dirty.append(&mut self.round);
        } else if self.round.is_empty() {
            self.done = self.round_serves;
        }
    }

    pub fn is_unsettled(&self, index: &Index, region: u32) -> bool {
        let mut unwritten = [&index.dirty, &self.round].into_iter().chain(&self.in_flight);
        unwritten.any(|blocks| has_region(blocks, region))
    }

    fn summarise(index: &Index, number: u32, block: u16) -> (u64, Option<SummaryBlock>) {
        let region = &index.regions[number as usize];
        let summary = (!region.erasing).then(|| {
            let mut summary = SummaryBlock::new(region.stamp);
            for entry in index.live_among(number, region.positions_in(block)) {
                summary.push(index.record(entry));
            }
            summary
        });
        (index.volume.geometry.summary_offset(index.partition, number, block.into()), summary)
    }
}

fn has_region(blocks: &BTreeSet<(u32, u16)>, region: u32) -> bool {
    blocks.range(blocks_of(region)).next().is_some()
}

fn blocks_of(region: u32) -> RangeInclusive<(u32, u16)> {
    (region, 0)..=(region, u16::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::{Geometry, Superblock, VolumeId};
    use crate::{File, FileId};

    #[test]
    fn a_copy_is_listed_before_its_original_is_left_out() {
        let geometry = Geometry::holding(64, 4096);
        let mut index =
            Index::new(Superblock::new(VolumeId(1), 1, geometry), 0, Default::default(), 0);
        let file = File::new(FileId([1; 16]), index.files.folders.label("/t/part"));
        let [from, to] = [0, 1].map(|region| {
            index.regions[region as usize].start_summary_block();
            index.push(region, 0, 4096, 0)
        });
        index.add(from, index.files.acquire(&file, 0, 1).unwrap());
        index.publish(from);
        index.relocate(from, to);

        let mut summaries = Summaries::default();
        let batches = [false, true, false, true].map(|succeeds| {
            let next = summaries.poll::<()>(&mut index, None, [0].into_iter(), Duration::ZERO);
            let Some((_, Command::Summaries(blocks))) = next else { panic!("nothing is written") };
            summaries.complete(&mut index, succeeds);
            (Vec::from_iter(blocks.iter().map(|it| it.0)), index.moved_to.len())
        });
        let [old, new] = [0, 1].map(|region| vec![geometry.summary_offset(0, region, 0)]);
        assert_eq!(batches, [(new.clone(), 1), (new, 0), (old.clone(), 0), (old, 0)]);
    }
}
