//! What a partition holds: its entries by region, found by key, and their files, found by id or
//! by label. The tables hold only 32-bit slots, which keeps an entry with a file of its own under
//! 100 bytes.
//!
//! - A key has at most one entry that is being written or live, and a label at most one file.
//! - A file exists while it has such an entry.
//! - A change to a live entry marks its summary block as dirty.

use std::collections::BTreeSet;
use std::ops::Range;

use hashbrown::HashTable;
use slab::Slab;
use xxhash_rust::xxh3::xxh3_64;

use super::region::{Entry, EntryId, Region, State};
use crate::format::{EntryAddress, Record, Superblock};
use crate::{BLOCK_BYTES, File, FileId, Label, PageKey};

/// A [`File`] without what only an open one needs.
struct Named {
    id: FileId,
    label: Label,
}

struct FileRecord {
    file: Named,
    cached_at: u32,
    entries: u32,
}

pub(super) struct Index {
    pub volume: Superblock,
    pub partition: u32,
    pub regions: Vec<Region>,
    /// Summary blocks, by region, that differ from the disk's.
    pub dirty: BTreeSet<(u32, u16)>,
    pub live_pages: u64,
    pub live_bytes: u64,
    /// Taken by entries that died, and not yet reclaimed.
    pub dead_blocks: u64,
    files: Slab<FileRecord>,
    by_id: HashTable<u32>,
    by_label: HashTable<u32>,
    by_key: HashTable<EntryId>,
}

fn id_hash(id: FileId) -> u64 {
    xxh3_64(&id.0)
}

fn page_hash(file: u32, page: u32) -> u64 {
    xxh3_64(&(u64::from(file) << 32 | u64::from(page)).to_le_bytes())
}

impl Index {
    pub fn new(volume: Superblock, partition: u32) -> Self {
        Self {
            volume,
            partition,
            regions: (0..volume.geometry.regions).map(|_| Region::default()).collect(),
            dirty: BTreeSet::new(),
            live_pages: 0,
            live_bytes: 0,
            dead_blocks: 0,
            files: Slab::new(),
            by_id: HashTable::new(),
            by_label: HashTable::new(),
            by_key: HashTable::new(),
        }
    }

    /// Where a block of a region lies in the volume.
    pub fn offset(&self, region: u32, block: u32) -> u64 {
        self.volume.geometry.region_start(self.partition, region)
            + u64::from(block) * BLOCK_BYTES as u64
    }

    pub fn address(&self, id: EntryId, key: PageKey) -> EntryAddress {
        let &Entry { bytes, block, .. } = self.entry(id);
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
        self.find_page(self.slot_of(key.file)?, key.page)
    }

    /// The entry must be indexed, as for `record`.
    pub fn label(&self, id: EntryId) -> &Label {
        &self.files[self.entry(id).file as usize].file.label
    }

    pub fn record(&self, id: EntryId) -> Record {
        let &Entry { file, page, bytes, block, .. } = self.entry(id);
        let FileRecord { file, cached_at, .. } = &self.files[file as usize];
        let file = File::new(file.id, file.label.clone());
        Record { file, cached_at: *cached_at, page, bytes, block }
    }

    /// Indexes the unindexed entry `id`, as being written. Its key must have no other entry.
    pub fn add(&mut self, id: EntryId, file: &File, cached_at: u32) {
        let slot = self.slot_of(file.id).unwrap_or_else(|| self.add_file(file, cached_at));
        self.files[slot as usize].entries += 1;
        let entry = self.entry_mut(id);
        (entry.file, entry.state) = (slot, State::Writing);
        let hash = |id: &EntryId| page_hash(id.of(&self.regions).file, id.of(&self.regions).page);
        self.by_key.insert_unique(hash(&id), id, hash);
    }

    /// The entry's write has completed.
    pub fn publish(&mut self, id: EntryId) {
        self.entry_mut(id).state = State::Live;
        let bytes = self.entry(id).bytes;
        self.regions[id.region() as usize].live_blocks += EntryAddress::blocks_for(bytes);
        self.live_pages += 1;
        self.live_bytes += u64::from(bytes);
        self.label(id).folder.add(bytes);
        self.mark_dirty(id);
    }

    /// Makes the unindexed entry `to` the live copy of `from`.
    pub fn relocate(&mut self, from: EntryId, to: EntryId) {
        let (Record { file, cached_at, .. }, used) = (self.record(from), self.entry(from).used);
        self.kill(from);
        self.add(to, &file, cached_at);
        self.entry_mut(to).used = used;
        self.publish(to);
    }

    /// Does nothing to an entry that is not indexed.
    pub fn kill(&mut self, id: EntryId) {
        let &Entry { file, page, bytes, state, .. } = self.entry(id);
        match state {
            State::Unindexed => return,
            State::Writing => {}
            State::Live => {
                let region = &mut self.regions[id.region() as usize];
                region.live_blocks -= EntryAddress::blocks_for(bytes);
                region.dead_blocks += EntryAddress::blocks_for(bytes);
                self.dead_blocks += u64::from(EntryAddress::blocks_for(bytes));
                self.live_pages -= 1;
                self.live_bytes -= u64::from(bytes);
                self.label(id).folder.subtract(bytes);
                self.mark_dirty(id);
            }
        }
        self.entry_mut(id).state = State::Unindexed;
        self.regions[id.region() as usize].clean = false;
        remove(&mut self.by_key, page_hash(file, page), id);
        self.files[file as usize].entries -= 1;
        if self.files[file as usize].entries == 0 {
            let gone = self.files.remove(file as usize).file;
            remove(&mut self.by_id, id_hash(gone.id), file);
            remove(&mut self.by_label, gone.label.path_hash, file);
        }
    }

    /// `file` is what its label names now: another version there dies, and its own pages under
    /// another label move.
    pub fn claim(&mut self, file: &File) {
        self.retire_other_version(file);
        let Some(slot) = self.slot_of(file.id) else { return };
        let old = self.files[slot as usize].file.label.clone();
        if old == file.label {
            return;
        }
        for id in self.entries_of(slot) {
            let &Entry { bytes, state, .. } = self.entry(id);
            if state == State::Live {
                old.folder.subtract(bytes);
                file.label.folder.add(bytes);
                self.mark_dirty(id);
            }
        }
        remove(&mut self.by_label, old.path_hash, slot);
        self.files[slot as usize].file.label = file.label.clone();
        self.index_label(slot);
    }

    /// Kills the file under `label`, if `selects` says so of its id and the time it was cached.
    pub fn kill_labelled(&mut self, label: &Label, selects: impl Fn(FileId, u32) -> bool) {
        let record = |slot: u32| &self.files[slot as usize];
        let found = self.by_label.find(label.path_hash, |&slot| record(slot).file.label == *label);
        if let Some(&slot) = found
            && selects(record(slot).file.id, record(slot).cached_at)
        {
            self.entries_of(slot).into_iter().for_each(|id| self.kill(id));
        }
    }

    /// Kills every file that `selects` picks by its id, its label and the time it was cached.
    pub fn kill_files(&mut self, selects: &dyn Fn(FileId, &Label, u32) -> bool) {
        let mut picked = vec![false; self.files.capacity()];
        for (slot, record) in &self.files {
            picked[slot] = selects(record.file.id, &record.file.label, record.cached_at);
        }
        let ids = self.by_key.iter().filter(|&&id| picked[self.entry(id).file as usize]);
        ids.copied().collect::<Vec<_>>().into_iter().for_each(|id| self.kill(id));
    }

    pub fn kill_version(&mut self, id: FileId) {
        let entries = self.slot_of(id).map(|slot| self.entries_of(slot));
        entries.into_iter().flatten().for_each(|entry| self.kill(entry));
    }

    pub fn label_of(&self, id: FileId) -> Option<&Label> {
        Some(&self.files[self.slot_of(id)? as usize].file.label)
    }

    pub fn cached_at(&self, id: FileId) -> Option<u32> {
        Some(self.files[self.slot_of(id)? as usize].cached_at)
    }

    pub fn cached_under(&self, id: FileId, path_hash: u64) -> Option<u32> {
        let record = &self.files[self.slot_of(id)? as usize];
        (record.file.label.path_hash == path_hash).then_some(record.cached_at)
    }

    /// Gives each file's label, the time it was cached and its bytes.
    pub fn visit_files(&self, visit: &mut dyn FnMut(&Label, u32, u64)) {
        let mut bytes = vec![0; self.files.capacity()];
        for entry in self.by_key.iter().map(|&id| self.entry(id)) {
            bytes[entry.file as usize] += u64::from(entry.bytes);
        }
        for (slot, record) in &self.files {
            visit(&record.file.label, record.cached_at, bytes[slot]);
        }
    }

    pub fn live_among(
        &self,
        region: u32,
        positions: Range<usize>,
    ) -> impl Iterator<Item = EntryId> {
        let ids = positions.map(move |position| EntryId::new(region, position));
        ids.filter(|&id| self.entry(id).state == State::Live)
    }

    pub fn live_in(&self, region: u32) -> impl Iterator<Item = EntryId> {
        self.live_among(region, 0..self.regions[region as usize].entries.len())
    }

    pub fn shrink_to_fit(&mut self) {
        self.files.shrink_to_fit();
    }

    pub fn heap_bytes(&self) -> usize {
        self.regions.iter().map(Region::heap_bytes).sum::<usize>()
            + self.files.capacity() * size_of::<FileRecord>()
            + self.by_id.allocation_size()
            + self.by_label.allocation_size()
            + self.by_key.allocation_size()
    }

    fn retire_other_version(&mut self, file: &File) {
        self.kill_labelled(&file.label, |id, _| id != file.id);
    }

    fn mark_dirty(&mut self, id: EntryId) {
        let block = self.regions[id.region() as usize].summary_block_of(id.position());
        self.dirty.insert((id.region(), block));
    }

    fn slot_of(&self, id: FileId) -> Option<u32> {
        self.by_id.find(id_hash(id), |&slot| self.files[slot as usize].file.id == id).copied()
    }

    fn find_page(&self, file: u32, page: u32) -> Option<EntryId> {
        let wanted = |&id: &EntryId| (self.entry(id).file, self.entry(id).page) == (file, page);
        self.by_key.find(page_hash(file, page), wanted).copied()
    }

    /// Files keep no list of their pages. Trying page numbers in order finds those of an ordinary
    /// file at once; only a huge, sparsely cached one needs a scan.
    fn entries_of(&self, slot: u32) -> Vec<EntryId> {
        let count = self.files[slot as usize].entries as usize;
        let numbers = 0..self.by_key.len() as u32;
        let ids: Vec<_> =
            numbers.filter_map(|page| self.find_page(slot, page)).take(count).collect();
        if ids.len() == count {
            return ids;
        }
        self.by_key.iter().copied().filter(|&id| self.entry(id).file == slot).collect()
    }

    fn add_file(&mut self, file: &File, cached_at: u32) -> u32 {
        self.retire_other_version(file);
        if self.files.len() == self.files.capacity() {
            // Doubling would leave up to 40 unused bytes a file.
            self.files.reserve_exact(self.files.len() / 8 + 16);
        }
        let file = Named { id: file.id, label: file.label.clone() };
        let slot = self.files.insert(FileRecord { file, cached_at, entries: 0 }) as u32;
        let hash = |&slot: &u32| id_hash(self.files[slot as usize].file.id);
        self.by_id.insert_unique(hash(&slot), slot, hash);
        self.index_label(slot);
        slot
    }

    fn index_label(&mut self, slot: u32) {
        let hash = |&slot: &u32| self.files[slot as usize].file.label.path_hash;
        self.by_label.insert_unique(hash(&slot), slot, hash);
    }
}

fn remove<T: PartialEq>(table: &mut HashTable<T>, hash: u64, value: T) {
    let Ok(found) = table.find_entry(hash, |held| *held == value) else {
        panic!("the index lost track of a record");
    };
    found.remove();
}
