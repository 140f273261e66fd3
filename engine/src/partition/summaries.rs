//! Keeping the summaries on disk equal to the index, one batch of dirty blocks at a time.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::{Command, Partition, Task};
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
    done: FlushId,
}

impl<F> Partition<F> {
    /// Asks that every insert and change so far be on disk. See [`flushed`](Self::flushed).
    pub fn request_flush(&mut self) -> FlushId {
        self.summaries.requested.0 += 1;
        self.summaries.awaiting_fills.push_back((self.summaries.requested, self.next_fill_number));
        self.summaries.requested
    }

    /// The last flush that is complete. Check it after [`poll`](Self::poll).
    pub fn flushed(&self) -> FlushId {
        self.summaries.done
    }

    pub(super) fn next_summaries(&mut self, now: Duration) -> Option<(Task, Command<F>)> {
        let oldest_fill = self.fills_in_flight.first().or(self.queue.front().map(|it| &it.number));
        let state = &mut self.summaries;
        while let Some((flush, _)) = (state.awaiting_fills)
            .pop_front_if(|(_, barrier)| oldest_fill.is_none_or(|oldest| oldest >= barrier))
        {
            state.due = flush;
        }
        if self.index.dirty.is_empty() {
            if state.in_flight.is_none() {
                state.done = state.due;
            }
            return None;
        }
        let waited = now.saturating_sub(*state.dirty_since.get_or_insert(now));
        let mut awaited = self.erasing.iter().copied().chain(self.scrub.region());
        let urgent = awaited.any(|region| has_region(&self.index.dirty, region));
        if state.in_flight.is_some() || !(waited >= DELAY || urgent || state.due > state.done) {
            return None;
        }
        let batch = std::mem::take(&mut self.index.dirty);
        let blocks = batch.iter().map(|&(region, block)| self.summarise(region, block)).collect();
        self.summaries.dirty_since = None;
        self.summaries.in_flight = Some((batch, self.summaries.due));
        Some((Task::Summaries, Command::Summaries(blocks)))
    }

    pub(super) fn complete_summaries(&mut self, succeeded: bool) {
        let (batch, flush) = self.summaries.in_flight.take().expect("a batch in flight");
        if succeeded {
            self.summaries.done = flush;
        } else {
            self.index.dirty.extend(batch);
        }
    }

    pub(super) fn summary_is_unsettled(&self, region: u32) -> bool {
        has_region(&self.index.dirty, region)
            || self.summaries.in_flight.as_ref().is_some_and(|(batch, _)| has_region(batch, region))
    }

    fn summarise(&self, number: u32, block: u16) -> (u64, Option<SummaryBlock>) {
        let region = &self.index.regions[number as usize];
        let summary = (!region.erasing).then(|| {
            let mut summary = SummaryBlock::new(region.stamp);
            for entry in self.index.live_among(number, region.positions_in(block)) {
                summary.push(self.index.record(entry));
            }
            summary
        });
        (self.volume.geometry.summary_offset(self.number, number, block.into()), summary)
    }
}

fn has_region(blocks: &BTreeSet<(u32, u16)>, region: u32) -> bool {
    blocks.range((region, 0)..=(region, u16::MAX)).next().is_some()
}
