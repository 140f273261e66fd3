//! What a partition holds: its entries by region, found by key.
//!
//! - A key has at most one entry that is being written or live, and that refers to its file.
//! - A change to a live entry marks its summary block as dirty.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::region::{Entry, EntryId, Region, State};
use crate::files::Slot;
use crate::format::{EntryAddress, Record, Superblock};
use crate::table::Table;
use crate::{BLOCK_BYTES, CachedFile, File, Files, Label, PageKey};

/// What a region's two lists take from the allocator, beside its entries.
const REGION_LIST_BYTES: usize = 32;

pub(super) struct Index {
    pub volume: Superblock,
    pub partition: u32,
    pub files: Arc<Files>,
    pub regions: Vec<Region>,
    /// Summary blocks, by region, that differ from the disk's.
    pub dirty: BTreeSet<(u32, u16)>,
    /// Those of them that may list a copy for the first time.
    pub moved_to: BTreeSet<(u32, u16)>,
    pub live_pages: u64,
    pub live_bytes: u64,
    /// Taken by entries that died, and not yet reclaimed.
    pub dead_blocks: u64,
    /// All regions' readers and writers.
    pub pins: u64,
    /// In all regions, dead ones too.
    entries: usize,
    by_key: Table,
}

impl Index {
    pub fn new(volume: Superblock, partition: u32, files: Arc<Files>, entries: usize) -> Self {
        Self {
            volume,
            partition,
            files,
            regions: (0..volume.geometry.regions).map(|_| Region::default()).collect(),
            dirty: BTreeSet::new(),
            moved_to: BTreeSet::new(),
            live_pages: 0,
            live_bytes: 0,
            dead_blocks: 0,
            pins: 0,
            entries: 0,
            by_key: Table::with_capacity(entries),
        }
    }

    /// Where a block of a region lies in the volume.
    pub fn offset(&self, region: u32, block: u32) -> u64 {
        self.volume.geometry.region_start(self.partition, region)
            + u64::from(block) * BLOCK_BYTES as u64
    }

    pub fn address(&self, id: EntryId, key: PageKey) -> EntryAddress {
        let (bytes, block) = (self.entry(id).bytes, self.entry(id).block());
        let stamp = self.regions[id.region() as usize].stamp;
        let offset = self.offset(id.region(), block.into());
        EntryAddress { volume: self.volume.id, stamp, key, bytes, offset }
    }

    pub fn entry(&self, id: EntryId) -> &Entry {
        id.of(&self.regions)
    }

    pub fn entry_mut(&mut self, id: EntryId) -> &mut Entry {
        &mut self.regions[id.region() as usize].entries[id.position()]
    }

    pub fn find(&self, key: PageKey) -> Option<EntryId> {
        self.by_key.candidates(key.digest()).map(EntryId).find(|id| self.key(*id) == key)
    }

    /// Before a [`find`](Self::find).
    pub fn prefetch(&self, key: PageKey) {
        self.by_key.prefetch(key.digest());
    }

    /// The entry must be indexed, as for `label` and `record`.
    pub fn key(&self, id: EntryId) -> PageKey {
        key_of(id.of(&self.regions), &self.files)
    }

    pub fn label(&self, id: EntryId) -> Label {
        self.files.label(self.entry(id).file)
    }

    pub fn record(&self, id: EntryId) -> Record {
        let entry = self.entry(id);
        self.record_of(entry.file, entry.page, entry.bytes, entry.block())
    }

    pub fn record_of(&self, file: Slot, page: u32, bytes: u32, block: u16) -> Record {
        let CachedFile { id, label, cached_at } = self.files.describe(file);
        Record { file: File::new(id, label), cached_at, page, bytes, block }
    }

    /// An entry that is not indexed, at the region's end.
    pub fn push(&mut self, region: u32, page: u32, bytes: u32, block: u16) -> EntryId {
        self.entries += 1;
        self.regions[region as usize].push(region, page, bytes, block)
    }

    pub fn reset(&mut self, number: u32, empty: Region) {
        self.entries -= std::mem::replace(&mut self.regions[number as usize], empty).entries.len();
    }

    pub fn end_write(&mut self, id: EntryId) {
        self.regions[id.region() as usize].writers -= 1;
        self.pins -= 1;
    }

    /// Indexes the unindexed entry `id`, as being written, and gives it the reference to its file.
    /// Its key must have no other entry.
    pub fn add(&mut self, id: EntryId, file: Slot) {
        self.add_as(PageKey { file: self.files.id(file), page: self.entry(id).page }, id, file);
    }

    /// The same where the key is at hand, which saves a look at the file's record.
    pub fn add_as(&mut self, key: PageKey, id: EntryId, file: Slot) {
        self.entry_mut(id).file = file;
        self.entry_mut(id).set_state(State::Writing);
        let hash = |id| key_of(EntryId(id).of(&self.regions), &self.files).digest();
        self.by_key.insert(key.digest(), id.0, hash);
    }

    /// The entry's write has completed.
    pub fn publish(&mut self, id: EntryId) {
        self.make_live(id);
        self.note_change(id, 1);
    }

    /// Without a change to its folder's bytes or its summary.
    pub fn make_live(&mut self, id: EntryId) {
        self.entry_mut(id).set_state(State::Live);
        let bytes = self.entry(id).bytes;
        self.regions[id.region() as usize].live_blocks += EntryAddress::blocks_for(bytes);
        self.live_pages += 1;
        self.live_bytes += u64::from(bytes);
    }

    /// Makes the unindexed entry `to` the live copy of `from`.
    pub fn relocate(&mut self, from: EntryId, to: EntryId) {
        let (file, used) = (self.entry(from).file, self.entry(from).used());
        self.unindex(from);
        self.add(to, file);
        self.entry_mut(to).set_used(used);
        self.publish(to);
        self.moved_to.insert(self.summary_block_of(to));
    }

    /// Does nothing to an entry that is not indexed.
    pub fn kill(&mut self, id: EntryId) {
        if self.entry(id).state() != State::Unindexed {
            self.unindex(id);
            self.files.release(self.entry(id).file, self.entry(id).page);
        }
    }

    /// Gives the indexed entry this reference in place of its own, which is to the same version.
    pub fn refile(&mut self, id: EntryId, file: Slot) {
        let (old, is_live) = (self.entry(id).file, self.entry(id).state() == State::Live);
        if is_live {
            self.note_change(id, -1);
        }
        self.entry_mut(id).file = file;
        if is_live {
            self.note_change(id, 1);
        }
        self.files.release(old, self.entry(id).page);
    }

    pub fn live_among(
        &self,
        region: u32,
        positions: Range<usize>,
    ) -> impl Iterator<Item = EntryId> {
        let ids = positions.map(move |position| EntryId::new(region, position));
        ids.filter(|&id| self.entry(id).state() == State::Live)
    }

    pub fn live_in(&self, region: u32) -> impl Iterator<Item = EntryId> {
        self.live_among(region, 0..self.regions[region as usize].entries.len())
    }

    pub fn heap_bytes(&self) -> usize {
        self.regions.len() * (size_of::<Region>() + REGION_LIST_BYTES)
            + self.entries * size_of::<Entry>()
            + self.by_key.heap_bytes()
    }

    /// Leaves the reference to its file with the caller.
    fn unindex(&mut self, id: EntryId) {
        let bytes = self.entry(id).bytes;
        if self.entry(id).state() == State::Live {
            let region = &mut self.regions[id.region() as usize];
            region.live_blocks -= EntryAddress::blocks_for(bytes);
            region.dead_blocks += EntryAddress::blocks_for(bytes);
            self.dead_blocks += u64::from(EntryAddress::blocks_for(bytes));
            self.live_pages -= 1;
            self.live_bytes -= u64::from(bytes);
            self.note_change(id, -1);
        }
        self.entry_mut(id).set_state(State::Unindexed);
        self.regions[id.region() as usize].clean = false;
        self.by_key.remove(self.key(id).digest(), id.0);
    }

    /// A live entry has come to its folder, or with a `sign` of -1 has left it.
    fn note_change(&mut self, id: EntryId, sign: i64) {
        self.files.count_disk_bytes(&self.label(id).folder, sign * i64::from(self.entry(id).bytes));
        self.dirty.insert(self.summary_block_of(id));
    }

    fn summary_block_of(&self, id: EntryId) -> (u32, u16) {
        (id.region(), self.regions[id.region() as usize].summary_block_of(id.position()))
    }
}

fn key_of(entry: &Entry, files: &Files) -> PageKey {
    PageKey { file: files.id(entry.file), page: entry.page }
}
