//! Plays reads through the engine's own policy, with no cache disk and no origin.

use std::path::PathBuf;

use ringcache_engine::{Config, DiskConfig, Error, File, FileId, Model, Passes};

use crate::Groups;
use crate::partition::{Location, folder_of};
use crate::shadow::MEMORY_DIVISOR;
use crate::trace::{Readers, TraceRead};

/// What looks like one reader in a trace may be many, side by side in one file.
const PASSES_PER_FILE: u32 = 16 << 10;

pub struct Replay {
    pub model: Model,
    readers: Readers<(File, Passes)>,
    groups: Groups,
    page_bytes: usize,
}

impl Replay {
    /// `memory_bytes` is the memory tier's part of the capacity, by default 2%.
    pub fn config(capacity_bytes: u64, memory_bytes: Option<u64>) -> Config {
        let memory_bytes = memory_bytes.unwrap_or(capacity_bytes / MEMORY_DIVISOR);
        let bytes = capacity_bytes.saturating_sub(memory_bytes);
        let mut config = Config::new(vec![DiskConfig { directory: PathBuf::new(), bytes }]);
        config.memory_bytes = memory_bytes;
        config
    }

    pub fn new(config: &Config) -> Result<Self, Error> {
        let (readers, groups) = Default::default();
        Ok(Self { model: Model::new(config)?, readers, groups, page_bytes: config.page_bytes })
    }

    /// The file is at most [`Model::max_file_bytes`] long.
    pub fn read(&mut self, read: &TraceRead<'_>) {
        let (file, passes) = self.readers.of(read, || {
            let path = read.path();
            let mut file = self.model.open(FileId(read.version().to_le_bytes()), &path);
            file.group = self.groups.of(Location::guess(folder_of(&path)));
            (file, Passes::remembering(self.page_bytes, PASSES_PER_FILE))
        });
        self.model.read(passes, file, read.file_length, read.range());
    }
}
