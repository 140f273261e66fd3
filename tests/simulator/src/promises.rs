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

struct Promise {
    pages: BTreeSet<PageKey>,
    /// The disks whose purge tables have it.
    witnesses: Disks,
    /// The disks that may still list its pages.
    stale: Disks,
}

#[derive(Default)]
pub struct Promises {
    /// Inserted at some time, and so worth purging.
    inserted: BTreeSet<PageKey>,
    purges: Vec<Promise>,
}

impl Promises {
    pub fn insert(&mut self, key: PageKey) {
        self.inserted.insert(key);
        self.purges.iter_mut().for_each(|promise| _ = promise.pages.remove(&key));
    }

    pub fn begin(&mut self, keys: impl Iterator<Item = PageKey>, disks: usize) -> PurgeId {
        let pages = keys.filter(|key| self.inserted.contains(key)).collect();
        self.purges.push(Promise { pages, witnesses: Disks::new(), stale: (0..disks).collect() });
        PurgeId(self.purges.len() - 1)
    }

    pub fn acknowledge(&mut self, purge: PurgeId, witnesses: Disks) {
        let promise = &mut self.purges[purge.0];
        promise.stale.retain(|disk| !witnesses.contains(disk));
        promise.witnesses = witnesses;
    }

    /// Those that have not been inserted again.
    pub fn pages(&self, purge: PurgeId) -> BTreeSet<PageKey> {
        self.purges[purge.0].pages.clone()
    }

    pub fn forbids(&self, key: PageKey) -> bool {
        self.purges.iter().any(|promise| promise.pages.contains(&key))
    }

    pub fn forbidden(&self) -> BTreeSet<PageKey> {
        self.purges.iter().flat_map(|promise| promise.pages.iter().copied()).collect()
    }

    /// Its table is gone, or could not be read and may be overwritten.
    pub fn lose_witness(&mut self, disk: usize) {
        self.purges.iter_mut().for_each(|promise| _ = promise.witnesses.remove(&disk));
    }

    /// Lets go of the purges that these disks cannot know about.
    pub fn mount(&mut self, disks: &Disks) {
        self.purges.retain(|promise| {
            !promise.pages.is_empty()
                && (promise.stale.is_disjoint(disks) || !promise.witnesses.is_disjoint(disks))
        });
    }

    pub fn release_all(&mut self) {
        self.purges.clear();
    }
}
