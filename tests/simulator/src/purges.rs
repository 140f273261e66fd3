//! The purges that the engine must honour, and for how long.
//!
//! A purge holds at once for the rest of its boot. After that it holds for each disk that was in
//! service throughout, and for any other that is mounted beside one of those. Nothing can tell a
//! disk that comes back alone what it missed.

use std::collections::BTreeSet;

use ringcache_engine::PageKey;

pub type Disks = BTreeSet<usize>;

#[derive(Clone, Copy)]
pub struct PurgeId(usize);

struct Purge {
    pages: BTreeSet<PageKey>,
    /// The disks whose purge tables have it.
    recorded_on: Disks,
    /// The disks that may still list its pages.
    stale: Disks,
}

#[derive(Default)]
pub struct PurgeModel {
    /// Inserted at some time, and so worth purging.
    inserted: BTreeSet<PageKey>,
    purges: Vec<Purge>,
    /// How many are from earlier boots.
    earlier: usize,
}

impl PurgeModel {
    pub fn insert(&mut self, key: PageKey) {
        self.inserted.insert(key);
        self.purges.iter_mut().for_each(|purge| _ = purge.pages.remove(&key));
    }

    pub fn begin(&mut self, keys: impl Iterator<Item = PageKey>, disks: usize) -> PurgeId {
        let pages = keys.filter(|key| self.inserted.contains(key)).collect();
        self.purges.push(Purge { pages, recorded_on: Disks::new(), stale: (0..disks).collect() });
        PurgeId(self.purges.len() - 1)
    }

    pub fn acknowledge(&mut self, purge: PurgeId, recorded_on: Disks) {
        let purge = &mut self.purges[purge.0];
        purge.stale.retain(|disk| !recorded_on.contains(disk));
        purge.recorded_on = recorded_on;
    }

    /// Those that have not been inserted again.
    pub fn pages(&self, purge: PurgeId) -> BTreeSet<PageKey> {
        self.purges[purge.0].pages.clone()
    }

    pub fn forbids(&self, key: PageKey) -> bool {
        self.purges.iter().any(|purge| purge.pages.contains(&key))
    }

    pub fn forbidden(&self) -> BTreeSet<PageKey> {
        self.purges.iter().flat_map(|purge| purge.pages.iter().copied()).collect()
    }

    /// Its table is gone, or could not be read and may be overwritten.
    pub fn lose_table(&mut self, disk: usize) {
        self.purges.iter_mut().for_each(|purge| _ = purge.recorded_on.remove(&disk));
    }

    pub fn boot(&mut self, disks: &Disks) {
        self.purges.retain(|purge| !purge.pages.is_empty());
        self.earlier = self.purges.len();
        self.mount(disks);
    }

    /// Lets go of the earlier boots' purges that these disks cannot know about.
    pub fn mount(&mut self, disks: &Disks) {
        for purge in &mut self.purges[..self.earlier] {
            if !purge.stale.is_disjoint(disks) && purge.recorded_on.is_disjoint(disks) {
                purge.pages.clear();
            }
        }
    }

    pub fn release_all(&mut self) {
        self.purges.iter_mut().for_each(|purge| purge.pages.clear());
    }
}
