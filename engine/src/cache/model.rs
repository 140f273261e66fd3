//! The real catalog and partitions, with pages that have no bytes and a disk that takes no time.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::{Catalog, DiskLog, Located, Queue, Resident, Sampler};
use crate::format::{Geometry, Superblock, VolumeId};
use crate::log::{Command, Partition};
use crate::volume::Verified;
use crate::{
    BLOCK_BYTES, Config, DiskConfig, Error, File, FileId, Files, Keep, PageRead, Passes, Refusals,
};

/// Traces have no times, and summaries and the write budget need some: a byte takes a nanosecond.
const CLOCK: fn(u64) -> Duration = Duration::from_nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    pub requested_bytes: u64,
    /// Of pages that an earlier use had fetched.
    pub memory_hit_bytes: u64,
    pub disk_hit_bytes: u64,
    /// Whole pages, unless the policy fetched only what was asked for.
    pub origin_bytes: u64,
    /// Pages, copies, their headers and summaries.
    pub disk_written_bytes: u64,
    /// The pages among them that reclaim moved forward.
    pub copied_bytes: u64,
}

impl Tally {
    pub fn hit_bytes(&self) -> u64 {
        self.memory_hit_bytes + self.disk_hit_bytes
    }

    pub fn byte_hit_rate(&self) -> f64 {
        self.hit_bytes() as f64 / self.requested_bytes.max(1) as f64
    }
}

/// A page's length.
#[derive(Clone)]
struct Blank(usize);

impl Resident for Blank {
    fn bytes(&self) -> usize {
        self.0
    }

    fn footprint(&self) -> usize {
        self.0.max(BLOCK_BYTES).next_power_of_two()
    }

    fn in_use(&self) -> bool {
        false
    }
}

/// Serves reads as a [`Store`](crate::Store) and its server would, and counts what they cost.
pub struct Model {
    catalog: Catalog<Blank, ()>,
    sampler: Sampler,
    config: Config,
    tally: Tally,
}

impl Model {
    /// All of `config.memory_bytes` is the memory tier, however little that is. No directory is
    /// touched.
    pub fn new(config: &Config) -> Result<Self, Error> {
        let mut checked = config.clone();
        checked.memory_bytes = config.memory_bytes.max(crate::config::MIN_MEMORY_BYTES);
        checked.validate()?;
        let plan =
            |disk: &DiskConfig| Geometry::plan(disk.volume_bytes(), config.page_bytes as u32);
        let geometries = config.disks.iter().map(plan).collect::<Option<Vec<_>>>();
        let unfit = || Error::Config("the cache size does not suit the page size".into());
        Ok(Self::of(config, geometries.ok_or_else(unfit)?))
    }

    /// A cache that holds so many whole pages of `config.page_bytes`, beside its overhead.
    pub fn holding(config: &Config, pages: u32) -> Self {
        Self::of(config, vec![Geometry::holding(pages, config.page_bytes as u32)])
    }

    fn of(config: &Config, geometries: Vec<Geometry>) -> Self {
        let files = Arc::new(Files::default());
        let disks = (0..).zip(geometries).map(|(number, geometry)| {
            let superblock = Superblock::new(VolumeId(number), 1, geometry);
            let partitions =
                (0..geometry.partitions).map(|it| Partition::empty(superblock, it, files.clone()));
            DiskLog::new(superblock, partitions.collect())
        });
        Self {
            catalog: catalog_of(config, disks.collect(), files),
            sampler: Sampler::default(),
            config: config.clone(),
            tally: Tally::default(),
        }
    }

    /// Forgets all but the pages on disk, and what checkpoints of so many bytes hold.
    pub fn restart(&mut self, checkpoint_bytes: Option<usize>) {
        let disks = 0..self.catalog.disks.len();
        let save = |disk| Some(self.catalog.checkpoint(disk, checkpoint_bytes?));
        let checkpoints: Vec<_> = disks.filter_map(save).collect();
        self.catalog.evict_in_shard(0, |_| true);
        let disks = self.catalog.disks.iter().cloned().collect();
        self.catalog = catalog_of(&self.config, disks, self.catalog.files.clone());
        self.catalog.restore(&checkpoints.iter().map(Vec::as_slice).collect::<Vec<_>>());
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    pub fn refusals(&self) -> Refusals {
        self.catalog.refusals()
    }

    /// As [`Store::open`](crate::Store::open).
    pub fn open(&self, id: FileId, path: &str) -> File {
        self.catalog.open(id, self.catalog.files.folders.label(path))
    }

    /// The longest file whose pages can be numbered.
    pub fn max_file_bytes(&self) -> u64 {
        (self.config.page_bytes as u64) << u32::BITS
    }

    /// `range` lies within the file, which is at most [`max_file_bytes`](Self::max_file_bytes).
    pub fn read(
        &mut self,
        passes: &mut Passes,
        file: &File,
        file_bytes: u64,
        mut range: Range<u64>,
    ) {
        assert!(range.end <= file_bytes && file_bytes <= self.max_file_bytes());
        let page_bytes = self.config.page_bytes as u64;
        while !range.is_empty() {
            let page = range.start / page_bytes;
            let start = page * page_bytes;
            let end = (start + page_bytes).min(file_bytes);
            let within = (range.start - start) as usize..(range.end.min(end) - start) as usize;
            let read = passes.read(page as u32, (end - start) as usize, within);
            if !self.read_page(file, page as u32, &read) {
                passes.note_miss(page as u32);
            }
            range.start = end;
        }
    }

    /// Returns whether it was a hit.
    pub fn read_page(&mut self, file: &File, page: u32, read: &PageRead) -> bool {
        let (bytes, wanted) = (read.page_bytes, read.range.len() as u64);
        let hit = if read.has_missed { 0 } else { wanted };
        self.tally.requested_bytes += wanted;
        match self.catalog.locate(file, page, read) {
            Located::Memory { unwritten, .. } => {
                self.tally.memory_hit_bytes += hit;
                if unwritten.is_some_and(|it| self.catalog.admit(&it, self.now()) == Keep::Disk) {
                    self.write(file, page, bytes);
                }
            }
            Located::Disk { disk, handle, .. } => {
                self.tally.disk_hit_bytes += hit;
                let whole = Verified::span_of(&read.range, bytes).len() == bytes;
                let queue = self.catalog.queue_after_read(&handle, whole, || self.sampler.sample());
                self.catalog.disks[disk]
                    .partition(handle.address.key.digest())
                    .release(handle, true);
                if let Some(queue) = queue {
                    self.insert_in_memory(file, page, bytes, queue);
                }
            }
            Located::Nowhere(miss) => {
                self.catalog.learn();
                let keep = self.catalog.admit(&miss, self.now());
                self.tally.origin_bytes +=
                    if keep == Keep::Nothing { wanted } else { bytes as u64 };
                if let Some(queue) = Queue::of(keep) {
                    self.insert_in_memory(file, page, bytes, queue);
                }
                if keep == Keep::Disk {
                    self.write(file, page, bytes);
                }
                return false;
            }
        }
        !read.has_missed
    }

    fn insert_in_memory(&self, file: &File, page: u32, bytes: usize, queue: Queue) {
        self.catalog.insert_in_memory(file, page, Blank(bytes), self.now().as_secs() as u32, queue);
    }

    fn write(&mut self, file: &File, page: u32, bytes: usize) {
        let now = self.now();
        let Some((disk, number)) = self.catalog.enqueue(file, page, bytes, (), now) else { return };
        let mut partition = self.catalog.disks[disk].partitions[number].lock();
        while let Some((ticket, command)) = partition.poll(now) {
            self.catalog.charge(&command, now);
            self.tally.disk_written_bytes += command.written_bytes();
            if let Command::Copy { to, .. } = command {
                self.tally.copied_bytes += u64::from(to.bytes);
            }
            partition.complete(ticket, true);
        }
    }

    fn now(&self) -> Duration {
        CLOCK(self.tally.requested_bytes)
    }
}

fn catalog_of(
    config: &Config,
    disks: Vec<Arc<DiskLog<()>>>,
    files: Arc<Files>,
) -> Catalog<Blank, ()> {
    let tier_bytes = if config.memory_tier { config.memory_bytes as usize } else { 0 };
    Catalog::new(config, &[tier_bytes], disks, files)
}
