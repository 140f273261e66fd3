//! Keeping the summaries on disk equal to the index, one batch of dirty blocks at a time.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::command::{Command, Task};
use super::index::Index;
use crate::format::SummaryBlock;

/// How long changes gather before they are written, and so what `kill -9` can lose.
const DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlushId(u64);

#[derive(Default)]
pub(super) struct Summaries {
    dirty_since: Option<Duration>,
    in_flight: Option<(BTreeSet<(u32, u16)>, FlushId)>,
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

    /// The blocks of the `awaited` regions go without delay.
    pub fn poll<F>(
        &mut self,
        index: &mut Index,
        oldest_fill: Option<u64>,
        mut awaited: impl Iterator<Item = u32>,
        now: Duration,
    ) -> Option<(Task, Command<F>)> {
        while let Some((flush, _)) = (self.awaiting_fills)
            .pop_front_if(|(_, barrier)| oldest_fill.is_none_or(|oldest| oldest >= *barrier))
        {
            self.due = flush;
        }
        if index.dirty.is_empty() {
            if self.in_flight.is_none() {
                self.done = self.due;
            }
            return None;
        }
        let waited = now.saturating_sub(*self.dirty_since.get_or_insert(now));
        let urgent = awaited.any(|region| has_region(&index.dirty, region));
        if self.in_flight.is_some() || !(waited >= DELAY || urgent || self.due > self.done) {
            return None;
        }
        let batch = std::mem::take(&mut index.dirty);
        let blocks =
            batch.iter().map(|&(region, block)| Self::summarise(index, region, block)).collect();
        self.dirty_since = None;
        self.in_flight = Some((batch, self.due));
        Some((Task::Summaries, Command::Summaries(blocks)))
    }

    pub fn complete(&mut self, index: &mut Index, succeeded: bool) {
        let (batch, flush) = self.in_flight.take().expect("a batch in flight");
        if succeeded {
            self.done = flush;
        } else {
            index.dirty.extend(batch);
        }
    }

    pub fn is_unsettled(&self, index: &Index, region: u32) -> bool {
        has_region(&index.dirty, region)
            || self.in_flight.as_ref().is_some_and(|(batch, _)| has_region(batch, region))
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
    blocks.range((region, 0)..=(region, u16::MAX)).next().is_some()
}
