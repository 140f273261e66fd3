use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use crate::{BLOCK_BYTES, Error, IoMode, MAX_PAGE_BYTES, MIN_PAGE_BYTES};

const MIN_DISK_BYTES: u64 = 32 << 20;
const MAX_DISK_BYTES: u64 = 128 << 40;
const MAX_DISKS: usize = 64;
const MAX_CORES: usize = 1024;
pub(crate) const MIN_MEMORY_BYTES: u64 = 8 << 20;
const MAX_MEMORY_BYTES: u64 = 4 << 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskConfig {
    pub directory: PathBuf,
    /// Bounds everything in the directory.
    pub bytes: u64,
}

impl DiskConfig {
    /// As its status and the log call it. Equal directories have the same name.
    pub fn name(&self) -> String {
        PathBuf::from_iter(self.directory.components()).display().to_string()
    }

    /// The directory, or else its parent. A node makes the one, but not the other.
    pub fn nearest_existing(&self) -> Option<PathBuf> {
        let directory = std::path::absolute(&self.directory).ok()?;
        directory.ancestors().take(2).find(|path| path.exists()).map(PathBuf::from)
    }

    /// What the volume leaves for small files beside it.
    pub fn spare_bytes(&self) -> u64 {
        (self.bytes / 256).min(32 << 20)
    }

    /// The length of its volume file.
    pub fn volume_bytes(&self) -> u64 {
        (self.bytes - self.spare_bytes()) / BLOCK_BYTES as u64 * BLOCK_BYTES as u64
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    pub disks: Vec<DiskConfig>,
    /// Buffers, the memory tier and cached checksums. The index comes on top.
    pub memory_bytes: u64,
    /// An empty file in tmpfs to keep the arena in, so that other processes can map it.
    pub arena_file: Option<std::sync::Arc<std::fs::File>>,
    pub page_bytes: usize,
    pub cores: usize,
    /// Each core to one of the processors that the process may use.
    pub pin: bool,
    /// `None` takes io_uring where the system allows it.
    pub io: Option<IoMode>,
    pub disk_deadline: Duration,
    /// Off, every hit comes from disk.
    pub memory_tier: bool,
    /// For all disks together, reclaim's copies included. It limits what [`Store::admit`] and
    /// hits send to disk; other writes are only counted.
    ///
    /// [`Store::admit`]: crate::Store::admit
    pub write_budget_bytes_per_day: Option<u64>,
}

impl Config {
    pub fn new(disks: Vec<DiskConfig>) -> Self {
        Self {
            disks,
            memory_bytes: 1 << 30,
            arena_file: None,
            page_bytes: 1 << 20,
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            pin: false,
            io: None,
            disk_deadline: Duration::from_secs(2),
            memory_tier: true,
            write_budget_bytes_per_day: None,
        }
    }

    pub fn validate(&self) -> Result<(), Error> {
        let require =
            |holds: bool, message: String| holds.then_some(()).ok_or(Error::Config(message));
        let within = |what: &str, bytes: u64, min: u64, max: u64| {
            let [shown, least, most] = [bytes, min, max].map(ByteSize);
            require(
                (min..=max).contains(&bytes),
                format!("{what} is {shown}: use {least} to {most}"),
            )
        };
        within("the memory size", self.memory_bytes, MIN_MEMORY_BYTES, MAX_MEMORY_BYTES)?;
        require(
            self.page_bytes.is_power_of_two()
                && (MIN_PAGE_BYTES..=MAX_PAGE_BYTES).contains(&self.page_bytes),
            "the page size must be 128KiB, 256KiB, 512KiB, 1MiB or 2MiB".into(),
        )?;
        require((1..=MAX_CORES).contains(&self.cores), format!("cores must be 1 to {MAX_CORES}"))?;
        require(
            !self.disk_deadline.is_zero() && self.disk_deadline <= Duration::from_secs(3600),
            "the disk deadline must be above zero and at most an hour".into(),
        )?;
        require(self.disks.len() <= MAX_DISKS, format!("at most {MAX_DISKS} cache directories"))?;
        let mut seen = HashSet::new();
        self.disks.iter().try_for_each(|DiskConfig { directory, bytes }| {
            require(
                seen.insert(directory),
                format!("cache directory {directory:?} is given twice"),
            )?;
            within(
                &format!("the cache size of {directory:?}"),
                *bytes,
                MIN_DISK_BYTES,
                MAX_DISK_BYTES,
            )
        })
    }
}
