use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::append::Appender;
use super::command::{Command, Task, Ticket};
use super::fills::{FillQueue, Queued};
use super::index::Index;
use super::reclaim::Reclaimer;
use super::recover::RegionScan;
use super::region::{EntryId, State};
use super::saved::{self, SavedRegion};
use super::scrub::{ScrubId, Scrubber};
use super::summaries::{FlushId, Summaries};
use super::survey::Pinned;
use crate::format::{EntryAddress, Record, Stamp, Superblock};
use crate::policy::{Displaced, Policy, Use};
use crate::{File, Files, PageKey, Scope};

/// Keeps a page's region from being reused, until [`Partition::release`].
#[must_use]
pub struct ReadHandle {
    pub address: EntryAddress,
    pub(crate) used: Use,
    entry: EntryId,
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
    index: Index,
    fills: FillQueue<F>,
    appender: Appender,
    reclaimer: Reclaimer,
    summaries: Summaries,
    scrubber: Scrubber,
    /// Its own, until it joins a catalog.
    policy: Arc<Policy>,
    /// Those that are not complete.
    commands: usize,
}

impl<F> Partition<F> {
    pub fn empty(volume: Superblock, number: u32, files: Arc<Files>) -> Self {
        let mut partition = Self::recover(volume, number, Vec::new(), files);
        partition.reclaimer.free.extend((0..volume.geometry.regions).rev());
        partition
    }

    /// Takes one finished scan for each region.
    pub fn recover(
        volume: Superblock,
        number: u32,
        mut scans: Vec<RegionScan>,
        files: Arc<Files>,
    ) -> Self {
        let mut reclaimer = Reclaimer::default();
        let mut next_stamp = Stamp::first_of(volume.epoch);
        // Oldest first, so that a later copy wins.
        scans.sort_by_cached_key(|scan| (scan.stamp(), scan.region));
        let slots = files.restore(&Vec::from_iter(scans.iter().flat_map(RegionScan::records)));
        let (mut index, mut slots) =
            (Index::new(volume, number, files, slots.len()), slots.into_iter());
        for scan in scans {
            match scan.stamp() {
                Some(stamp) => {
                    next_stamp = next_stamp.max(Stamp(stamp.0.saturating_add(1)));
                    reclaimer.sealed.push_back(scan.region);
                    scan.adopt(&mut index, stamp, &mut slots);
                }
                None if scan.used => {
                    let region = &mut index.regions[scan.region as usize];
                    region.summary_starts = vec![0; RegionScan::FIRST_READ_BLOCKS];
                    reclaimer.erase(&mut index, scan.region);
                }
                None => reclaimer.free.push(scan.region),
            }
        }
        reclaimer.free.reverse();
        let (fills, appender) = (FillQueue::new(), Appender::new(next_stamp));
        let (summaries, scrubber) = Default::default();
        let policy = Arc::new(Policy::new(volume.geometry.capacity_bytes(), 0, None));
        Self { index, fills, appender, reclaimer, summaries, scrubber, policy, commands: 0 }
    }

    /// Counts no use.
    pub fn lookup(&mut self, key: PageKey) -> Option<ReadHandle> {
        self.lookup_and_note(key, |used| used)
    }

    /// `note` gets the page's last use, and gives the new one.
    pub(crate) fn lookup_and_note(
        &mut self,
        key: PageKey,
        note: impl FnOnce(Use) -> Use,
    ) -> Option<ReadHandle> {
        let entry = self.live(key)?;
        let used = self.note(entry, note);
        self.index.regions[entry.region() as usize].readers += 1;
        self.index.pins += 1;
        Some(ReadHandle { address: self.index.address(entry, key), used, entry })
    }

    /// A page that was not `intact` is forgotten.
    pub fn release(&mut self, handle: ReadHandle, intact: bool) {
        if !intact {
            self.index.kill(handle.entry);
        }
        self.index.regions[handle.entry.region() as usize].readers -= 1;
        self.index.pins -= 1;
    }

    /// The same without a read, also of a page that is being written. False if it is not here.
    pub(crate) fn touch(&mut self, key: PageKey, note: impl FnOnce(Use) -> Use) -> bool {
        self.index.find(key).map(|entry| self.note(entry, note)).is_some()
    }

    pub(crate) fn is_queued(&self, key: PageKey) -> bool {
        self.fills.contains(key)
    }

    pub fn contains(&self, key: PageKey) -> bool {
        self.live(key).is_some()
    }

    /// Whether this very entry is live. A dead one may be zeroed under its last reader.
    pub fn holds(&self, address: &EntryAddress) -> bool {
        self.live(address.key)
            .is_some_and(|entry| self.index.address(entry, address.key) == *address)
    }

    /// What a write would cost the room of.
    pub(crate) fn displaced(&mut self) -> Displaced {
        self.reclaimer.displaced(&self.index, &self.policy)
    }

    pub(crate) fn page_count(&self) -> u64 {
        self.index.live_pages
    }

    /// The last uses of one entry in `stride`.
    pub(crate) fn save_uses(&self, stride: usize) -> Vec<SavedRegion> {
        saved::save(&self.index, stride)
    }

    /// Puts it under a policy, to whose clock the `saved` uses belong.
    pub(crate) fn join(&mut self, policy: Arc<Policy>, saved: &[SavedRegion]) {
        saved::restore(&mut self.index, saved, policy.unknown());
        self.policy = policy;
    }

    /// False, and the fill is dropped, if the page is here or on its way, or its file was purged.
    /// `now` is in Unix seconds.
    pub fn insert(&mut self, file: &File, page: u32, bytes: u32, fill: F, now: u32) -> bool {
        assert!(
            (1..=self.index.volume.geometry.page_bytes).contains(&bytes),
            "a page of {bytes} bytes"
        );
        let key = file.key(page);
        let is_new = self.index.find(key).is_none() && !self.fills.contains(key);
        let slot = is_new.then(|| self.index.files.acquire(file, page, now)).flatten();
        slot.map(|file| self.fills.push(Queued { key, file, bytes, fill })).is_some()
    }

    /// Moves the page to the file's label, or drops it if a purge has covered that.
    pub(crate) fn refile(&mut self, file: &File, page: u32) {
        let (key, entry) = (file.key(page), self.index.find(file.key(page)));
        if entry.is_none() && !self.fills.contains(key) {
            return;
        }
        match (self.index.files.acquire(file, page, u32::MAX), entry) {
            (None, _) => _ = self.remove(key),
            (Some(slot), Some(entry)) => self.index.refile(entry, slot),
            (Some(slot), None) => {
                let queued = self.fills.get_mut(key).expect("a queued page");
                self.index.files.release(std::mem::replace(&mut queued.file, slot), page);
            }
        }
    }

    /// Returns its bytes on disk.
    pub(crate) fn remove(&mut self, key: PageKey) -> u64 {
        if let Some(queued) = self.fills.remove(key) {
            self.index.files.release(queued.file, key.page);
        }
        let before = self.index.live_bytes;
        self.index.find(key).into_iter().for_each(|entry| self.index.kill(entry));
        before - self.index.live_bytes
    }

    /// With those that are being written.
    pub(crate) fn bytes_of(&self, key: PageKey) -> u64 {
        self.index.find(key).map_or(0, |entry| self.index.entry(entry).bytes.into())
    }

    /// Visits every entry, so it is for a disk that does not serve.
    pub(crate) fn evict(&mut self, scope: &Scope) {
        for region in (0..self.index.volume.geometry.regions).filter(|_| !scope.is_empty()) {
            for position in 0..self.index.regions[region as usize].entries.len() {
                let (index, entry) = (&mut self.index, EntryId::new(region, position));
                let is_indexed = index.entry(entry).state() != State::Unindexed;
                if is_indexed && scope.covers(index.key(entry).file, &index.label(entry)) {
                    index.kill(entry);
                }
            }
        }
    }

    /// Returns how many fills were dropped.
    pub fn abandon_queue(&mut self) -> usize {
        self.fills.take_all().map(|it| self.index.files.release(it.file, it.key.page)).count()
    }

    pub fn set_pinned(&mut self, pinned: Option<Pinned>) {
        self.reclaimer.set_pinned(pinned);
    }

    /// Asks that every insert and change so far be on disk. See [`flushed`](Self::flushed).
    pub fn request_flush(&mut self) -> FlushId {
        let has_work = self.commands > 0 || self.fills.oldest_unfinished().is_some();
        match has_work || !self.summaries.are_settled(&self.index) {
            true => self.summaries.request_flush(self.fills.next_number),
            false => self.flushed(),
        }
    }

    /// The last flush that is complete. Check it after [`poll`](Self::poll).
    pub fn flushed(&self) -> FlushId {
        self.summaries.done
    }

    /// The region's live entries, if its use began before that.
    pub(crate) fn entries_before(&self, stamp: Stamp, region: u32) -> Vec<EntryAddress> {
        let index = &self.index;
        if index.regions[region as usize].stamp >= stamp {
            return Vec::new();
        }
        index.live_in(region).map(|entry| index.address(entry, index.key(entry))).collect()
    }

    /// Asks that every entry that is dead by now be zeroed. See [`scrubbed`](Self::scrubbed).
    pub fn request_scrub(&mut self) -> ScrubId {
        self.scrubber.request(&self.index)
    }

    /// The last scrub that is complete. Check it after [`poll`](Self::poll).
    pub fn scrubbed(&self) -> ScrubId {
        self.scrubber.done
    }

    /// Spares later scrubs the regions whose bytes, by `is_blank`, were never written.
    pub fn note_blank(&mut self, is_blank: impl Fn(Range<u64>) -> bool) {
        for number in 0..self.index.volume.geometry.regions {
            let bytes = self.index.offset(number, 0)
                ..self.index.offset(number, self.index.volume.geometry.region_blocks());
            self.index.regions[number as usize].clean = is_blank(bytes);
        }
    }

    /// The next thing to do. `now` is the time since the Unix epoch, and never goes back.
    pub fn poll(&mut self, now: Duration) -> Option<(Ticket, Command<F>)> {
        self.reclaimer.free_erased_regions(&mut self.index, &self.summaries);
        let next = self.scrubber.poll(&mut self.index, &self.summaries);
        let next = next.or_else(|| self.next_summaries(now)).or_else(|| self.next_append());
        // Reclaim may have just finished, and left a summary to erase.
        let (task, command) = next.or_else(|| self.next_summaries(now))?;
        self.commands += 1;
        Some((Ticket(task), command))
    }

    /// The disk must have finished with the command, or take no other until it has.
    pub fn complete(&mut self, ticket: Ticket, succeeded: bool) {
        self.commands -= 1;
        match ticket.0 {
            Task::Write { entry, fill_number } => {
                self.fills.complete(fill_number);
                self.index.end_write(entry);
                if succeeded && self.index.entry(entry).state() == State::Writing {
                    self.index.publish(entry);
                } else {
                    self.index.kill(entry);
                }
            }
            Task::Copy { from, to } => {
                self.reclaimer.complete_copy(&mut self.index, from, to, succeeded)
            }
            Task::Summaries => self.summaries.complete(&mut self.index, succeeded),
            Task::Scrub => self.scrubber.complete(&mut self.index, succeeded),
        }
    }

    /// Whether no ticket and no read handle is out.
    pub(crate) fn is_idle(&self) -> bool {
        self.commands == 0 && self.index.pins == 0
    }

    pub fn awaits_readers(&self) -> bool {
        !self.reclaimer.erasing.is_empty()
    }

    /// Every page, in the order of the disk.
    pub fn pages(&self) -> impl Iterator<Item = (EntryAddress, Record)> {
        let regions = 0..self.index.volume.geometry.regions;
        regions.flat_map(|region| self.index.live_in(region)).map(|entry| {
            let record = self.index.record(entry);
            (self.index.address(entry, record.file.key(record.page)), record)
        })
    }

    pub fn usage(&self) -> Usage {
        Usage {
            pages: self.index.live_pages,
            bytes: self.index.live_bytes,
            index_bytes: self.index.heap_bytes() as u64,
            pins: self.index.pins,
        }
    }

    fn next_summaries(&mut self, now: Duration) -> Option<(Task, Command<F>)> {
        let awaited = self.reclaimer.erasing.iter().copied().chain(self.scrubber.region());
        self.summaries.poll(&mut self.index, self.fills.oldest_unfinished(), awaited, now)
    }

    /// Copies go first: their room is the region that was opened when their reclaim began.
    fn next_append(&mut self) -> Option<(Task, Command<F>)> {
        let Self { index, fills, appender, reclaimer, scrubber, policy, .. } = self;
        loop {
            if appender.region().is_some_and(|open| scrubber.region() == Some(open)) {
                return None;
            }
            if appender.region().is_some() || fills.front().is_some() {
                reclaimer.start_if_needed(index, policy);
            }
            if let Some(copy) = reclaimer.next_copy(index, policy, appender) {
                return Some(copy);
            }
            let next = fills.front()?;
            let record = index.record_of(next.file, next.key.page, next.bytes, 0);
            let Some(entry) = appender.reserve(index, record) else {
                let number = reclaimer.free.pop_if(|next| scrubber.region() != Some(*next))?;
                reclaimer.sealed.extend(appender.open(index, number));
                continue;
            };
            let (fill_number, next) = fills.start()?;
            index.add(entry, next.file);
            let to = index.address(entry, next.key);
            index.entry_mut(entry).set_used(policy.take(to.key.digest()));
            let task = Task::Write { entry, fill_number };
            return Some((task, Command::Write { to, fill: next.fill }));
        }
    }

    fn live(&self, key: PageKey) -> Option<EntryId> {
        self.index.find(key).filter(|&entry| self.index.entry(entry).state() == State::Live)
    }

    fn note(&mut self, entry: EntryId, note: impl FnOnce(Use) -> Use) -> Use {
        let entry = self.index.entry_mut(entry);
        let used = note(entry.used());
        // A page that all cores hit stays in each one's cache.
        if used != entry.used() {
            entry.set_used(used);
        }
        used
    }
}
