//! One log of pages, as a state machine without I/O. Requests, completions and the time go in;
//! [`Command`]s come out. `F` is whatever the caller needs to carry out a write.
//!
//! - A region goes from free to open, sealed, reclaimed, erased and free again.
//! - It is reused only once nothing reads or writes it, and its old summary is zeroed on disk.
//! - A page is found only once its write has completed.

mod append;
mod index;
mod reclaim;
mod recover;
mod region;
mod scrub;
mod summaries;

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use self::append::OpenRegion;
use self::index::Index;
use self::reclaim::Victim;
pub use self::recover::RegionScan;
use self::region::{EntryId, State};
use self::scrub::Scrub;
pub use self::scrub::ScrubId;
pub use self::summaries::FlushId;
use self::summaries::Summaries;
use crate::format::{Place, Record, Stamp, SummaryBlock, Superblock};
use crate::policy::History;
use crate::{File, FileId, Label, PageKey};

pub(crate) const MAX_HITS: u8 = 3;

/// Says which files reclaim should keep, hit or not.
pub type Pinned = Arc<dyn Fn(&Label) -> bool + Send + Sync>;

pub enum Command<F> {
    Write {
        to: Place,
        fill: F,
    },
    /// Read and verify the page at `from`, then write it.
    Copy {
        from: Place,
        to: Place,
    },
    /// Write these blocks at these offsets; `None` is a block of zeros.
    Summaries(Vec<(u64, Option<SummaryBlock>)>),
    /// See to it that these bytes of the volume are zeros.
    Zero(Vec<Range<u64>>),
}

impl<F> Command<F> {
    pub fn written_bytes(&self) -> u64 {
        let blocks = match self {
            Self::Write { to, .. } | Self::Copy { to, .. } => Place::blocks_for(to.bytes) as usize,
            Self::Summaries(blocks) => blocks.len(),
            // Most are zeros already, and a purge must not use up the budget for new pages.
            Self::Zero(_) => 0,
        };
        (blocks * crate::BLOCK_BYTES) as u64
    }
}

/// Comes with a command, and goes back to [`Partition::complete`].
#[must_use]
pub struct Ticket(Task);

enum Task {
    Write { entry: EntryId, fill_number: u64 },
    Copy { from: EntryId, to: EntryId },
    Summaries,
    Scrub,
}

/// Keeps a page's region from being reused, until [`Partition::release`].
#[must_use]
pub struct Lease {
    pub place: Place,
    pub hits: u8,
    entry: EntryId,
}

struct Queued<F> {
    file: File,
    page: u32,
    bytes: u32,
    number: u64,
    fill: F,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub pages: u64,
    pub bytes: u64,
    pub index_bytes: u64,
    /// Reads and writes that hold a region.
    pub pins: u64,
}

pub struct Partition<F> {
    volume: Superblock,
    number: u32,
    index: Index,
    next_stamp: Stamp,
    free: Vec<u32>,
    open: Option<OpenRegion>,
    /// Oldest first.
    sealed: VecDeque<u32>,
    victim: Option<Victim>,
    erasing: Vec<u32>,
    /// The caller bounds this, by the memory that its fills hold.
    queue: VecDeque<Queued<F>>,
    queued_keys: HashSet<PageKey>,
    next_fill_number: u64,
    fills_in_flight: BTreeSet<u64>,
    summaries: Summaries,
    scrub: Scrub,
    pinned: Option<Pinned>,
    /// Kept here because its clocks run with this log.
    pub(crate) history: History,
}

impl<F> Partition<F> {
    pub fn empty(volume: Superblock, number: u32) -> Self {
        Self {
            volume,
            number,
            index: Index::new(volume.geometry.regions),
            next_stamp: Stamp::first_of(volume.epoch),
            free: (0..volume.geometry.regions).rev().collect(),
            open: None,
            sealed: VecDeque::new(),
            victim: None,
            erasing: Vec::new(),
            queue: VecDeque::new(),
            queued_keys: HashSet::new(),
            next_fill_number: 0,
            fills_in_flight: BTreeSet::new(),
            summaries: Summaries::default(),
            scrub: Scrub::default(),
            pinned: None,
            history: History::default(),
        }
    }

    /// `new_use` counts a hit.
    pub fn lookup(&mut self, key: PageKey, new_use: bool) -> Option<Lease> {
        let entry = self.live(key)?;
        let hits = self.count_hit(entry, new_use);
        self.index.regions[entry.region() as usize].readers += 1;
        Some(Lease { place: self.place(entry, key), hits, entry })
    }

    /// A page that was not `intact` is forgotten.
    pub fn release(&mut self, lease: Lease, intact: bool) {
        if !intact {
            self.index.kill(lease.entry);
        }
        self.index.regions[lease.entry.region() as usize].readers -= 1;
    }

    /// Counts a use that memory served. False if the page is neither here nor on its way.
    pub fn touch(&mut self, key: PageKey) -> bool {
        let entry = self.index.find(key).map(|entry| self.count_hit(entry, true));
        entry.is_some() || self.queued_keys.contains(&key)
    }

    pub fn contains(&self, key: PageKey) -> bool {
        self.live(key).is_some()
    }

    /// Whether this very entry is live. A dead one may be zeroed under its last reader.
    pub fn holds(&self, place: &Place) -> bool {
        self.live(place.key).is_some_and(|entry| self.place(entry, place.key) == *place)
    }

    /// Whether a write would take space that no live page needs.
    pub fn has_room(&self) -> bool {
        self.free.len() > 1
            || self.index.dead_blocks >= 2 * u64::from(self.volume.geometry.region_blocks())
    }

    /// False, and the fill is dropped, if the page is here or on its way.
    pub fn insert(&mut self, file: &File, page: u32, bytes: u32, fill: F) -> bool {
        assert!((1..=self.volume.geometry.page_bytes).contains(&bytes), "a page of {bytes} bytes");
        let key = file.key(page);
        if self.index.find(key).is_some() || !self.queued_keys.insert(key) {
            return false;
        }
        let number = self.next_fill_number;
        self.next_fill_number += 1;
        self.queue.push_back(Queued { file: file.clone(), page, bytes, number, fill });
        true
    }

    /// `file` is what its label names now: another version there dies, and its own pages under
    /// another label move.
    pub fn claim(&mut self, file: &File) {
        self.index.claim(file);
        self.drop_queued(|queued| queued.label == file.label && queued.id != file.id);
        for queued in self.queue.iter_mut().filter(|queued| queued.file.id == file.id) {
            queued.file.label = file.label.clone();
        }
    }

    /// The Unix second when this partition's first page of the file was written.
    pub fn cached_at(&self, id: FileId) -> Option<u32> {
        self.index.cached_at(id)
    }

    /// As [`Self::cached_at`], if the file's label has this path.
    pub fn cached_under(&self, id: FileId, path_hash: u64) -> Option<u32> {
        self.index.cached_under(id, path_hash)
    }

    /// What the version's pages here, or on their way, are filed under.
    pub fn label_of(&self, id: FileId) -> Option<Label> {
        let queued = || self.queue.iter().find(|it| it.file.id == id).map(|it| &it.file.label);
        self.index.label_of(id).or_else(queued).cloned()
    }

    pub fn drop_version(&mut self, id: FileId) {
        self.drop_queued(|queued| queued.id == id);
        self.index.kill_version(id);
    }

    /// Gives each file's label, the Unix second when it was cached, and its bytes here.
    pub fn visit_files(&self, visit: &mut dyn FnMut(&Label, u32, u64)) {
        self.index.visit_files(visit);
    }

    /// Drops the file under `label` if it was cached before this Unix second.
    pub fn expire(&mut self, label: &Label, cached_before: u32) {
        self.index.kill_labelled(label, |_, cached_at| cached_at < cached_before);
    }

    /// Drops the files that `doomed` picks by id, label and the Unix second when they were cached,
    /// which is `u32::MAX` for those still queued. Returns their bytes on disk.
    pub fn evict(&mut self, doomed: &dyn Fn(FileId, &Label, u32) -> bool) -> u64 {
        self.drop_queued(|queued| doomed(queued.id, &queued.label, u32::MAX));
        let before = self.index.live_bytes;
        self.index.kill_files(doomed);
        before - self.index.live_bytes
    }

    /// Returns how many fills were dropped.
    pub fn abandon_queue(&mut self) -> usize {
        self.queued_keys.clear();
        self.queue.drain(..).count()
    }

    pub fn set_pinned(&mut self, pinned: Option<Pinned>) {
        self.pinned = pinned;
    }

    /// The next thing to do. `now` is the time since the Unix epoch, and never goes back.
    pub fn poll(&mut self, now: Duration) -> Option<(Ticket, Command<F>)> {
        self.free_erased_regions();
        let next = self.next_scrub().or_else(|| self.next_summaries(now));
        let next = next.or_else(|| self.next_append(now));
        // Reclaim may have just finished, and left a summary to erase.
        let (task, command) = next.or_else(|| self.next_summaries(now))?;
        Some((Ticket(task), command))
    }

    /// The disk must have finished with the command, or take no other until it has.
    pub fn complete(&mut self, ticket: Ticket, succeeded: bool) {
        match ticket.0 {
            Task::Write { entry, fill_number } => {
                self.fills_in_flight.remove(&fill_number);
                self.index.regions[entry.region() as usize].writers -= 1;
                if succeeded && self.index.entry(entry).state == State::Writing {
                    self.index.publish(entry);
                } else {
                    self.index.kill(entry);
                }
            }
            Task::Copy { from, to } => self.complete_copy(from, to, succeeded),
            Task::Summaries => self.complete_summaries(succeeded),
            Task::Scrub => self.complete_scrub(succeeded),
        }
    }

    /// Whether only the passing of time, or a reader's leaving, could give `poll` something to do.
    pub fn has_deferred_work(&self) -> bool {
        !self.index.dirty.is_empty() || !self.erasing.is_empty()
    }

    pub fn awaits_readers(&self) -> bool {
        !self.erasing.is_empty()
    }

    /// Every page, in the order of the disk.
    pub fn pages(&self) -> impl Iterator<Item = (Place, Record)> {
        let regions = 0..self.volume.geometry.regions;
        regions.flat_map(|region| self.index.live_in(region)).map(|entry| {
            let record = self.index.record(entry);
            (self.place(entry, record.file.key(record.page)), record)
        })
    }

    pub fn usage(&self) -> Usage {
        Usage {
            pages: self.index.live_pages,
            bytes: self.index.live_bytes,
            index_bytes: self.index.heap_bytes() as u64,
            pins: self.index.regions.iter().map(|it| u64::from(it.readers + it.writers)).sum(),
        }
    }

    fn live(&self, key: PageKey) -> Option<EntryId> {
        self.index.find(key).filter(|&entry| self.index.entry(entry).state == State::Live)
    }

    fn count_hit(&mut self, entry: EntryId, new_use: bool) -> u8 {
        if new_use {
            self.history.count_use(self.index.entry(entry).bytes.into());
        }
        let hits = &mut self.index.entry_mut(entry).hits;
        *hits = (*hits + u8::from(new_use)).min(MAX_HITS);
        *hits
    }

    fn place(&self, id: EntryId, key: PageKey) -> Place {
        let entry = self.index.entry(id);
        let region_start = self.volume.geometry.region_start(self.number, id.region());
        Place {
            volume: self.volume.id,
            stamp: self.index.regions[id.region() as usize].stamp,
            key,
            bytes: entry.bytes,
            offset: region_start + u64::from(entry.block) * crate::BLOCK_BYTES as u64,
        }
    }

    fn drop_queued(&mut self, doomed: impl Fn(&File) -> bool) {
        self.queue.retain(|queued| {
            !(doomed(&queued.file) && self.queued_keys.remove(&queued.file.key(queued.page)))
        });
    }
}
