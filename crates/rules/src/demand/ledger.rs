//! A sample of fixed size of everything read within the window.
//!
//! An item is in the sample if its hash, as a fraction of 1, is under `size / unit`. So every use
//! of a sampled item is seen, and each stands for at least `unit` of data whatever its own size:
//! a million small files cost no more memory than a few large ones.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::place::TableId;

/// For a file whose version the reader did not learn. It is not taken for a change.
pub const UNKNOWN_VERSION: u32 = u32::MAX;

/// A page of a file, or a whole file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Item {
    /// Of the path and page number, and not the version.
    pub hash: u64,
    pub size: u32,
    pub version: u32,
}

pub(crate) fn is_sampled(hash: u64, size: u32, unit: u64) -> bool {
    (u128::from(hash) * u128::from(unit)) >> 64 < size.into()
}

/// How many items like it a sampled one stands for.
pub(crate) fn weight(size: u32, unit: u64) -> f64 {
    (unit as f64 / f64::from(size)).max(1.0)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sighting {
    First,
    Again,
    Changed,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    table: TableId,
    partition: Option<u32>,
    size: u32,
    version: u32,
    last_step: u32,
    /// The most doublings since the last use, which set its chance of still being here.
    doublings: u8,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ledger {
    entries: HashMap<u64, Entry>,
    max_entries: usize,
    finest_unit: u64,
    doublings: u8,
}

impl Ledger {
    pub(super) fn new(max_entries: usize, finest_unit: u64) -> Self {
        Self { entries: HashMap::new(), max_entries, finest_unit, doublings: 0 }
    }

    pub(super) fn unit(&self) -> u64 {
        self.unit_after(self.doublings)
    }

    fn unit_after(&self, doublings: u8) -> u64 {
        self.finest_unit.saturating_mul(1u64.checked_shl(doublings.into()).unwrap_or(u64::MAX))
    }

    pub(super) fn see(
        &mut self,
        item: Item,
        table: TableId,
        partition: Option<u32>,
        step: u64,
    ) -> Sighting {
        let Item { hash, size, version } = item;
        let entry = Entry {
            table,
            partition,
            size,
            version,
            last_step: step as u32,
            doublings: self.doublings,
        };
        let sighting = match self.entries.insert(hash, entry) {
            None => Sighting::First,
            Some(old) if (old.size, old.version) == (size, version) => Sighting::Again,
            Some(old) if old.size == size && [old.version, version].contains(&UNKNOWN_VERSION) => {
                Sighting::Again
            }
            Some(_) => Sighting::Changed,
        };
        self.thin(self.max_entries - 1);
        sighting
    }

    /// Makes the sample coarser until it has at most so many entries.
    pub(super) fn thin(&mut self, entries: usize) {
        while self.entries.len() > entries && self.unit() < u64::MAX {
            self.doublings += 1;
            let (unit, doublings) = (self.unit(), self.doublings);
            self.entries.retain(|hash, entry| {
                entry.doublings = entry.doublings.max(doublings);
                is_sampled(*hash, entry.size, unit)
            });
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The longest unused first.
    pub(super) fn items(&self) -> Vec<(TableId, Item)> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_unstable_by_key(|(hash, entry)| (entry.last_step, **hash));
        let item = |hash, it: &Entry| Item { hash, size: it.size, version: it.version };
        entries.into_iter().map(|(hash, entry)| (entry.table, item(*hash, entry))).collect()
    }

    pub(super) fn forget(&mut self, hash: u64) {
        self.entries.remove(&hash);
    }

    pub(super) fn expire(&mut self, first_step: u64) {
        self.entries.retain(|_, entry| u64::from(entry.last_step) >= first_step);
        if self.entries.len() < self.max_entries / 8 {
            self.doublings = self.doublings.saturating_sub(1);
        }
    }

    pub(super) fn amounts(&self) -> impl Iterator<Item = (TableId, Option<u32>, f64)> {
        self.entries.values().map(|entry| {
            let amount = self.unit_after(entry.doublings).max(entry.size.into());
            (entry.table, entry.partition, amount as f64)
        })
    }
}
