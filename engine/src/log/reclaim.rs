//! Freeing a region whenever the last free one is taken.

use std::collections::VecDeque;

use super::append::Appender;
use super::command::{Command, Task};
use super::index::Index;
use super::region::{EntryId, Region, State};
use super::summaries::Summaries;
use super::survey::{Pinned, Survey};
use crate::policy::{Displaced, Policy};

/// Every region but the open one.
#[derive(Default)]
pub(super) struct Reclaimer {
    pub free: Vec<u32>,
    /// Oldest first.
    pub sealed: VecDeque<u32>,
    victim: Option<Victim>,
    pub erasing: Vec<u32>,
    pinned: Option<Pinned>,
    surveys: usize,
    last_survey: Option<Surveyed>,
}

/// It stands until a region is taken, the ranks change or much dies.
struct Surveyed {
    displaced: Displaced,
    lesson: u64,
    dead_blocks: u64,
}

struct Victim {
    region: u32,
    to_copy: std::vec::IntoIter<EntryId>,
    copies_in_flight: usize,
}

impl Reclaimer {
    pub fn set_pinned(&mut self, pinned: Option<Pinned>) {
        (self.pinned, self.last_survey) = (pinned, None);
    }

    /// What a write would cost the room of.
    pub fn displaced(&mut self, index: &Index, policy: &Policy) -> Displaced {
        if self.free.len() > 1 {
            return Displaced::Nothing;
        }
        let (lesson, dead_blocks) = (policy.lesson(), index.dead_blocks);
        let much = u64::from(index.volume.geometry.region_blocks() / 4);
        if let Some(last) = &self.last_survey
            && last.lesson == lesson
            && last.dead_blocks.abs_diff(dead_blocks) < much
        {
            return last.displaced;
        }
        let survey = self.survey(index, policy);
        let Some(choice) = survey.choose(&self.sealed) else { return Displaced::Pages(0.0) };
        let displaced = choice.displaced();
        self.last_survey = Some(Surveyed { displaced, lesson, dead_blocks });
        displaced
    }

    pub fn start_if_needed(&mut self, index: &Index, policy: &Policy) {
        if !self.free.is_empty() || !self.erasing.is_empty() || self.victim.is_some() {
            return;
        }
        let survey = self.survey(index, policy);
        let Some(choice) = survey.choose(&self.sealed) else { return };
        let to_copy = survey.survivors(&choice).into_iter();
        self.victim = Some(Victim { region: choice.region, to_copy, copies_in_flight: 0 });
        self.sealed.retain(|region| *region != choice.region);
        (self.surveys, self.last_survey) = (self.surveys + 1, None);
    }

    pub fn next_copy<F>(
        &mut self,
        index: &mut Index,
        policy: &Policy,
        appender: &mut Appender,
    ) -> Option<(Task, Command<F>)> {
        while let Some(from) = self.victim.as_mut()?.to_copy.next() {
            if index.entry(from).state() != State::Live {
                continue;
            }
            let record = index.record(from);
            let key = record.file.key(record.page);
            let Some(to) = appender.reserve(index, record) else { continue };
            self.victim.as_mut()?.copies_in_flight += 1;
            let copy = Command::Copy { from: index.address(from, key), to: index.address(to, key) };
            return Some((Task::Copy { from, to }, copy));
        }
        let finished = self.victim.take_if(|victim| victim.copies_in_flight == 0)?;
        for entry in index.live_in(finished.region).collect::<Vec<_>>() {
            policy.remember(index.key(entry).digest(), index.entry(entry).used());
            index.kill(entry);
        }
        self.erase(index, finished.region);
        None
    }

    pub fn complete_copy(
        &mut self,
        index: &mut Index,
        from: EntryId,
        to: EntryId,
        succeeded: bool,
    ) {
        self.victim.as_mut().expect("a victim while it is copied").copies_in_flight -= 1;
        index.end_write(to);
        if succeeded && index.entry(from).state() == State::Live {
            index.relocate(from, to);
        } else {
            index.regions[to.region() as usize].clean = false;
        }
    }

    /// Nothing may live in the region.
    pub fn erase(&mut self, index: &mut Index, number: u32) {
        let region = &mut index.regions[number as usize];
        region.erasing = true;
        index.dead_blocks -= u64::from(std::mem::take(&mut region.dead_blocks));
        let blocks = 0..region.summary_starts.len() as u16;
        index.dirty.extend(blocks.map(|block| (number, block)));
        self.erasing.push(number);
    }

    pub fn free_erased_regions(&mut self, index: &mut Index, summaries: &Summaries) {
        for number in std::mem::take(&mut self.erasing) {
            if index.regions[number as usize].readers > 0 || summaries.is_unsettled(index, number) {
                self.erasing.push(number);
            } else {
                index.reset(number, Region::default());
                self.free.push(number);
            }
        }
    }

    fn survey<'a>(&'a self, index: &'a Index, policy: &Policy) -> Survey<'a> {
        Survey { index, judge: policy.judge(), pinned: self.pinned.as_ref(), round: self.surveys }
    }
}
