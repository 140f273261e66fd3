//! A simulated cache for one size: the engine's own, with fewer pages.

use ringcache_engine::{self as engine, File, FileId, Group, MAX_PAGE_BYTES, PageRead};

/// Memory is taken to be this part of a capacity, as in `ringcache replay`.
pub(crate) const MEMORY_DIVISOR: u64 = 50;

/// A cache that keeps no data.
pub trait Model: Send {
    /// A read of the page with this hash, which takes `bytes` of the capacity. True for a hit.
    fn read(&mut self, page: u64, bytes: u64, group: Group, read: &PageRead) -> bool;
}

/// Its largest page is the engine's largest, and all else is to that scale.
pub(super) struct Miniature {
    model: engine::Model,
    file: File,
    scale: f64,
}

impl Miniature {
    pub fn new(capacity_bytes: u64, largest_bytes: u64) -> Self {
        let pages = capacity_bytes / largest_bytes;
        let mut config = engine::Config::new(Vec::new());
        config.page_bytes = MAX_PAGE_BYTES;
        config.memory_bytes = pages * MAX_PAGE_BYTES as u64 / MEMORY_DIVISOR;
        let model = engine::Model::holding(&config, (pages - pages / MEMORY_DIVISOR) as u32);
        let file = model.open(FileId([0; 16]), "");
        Self { model, file, scale: MAX_PAGE_BYTES as f64 / largest_bytes as f64 }
    }
}

impl Model for Miniature {
    fn read(&mut self, page: u64, bytes: u64, group: Group, read: &PageRead) -> bool {
        let bytes = ((bytes as f64 * self.scale) as usize).clamp(1, MAX_PAGE_BYTES);
        let [start, end] =
            [read.range.start, read.range.end].map(|at| at * bytes / read.page_bytes);
        let mut read = read.clone();
        (read.range, read.page_bytes) = (start..end, bytes);
        self.file.group = group;
        self.model.read_page(&self.file, page as u32, &read)
    }
}
