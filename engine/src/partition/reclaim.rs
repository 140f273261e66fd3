//! Freeing a region whenever the last free one is taken.
//!
//! A mostly dead region goes first, and all that lives in it is copied. Otherwise the oldest goes,
//! and only its hit pages are copied. One that is nearly all hits stays where it is and counts as
//! new, which costs no writes.

use super::region::{EntryId, Region, State};
use super::{Command, MAX_HITS, Partition, Task};
use crate::format::Place;

pub(super) struct Victim {
    region: u32,
    to_copy: std::vec::IntoIter<EntryId>,
    copies_in_flight: usize,
}

impl<F> Partition<F> {
    pub(super) fn next_copy(&mut self) -> Option<(Task, Command<F>)> {
        let writing = self.open.is_some() || !self.queue.is_empty();
        if writing && self.free.is_empty() && self.erasing.is_empty() && self.victim.is_none() {
            self.victim = self.choose_victim();
        }
        while let Some(from) = self.victim.as_mut()?.to_copy.next() {
            if self.index.entry(from).state != State::Live {
                continue;
            }
            let record = self.index.record(from);
            let key = record.file.key(record.page);
            let Some(to) = self.reserve(record) else { continue };
            self.victim.as_mut()?.copies_in_flight += 1;
            let copy = Command::Copy { from: self.place(from, key), to: self.place(to, key) };
            return Some((Task::Copy { from, to }, copy));
        }
        let finished = self.victim.take_if(|victim| victim.copies_in_flight == 0)?;
        self.erase(finished.region);
        None
    }

    pub(super) fn complete_copy(&mut self, from: EntryId, to: EntryId, succeeded: bool) {
        self.victim.as_mut().expect("a victim while it is copied").copies_in_flight -= 1;
        self.index.regions[to.region() as usize].writers -= 1;
        if succeeded && self.index.entry(from).state == State::Live {
            self.index.relocate(from, to);
        } else {
            self.index.regions[to.region() as usize].clean = false;
        }
    }

    pub(super) fn erase(&mut self, number: u32) {
        for entry in self.index.live_in(number).collect::<Vec<_>>() {
            let record = self.index.record(entry);
            self.history.note_eviction(record.file.key(record.page).digest());
            self.index.kill(entry);
        }
        let region = &mut self.index.regions[number as usize];
        region.erasing = true;
        self.index.dead_blocks -= u64::from(std::mem::take(&mut region.dead_blocks));
        let blocks = 0..region.summary_starts.len() as u16;
        self.index.dirty.extend(blocks.map(|block| (number, block)));
        self.erasing.push(number);
    }

    pub(super) fn free_erased_regions(&mut self) {
        for number in std::mem::take(&mut self.erasing) {
            if self.index.regions[number as usize].readers > 0 || self.summary_is_unsettled(number)
            {
                self.erasing.push(number);
            } else {
                self.index.regions[number as usize] = Region::default();
                self.free.push(number);
            }
        }
    }

    fn choose_victim(&mut self) -> Option<Victim> {
        let region_blocks = self.volume.geometry.region_blocks();
        let region = |number: u32| &self.index.regions[number as usize];
        let idle = self.sealed.iter().enumerate().filter(|(_, it)| region(**it).writers == 0);
        let (position, &emptiest) = idle.min_by_key(|(_, it)| region(**it).live_blocks)?;
        if region(emptiest).live_blocks < region_blocks / 2 {
            self.sealed.remove(position);
            return Some(Victim::new(emptiest, self.index.live_in(emptiest).collect()));
        }
        // Hits run out within this many turns, so only pins can get past it.
        for _ in 0..self.sealed.len() * (usize::from(MAX_HITS) + 1) {
            let oldest = self.take_oldest_idle()?;
            let keepers = self.spend_hits(oldest);
            let blocks = |&entry| Place::blocks_for(self.index.entry(entry).bytes);
            if keepers.iter().map(blocks).sum::<u32>() < region_blocks * 3 / 4 {
                return Some(Victim::new(oldest, keepers));
            }
            self.history.advance_log(self.volume.geometry.region_bytes.into());
            self.sealed.push_back(oldest);
        }
        Some(Victim::new(self.take_oldest_idle()?, Vec::new()))
    }

    fn take_oldest_idle(&mut self) -> Option<u32> {
        let idle = |&number: &u32| self.index.regions[number as usize].writers == 0;
        self.sealed.remove(self.sealed.iter().position(idle)?)
    }

    /// The region's entries that earn another round, each at the price of one hit.
    fn spend_hits(&mut self, region: u32) -> Vec<EntryId> {
        let mut keepers: Vec<_> = self.index.live_in(region).collect();
        keepers.retain(|&entry| {
            let pinned = self.pinned.as_ref().is_some_and(|pinned| pinned(self.index.label(entry)));
            let hits = &mut self.index.entry_mut(entry).hits;
            let earned = *hits > 0;
            *hits = hits.saturating_sub(1);
            earned || pinned
        });
        keepers
    }
}

impl Victim {
    fn new(region: u32, to_copy: Vec<EntryId>) -> Self {
        Self { region, to_copy: to_copy.into_iter(), copies_in_flight: 0 }
    }
}
