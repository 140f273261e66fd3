//! Which region is cheapest to reclaim, and what in it is worth copying forward.

use std::collections::VecDeque;
use std::sync::Arc;

use super::index::Index;
use super::region::{EntryId, State};
use crate::format::{EntryAddress, Geometry};
use crate::policy::{Displaced, Judge, WRITE_PRICE};
use crate::{BLOCK_BYTES, Label};

/// Says which files reclaim should keep, whatever they are worth.
pub type Pinned = Arc<dyn Fn(&Label) -> bool + Send + Sync>;

/// The best of so many regions is good enough, and so many entries tell what one is worth.
const REGIONS_AT_ONCE: usize = 256;
const ENTRIES_PER_REGION: usize = 16;
/// A held page that must go all the same ranks above any other, and the newest highest.
const HELD_RANK: f32 = 1e6;

/// What must be copied. Each is tried only if the one before leaves no region to take.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Spare {
    PinnedAndHeld,
    Pinned,
    Nothing,
}

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub region: u32,
    /// What the room that it frees is worth now.
    cost: f32,
    spare: Spare,
    is_mostly_dead: bool,
}

impl Choice {
    /// What new pages would take the place of.
    pub fn displaced(&self) -> Displaced {
        match self.spare {
            _ if self.is_mostly_dead => Displaced::Nothing,
            Spare::PinnedAndHeld => Displaced::Pages(self.cost),
            _ => Displaced::Pages(f32::INFINITY),
        }
    }
}

pub(super) struct Survey<'a> {
    pub index: &'a Index,
    pub judge: Judge,
    pub pinned: Option<&'a Pinned>,
    /// Varies the samples.
    pub round: usize,
}

impl Survey<'_> {
    /// `None` while every region is being written.
    pub fn choose(&self, sealed: &VecDeque<u32>) -> Option<Choice> {
        let region = |number: u32| &self.index.regions[number as usize];
        let idle: Vec<_> = sealed.iter().copied().filter(|it| region(*it).writers == 0).collect();
        let emptiest = *idle.iter().min_by_key(|it| region(**it).live_blocks)?;
        if region(emptiest).live_blocks
            < self.room_for_copies(emptiest).min(self.region_blocks() / 2)
        {
            let (cost, spare) = (0.0, Spare::PinnedAndHeld);
            return Some(Choice { region: emptiest, cost, spare, is_mostly_dead: true });
        }
        let stride = idle.len().div_ceil(REGIONS_AT_ONCE);
        let cheapest = |spare, first: usize| {
            let some = idle.iter().skip((first + self.round) % stride).step_by(stride);
            let mut choices: Vec<_> = some.filter_map(|it| self.appraise(*it, spare)).collect();
            // Stable, so of equals the oldest goes.
            choices.sort_by(|a, b| a.cost.total_cmp(&b.cost));
            choices.into_iter().find(|choice| self.frees_a_page(choice))
        };
        let levels = [Spare::PinnedAndHeld, Spare::Pinned, Spare::Nothing];
        levels.into_iter().find_map(|spare| (0..stride).find_map(|first| cheapest(spare, first)))
    }

    /// In the order of the disk.
    pub fn survivors(&self, choice: &Choice) -> Vec<EntryId> {
        let mut live: Vec<_> = self.index.live_in(choice.region).collect();
        if choice.is_mostly_dead {
            return live;
        }
        let spared: Vec<_> = live.extract_if(.., |it| self.is_spared(*it, choice.spare)).collect();
        let most = self.room_for_copies(choice.region).min(self.region_blocks() / 4 * 3);
        let mut room = most.saturating_sub(self.blocks(&spared));
        let worth = |entry: &EntryId| self.judge.worth(self.index.entry(*entry).used()).written;
        live.retain(|entry| worth(entry) > choice.cost);
        live.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
        live.retain(|entry| room.checked_sub(self.blocks(&[*entry])).map(|it| room = it).is_some());
        live.extend(spared);
        live.sort_by_key(|entry| entry.position());
        live
    }

    /// `None` if it seems to hold nothing that may go.
    fn appraise(&self, number: u32, spare: Spare) -> Option<Choice> {
        let region = &self.index.regions[number as usize];
        let stride = region.entries.len().div_ceil(ENTRIES_PER_REGION).max(1);
        let (mut sampled, mut spared, mut lost) = (0.0, 0.0, 0.0);
        for position in (self.round % stride..region.entries.len()).step_by(stride) {
            let (id, entry) = (EntryId::new(number, position), &region.entries[position]);
            if entry.state() != State::Live {
                continue;
            }
            let blocks = self.blocks(&[id]) as f32;
            sampled += blocks;
            if self.is_spared(id, spare) {
                spared += blocks;
            } else if let Some(laps) = self.judge.held_for(entry.used()) {
                lost += blocks * HELD_RANK / (1.0 + laps);
            } else {
                lost += blocks * self.judge.worth(entry.used()).staying;
            }
        }
        let scale = region.live_blocks as f32 / f32::max(sampled, 1.0);
        let freed = self.region_blocks() as f32 - scale * spared;
        let cost = scale * (lost + WRITE_PRICE * spared) / freed;
        let may_go = spared < sampled || region.dead_blocks > 0;
        may_go.then_some(Choice { region: number, cost, spare, is_mostly_dead: false })
    }

    fn frees_a_page(&self, choice: &Choice) -> bool {
        let live = self.index.live_in(choice.region);
        let spared: Vec<_> = live.filter(|it| self.is_spared(*it, choice.spare)).collect();
        self.blocks(&spared) <= self.room_for_copies(choice.region)
    }

    /// They must leave room for a page, or reclaim could go round for ever.
    fn room_for_copies(&self, region: u32) -> u32 {
        let summary = self.index.regions[region as usize].summary_starts.len() + 1;
        let summary = summary.max(Geometry::SUMMARY_ALLOWANCE_BYTES / BLOCK_BYTES) as u32;
        let page = EntryAddress::blocks_for(self.index.volume.geometry.page_bytes);
        self.region_blocks().saturating_sub(page + summary)
    }

    fn is_spared(&self, entry: EntryId, spare: Spare) -> bool {
        let is_held = || self.judge.held_for(self.index.entry(entry).used()).is_some();
        let is_pinned = || self.pinned.is_some_and(|pinned| pinned(&self.index.label(entry)));
        spare == Spare::PinnedAndHeld && is_held() || spare != Spare::Nothing && is_pinned()
    }

    fn blocks(&self, entries: &[EntryId]) -> u32 {
        entries.iter().map(|it| EntryAddress::blocks_for(self.index.entry(*it).bytes)).sum()
    }

    fn region_blocks(&self) -> u32 {
        self.index.volume.geometry.region_blocks()
    }
}
