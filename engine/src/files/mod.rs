//! Every file that has a page in memory, on a disk or on its way there: found by version, by label
//! or by folder, without a visit to any other.
//!
//! - A record is one version under one label. It lives while a page refers to it.
//! - A page takes its reference under its own lock, so whoever learns of the page here finds it there.
//! - Locks are taken in this order: a partition or a memory tier, a shard, a folder, the tree.

mod chunks;
mod purges;
mod record;
mod recovery;
mod tree;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_64;

use self::chunks::{Chunks, MAX_ITEMS};
use self::purges::RecentPurges;
pub(crate) use self::purges::RunningPurge;
pub use self::purges::Scope;
use self::record::{FIRST_PAGES, FirstPages, Record};
use self::tree::Tree;
use crate::folder::Members;
use crate::label::PurgesPassed;
use crate::lock::{Mutex, MutexGuard};
use crate::memory::prefetch;
use crate::striped::Padded;
use crate::table::Table;
use crate::{File, FileId, Folder, Folders, Label, PageKey, Prefix};

const SHARDS: usize = 256;
/// A shard takes so many records at once.
const RUN: u32 = 16;
/// With its key, in a B-tree that is two thirds full.
const LATER_PAGES_BYTES: usize = 36;

/// A page's reference to its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot(u32);

/// A file as the cache has it.
#[derive(Clone, Debug)]
pub struct CachedFile {
    pub id: FileId,
    pub label: Label,
    /// The Unix second when its first page was.
    pub cached_at: u32,
}

pub struct Files {
    pub folders: Folders,
    records: Chunks<Record>,
    records_taken: AtomicU32,
    /// The files that the disks which are being mounted seem to have.
    expected: AtomicUsize,
    /// Of the folders' tables.
    member_bytes: AtomicUsize,
    shards: Box<[Padded<Mutex<Shard>>]>,
    tree: Tree,
    purges: RecentPurges,
}

#[derive(Default)]
struct Shard {
    by_id: Table,
    /// By slot and by the page's number over 64.
    later_pages: BTreeMap<(Slot, u32), LaterPages>,
    first_free: u32,
    free: u32,
}

#[derive(Default)]
struct LaterPages {
    /// Those that it has had.
    bits: u64,
    references: u32,
}

impl Default for Files {
    fn default() -> Self {
        let (folders, records, records_taken, expected, member_bytes, tree, purges) =
            Default::default();
        let shards = (0..SHARDS).map(|_| Padded::default()).collect();
        Self { folders, records, records_taken, expected, member_bytes, shards, tree, purges }
    }
}

impl Files {
    /// It counts as open before a purge that is running.
    pub(crate) fn open(&self, id: FileId, label: Label) -> File {
        File { purges_before: PurgesPassed(self.purges.finished().into()), ..File::new(id, label) }
    }

    pub(crate) fn is_purged(&self, file: &File) -> bool {
        self.purges.cover(file)
    }

    /// Waits for the one before. Once this returns, no file in `scope` that is open gains a page.
    pub(crate) fn begin_purge(&self, scope: Arc<Scope>) -> RunningPurge<'_> {
        let running = self.purges.begin(scope);
        // Whoever has not seen it is still in a shard.
        self.shards.iter().for_each(|shard| drop(shard.0.lock()));
        running
    }

    pub(crate) fn pause_purges(&self) -> MutexGuard<'_, ()> {
        self.purges.pause()
    }

    /// A reference for one page. `None` if the file was purged since it was opened.
    pub(crate) fn acquire(&self, file: &File, page: u32, now: u32) -> Option<Slot> {
        let mut shard = self.shard(file.id);
        (!self.is_purged(file)).then(|| self.add_page(&mut shard, file, page, now, false))?
    }

    pub(crate) fn release(&self, slot: Slot, page: u32) {
        let record = self.record(slot);
        let shard = &mut *self.shard(record.id());
        let mut first = record.first_pages();
        if page < FIRST_PAGES {
            first = first.with_one_less();
        } else {
            let later = shard.later_pages.get_mut(&(slot, page / 64)).expect("a page's word");
            later.references -= 1;
            if later.references == 0 {
                shard.later_pages.remove(&(slot, page / 64));
                first = first.with_later(shard.later_pages_of(slot).next().is_some());
            }
        }
        record.set_first_pages(first);
        if first.is_unused() {
            self.remove(shard, slot);
        }
    }

    /// The caller holds a reference, as for the next two.
    pub(crate) fn id(&self, slot: Slot) -> FileId {
        self.record(slot).id()
    }

    pub(crate) fn label(&self, slot: Slot) -> Label {
        let record = self.record(slot);
        Label { folder: self.tree.get(record.folder.load(Relaxed)), path_hash: record.path_hash() }
    }

    pub(crate) fn describe(&self, slot: Slot) -> CachedFile {
        let cached_at = self.record(slot).cached_at.load(Relaxed);
        CachedFile { id: self.id(slot), label: self.label(slot), cached_at }
    }

    pub(crate) fn count_disk_bytes(&self, folder: &Arc<Folder>, change: i64) {
        self.tree.count_bytes(folder, change);
    }

    /// Once for each label that it is under. Only a move that is not complete leaves several.
    pub(crate) fn find(&self, id: FileId) -> Vec<CachedFile> {
        self.slots_of(&self.shard(id), id).map(|slot| self.describe(slot)).collect()
    }

    /// The version's pages, and perhaps some that have gone. With `except`, only those under
    /// another label.
    pub(crate) fn pages_of(
        &self,
        id: FileId,
        except: Option<&Label>,
    ) -> impl Iterator<Item = PageKey> + use<> {
        let (shard, mut words) = (self.shard(id), BTreeMap::<u32, u64>::new());
        let is_wanted = |slot: &Slot| except.is_none_or(|label| !self.has_label(*slot, label));
        for slot in self.slots_of(&shard, id).filter(is_wanted) {
            let first = self.record(slot).first_pages();
            *words.entry(0).or_default() |= first.bits();
            for (word, bits) in shard.later_pages_of(slot).take_while(|_| first.has_later()) {
                *words.entry(word).or_default() |= bits;
            }
        }
        words.into_iter().flat_map(move |(word, bits)| {
            let set = (0..64).filter(move |bit| bits >> bit & 1 == 1);
            set.map(move |bit| PageKey { file: id, page: word * 64 + bit })
        })
    }

    /// The versions under the file's label, but for its own.
    pub(crate) fn replaced_by(&self, File { id, label, .. }: &File) -> Vec<FileId> {
        let members = self.members(&label.folder);
        let records = members.files.candidates(label.path_hash).map(|it| self.record(Slot(it)));
        let named = records.filter(|record| record.path_hash() == label.path_hash);
        named.map(Record::id).filter(|other| other != id).collect()
    }

    pub(crate) fn named(&self, label: &Label) -> Vec<CachedFile> {
        let members = self.members(&label.folder);
        let slots = members.files.candidates(label.path_hash).map(Slot);
        let named = slots.filter(|slot| self.record(*slot).path_hash() == label.path_hash);
        named.map(|slot| self.describe(slot)).collect()
    }

    /// Those that it had at the call and still has. It holds no lock between two of them.
    pub(crate) fn in_folder(&self, folder: Arc<Folder>) -> impl Iterator<Item = CachedFile> {
        let slots: Vec<_> = self.members(&folder).files.iter().map(Slot).collect();
        slots.into_iter().filter_map(move |slot| {
            let (members, record) = (self.members(&folder), self.record(slot));
            let is_member = members.files.candidates(record.path_hash()).any(|it| it == slot.0);
            is_member.then(|| self.describe(slot))
        })
    }

    pub(crate) fn folders_under(&self, prefix: &Prefix) -> impl Iterator<Item = Arc<Folder>> {
        self.tree.under(prefix)
    }

    pub(crate) fn under(&self, prefix: &Prefix) -> impl Iterator<Item = CachedFile> {
        let named = self.named(&self.folders.label(prefix.as_str()));
        named.into_iter().chain(self.folders_under(prefix).flat_map(|it| self.in_folder(it)))
    }

    /// The folders that have pages on disk.
    pub fn folders_on_disk(&self) -> Vec<Arc<Folder>> {
        self.folders_under(&Prefix::new("")).filter(|folder| folder.disk_bytes() > 0).collect()
    }

    pub(crate) fn folder_changes(&self, from_zero: bool, visit: &mut dyn FnMut(&Folder, i64)) {
        self.tree.changes(from_zero, visit);
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let shards = self.shards.iter().map(|shard| shard.0.lock()).map(|shard| {
            let later_bytes = shard.later_pages.len() * LATER_PAGES_BYTES;
            shard.by_id.heap_bytes() + later_bytes
        });
        shards.sum::<usize>()
            + self.member_bytes.load(Relaxed)
            + Chunks::<Record>::heap_bytes(self.records_taken.load(Relaxed))
            + self.tree.heap_bytes()
            + self.folders.heap_bytes()
    }

    fn add_page(
        &self,
        shard: &mut Shard,
        file: &File,
        page: u32,
        time: u32,
        is_recovered: bool,
    ) -> Option<Slot> {
        let (mut own, mut cached_at) = (None, time);
        for slot in self.slots_of(shard, file.id) {
            // A move does not make a file any younger.
            cached_at = cached_at.min(self.record(slot).cached_at.load(Relaxed));
            own = own.or(self.has_label(slot, &file.label).then_some(slot));
        }
        let slot = own.or_else(|| self.add(shard, file, cached_at, is_recovered))?;
        let record = self.record(slot);
        record.cached_at.store(cached_at, Relaxed);
        if page < FIRST_PAGES {
            record.set_first_pages(record.first_pages().with(page)?);
        } else {
            let later = shard.later_pages.entry((slot, page / 64)).or_default();
            later.bits |= 1 << (page % 64);
            later.references += 1;
            record.set_first_pages(record.first_pages().with_later(true));
        }
        Some(slot)
    }

    /// `None` past 2^30 files.
    fn add(
        &self,
        shard: &mut Shard,
        File { id, label, .. }: &File,
        time: u32,
        is_recovered: bool,
    ) -> Option<Slot> {
        if shard.free == 0 {
            let next = |taken| (taken < MAX_ITEMS).then_some(taken + RUN);
            let first = self.records_taken.fetch_update(Relaxed, Relaxed, next).ok()?;
            (first..first + RUN).rev().for_each(|slot| self.free(shard, Slot(slot)));
        }
        let (slot, record) = (Slot(shard.first_free), self.records.get(shard.first_free));
        (shard.first_free, shard.free) = (record.state.load(Relaxed), shard.free - 1);
        record.name(*id, label.path_hash);
        record.cached_at.store(time, Relaxed);
        record.set_first_pages(FirstPages::default());
        shard.by_id.insert(id_hash(*id), slot.0, |it| id_hash(self.id(Slot(it))));

        let mut members = label.folder.members.lock();
        if members.files.is_empty() && members.recovered.is_empty() {
            self.tree.add(&label.folder);
        }
        record.folder.store(label.folder.number.load(Relaxed), Relaxed);
        match is_recovered {
            true => members.recovered.push(slot.0),
            false => self.file_members(&mut members.files, &[slot.0]),
        }
        Some(slot)
    }

    fn members<'a>(&self, folder: &'a Folder) -> MutexGuard<'a, Members> {
        let mut members = folder.members.lock();
        let recovered = std::mem::take(&mut members.recovered);
        self.file_members(&mut members.files, &recovered);
        members
    }

    fn file_members(&self, table: &mut Table, slots: &[u32]) {
        let (before, hash) = (table.heap_bytes(), |it| self.record(Slot(it)).path_hash());
        if slots.len() > 1 {
            table.reserve(table.len() + slots.len(), hash);
        }
        for batch in slots.chunks(RUN as usize) {
            batch.iter().for_each(|&slot| prefetch(self.record(Slot(slot))));
            batch.iter().for_each(|&slot| table.insert(hash(slot), slot, hash));
        }
        if table.heap_bytes() > before {
            self.member_bytes.fetch_add(table.heap_bytes() - before, Relaxed);
        }
    }

    fn remove(&self, shard: &mut Shard, slot: Slot) {
        let Label { folder, path_hash } = self.label(slot);
        let mut members = self.members(&folder);
        members.files.remove(path_hash, slot.0);
        if members.files.is_empty() {
            self.member_bytes.fetch_sub(std::mem::take(&mut members.files).heap_bytes(), Relaxed);
            self.tree.remove(&folder);
        }
        shard.by_id.remove(id_hash(self.id(slot)), slot.0);
        self.free(shard, slot);
    }

    fn free(&self, shard: &mut Shard, slot: Slot) {
        self.record(slot).state.store(shard.first_free, Relaxed);
        (shard.first_free, shard.free) = (slot.0, shard.free + 1);
    }

    fn slots_of<'a>(&'a self, shard: &'a Shard, id: FileId) -> impl Iterator<Item = Slot> {
        shard.by_id.candidates(id_hash(id)).map(Slot).filter(move |slot| self.id(*slot) == id)
    }

    fn has_label(&self, slot: Slot, label: &Label) -> bool {
        let record = self.record(slot);
        record.path_hash() == label.path_hash
            && record.folder.load(Relaxed) == label.folder.number.load(Relaxed)
    }

    fn record(&self, slot: Slot) -> &Record {
        self.records.get(slot.0)
    }

    fn shard(&self, id: FileId) -> MutexGuard<'_, Shard> {
        self.shards[shard_of(id)].0.lock()
    }
}

impl Shard {
    fn later_pages_of(&self, slot: Slot) -> impl Iterator<Item = (u32, u64)> {
        let words = self.later_pages.range((slot, 0)..=(slot, u32::MAX));
        words.map(|((_, word), later)| (*word, later.bits))
    }
}

fn shard_of(id: FileId) -> usize {
    (id_hash(id) >> 32) as usize % SHARDS
}

fn id_hash(id: FileId) -> u64 {
    xxh3_64(&id.0)
}
