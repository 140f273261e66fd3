//! Freeing a region whenever the last free one is taken.
//!
//! A mostly dead region goes first, and all that lives in it is copied. Otherwise the oldest goes,
//! and only its hit pages are copied. One that is nearly all hits stays where it is and counts as
//! new, which costs no writes.

use std::collections::VecDeque;
use std::sync::Arc;

use super::append::Appender;
use super::command::{Command, Task};
use super::ghost::GhostCache;
use super::index::Index;
use super::region::{EntryId, MAX_HITS, Region, State};
use super::summaries::Summaries;
use crate::Label;
use crate::format::EntryAddress;

/// Says which files reclaim should keep, hit or not.
pub type Pinned = Arc<dyn Fn(&Label) -> bool + Send + Sync>;

/// Every region but the open one.
#[derive(Default)]
pub(super) struct Reclaimer {
    pub free: Vec<u32>,
    /// Oldest first.
    pub sealed: VecDeque<u32>,
    victim: Option<Victim>,
    pub erasing: Vec<u32>,
    pub pinned: Option<Pinned>,
}

struct Victim {
    region: u32,
    to_copy: std::vec::IntoIter<EntryId>,
    copies_in_flight: usize,
}

impl Reclaimer {
    pub fn start_if_needed(&mut self, index: &mut Index, ghost: &mut GhostCache) {
        if self.free.is_empty() && self.erasing.is_empty() && self.victim.is_none() {
            self.victim = self.choose_victim(index, ghost);
        }
    }

    pub fn next_copy<F>(
        &mut self,
        index: &mut Index,
        ghost: &mut GhostCache,
        appender: &mut Appender,
    ) -> Option<(Task, Command<F>)> {
        while let Some(from) = self.victim.as_mut()?.to_copy.next() {
            if index.entry(from).state != State::Live {
                continue;
            }
            let record = index.record(from);
            let key = record.file.key(record.page);
            let Some(to) = appender.reserve(index, ghost, record) else { continue };
            self.victim.as_mut()?.copies_in_flight += 1;
            let copy = Command::Copy { from: index.address(from, key), to: index.address(to, key) };
            return Some((Task::Copy { from, to }, copy));
        }
        let finished = self.victim.take_if(|victim| victim.copies_in_flight == 0)?;
        self.erase(index, ghost, finished.region);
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
        index.regions[to.region() as usize].writers -= 1;
        if succeeded && index.entry(from).state == State::Live {
            index.relocate(from, to);
        } else {
            index.regions[to.region() as usize].clean = false;
        }
    }

    pub fn erase(&mut self, index: &mut Index, ghost: &mut GhostCache, number: u32) {
        for entry in index.live_in(number).collect::<Vec<_>>() {
            let record = index.record(entry);
            ghost.note_eviction(record.file.key(record.page).digest());
            index.kill(entry);
        }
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
                index.regions[number as usize] = Region::default();
                self.free.push(number);
            }
        }
    }

    fn choose_victim(&mut self, index: &mut Index, ghost: &mut GhostCache) -> Option<Victim> {
        let region_blocks = index.volume.geometry.region_blocks();
        let region = |number: u32| &index.regions[number as usize];
        let idle = self.sealed.iter().enumerate().filter(|(_, it)| region(**it).writers == 0);
        let (position, &emptiest) = idle.min_by_key(|(_, it)| region(**it).live_blocks)?;
        if region(emptiest).live_blocks < region_blocks / 2 {
            self.sealed.remove(position);
            return Some(Victim::new(emptiest, index.live_in(emptiest).collect()));
        }
        // Hits run out within this many turns, so only pins can get past it.
        for _ in 0..self.sealed.len() * (usize::from(MAX_HITS) + 1) {
            let oldest = self.take_oldest_idle(index)?;
            let survivors = self.spend_hits(index, oldest);
            let blocks = |&entry| EntryAddress::blocks_for(index.entry(entry).bytes);
            if survivors.iter().map(blocks).sum::<u32>() < region_blocks * 3 / 4 {
                return Some(Victim::new(oldest, survivors));
            }
            ghost.advance_log(index.volume.geometry.region_bytes.into());
            self.sealed.push_back(oldest);
        }
        Some(Victim::new(self.take_oldest_idle(index)?, Vec::new()))
    }

    fn take_oldest_idle(&mut self, index: &Index) -> Option<u32> {
        let idle = |&number: &u32| index.regions[number as usize].writers == 0;
        self.sealed.remove(self.sealed.iter().position(idle)?)
    }

    /// The region's entries that earn another round, each at the price of one hit.
    fn spend_hits(&self, index: &mut Index, region: u32) -> Vec<EntryId> {
        let mut survivors: Vec<_> = index.live_in(region).collect();
        survivors.retain(|&entry| {
            let pinned = self.pinned.as_ref().is_some_and(|pinned| pinned(index.label(entry)));
            let hits = &mut index.entry_mut(entry).hits;
            let earned = *hits > 0;
            *hits = hits.saturating_sub(1);
            earned || pinned
        });
        survivors
    }
}

impl Victim {
    fn new(region: u32, to_copy: Vec<EntryId>) -> Self {
        Self { region, to_copy: to_copy.into_iter(), copies_in_flight: 0 }
    }
}
