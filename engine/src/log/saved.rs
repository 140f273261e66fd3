//! The entries' last uses, for a checkpoint. The summaries do not have them, as a hit writes nothing.

use serde::{Deserialize, Serialize};

use super::index::Index;
use super::region::{Region, State};
use crate::policy::Use;

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedRegion {
    number: u32,
    /// Tells whether the region has been reused since.
    stamp: u64,
    /// By block. An entry that is left out takes after the one before it.
    uses: Vec<(u16, Use)>,
}

impl SavedRegion {
    /// The most that a region takes when saved, and each of its uses.
    pub const BYTES: usize = 16;
    pub const USE_BYTES: usize = 10;
}

pub(super) fn save(index: &Index, stride: usize) -> Vec<SavedRegion> {
    let save = |(number, region): (u32, &Region)| {
        let entries = region.entries.iter().filter(|it| it.state() != State::Unindexed);
        let uses = entries.step_by(stride).map(|it| (it.block(), it.used())).collect();
        SavedRegion { number, stamp: region.stamp.0, uses }
    };
    (0..).zip(&index.regions).map(save).filter(|it| !it.uses.is_empty()).collect()
}

pub(super) fn restore(index: &mut Index, saved: &[SavedRegion], unknown: Use) {
    let entries = index.regions.iter_mut().flat_map(|region| &mut region.entries);
    entries.for_each(|entry| entry.set_used(unknown));
    for SavedRegion { number, stamp, uses } in saved {
        let region = index.regions.get_mut(*number as usize).filter(|it| it.stamp.0 == *stamp);
        for entry in region.into_iter().flat_map(|region| &mut region.entries) {
            let before = &uses[..uses.partition_point(|(block, _)| *block <= entry.block())];
            entry.set_used(before.last().map_or(unknown, |(_, used)| *used));
        }
    }
}
