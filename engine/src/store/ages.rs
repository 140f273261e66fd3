//! When files were cached: what TTLs and quotas are built on. Times are Unix seconds.

use std::cell::Cell;

use super::Store;
use crate::{File, FileId, Label, Prefix};

/// For a longer file, one pass over the memory tier costs less than looking for each page.
const MAX_PAGES_LOOKED_UP: u32 = 1 << 16;

impl Store {
    /// Drops the whole file if any of its `pages` was cached before this second. Otherwise returns
    /// when the oldest was.
    pub fn expire(&self, file: &File, pages: u32, cached_before: u32) -> Option<u32> {
        let on_disk = self.catalog.partitions().filter_map(|it| it.cached_at(file.id)).min();
        let in_memory = self.oldest_in_memory(file, pages);
        let oldest = on_disk.into_iter().chain(in_memory).min()?;
        if oldest >= cached_before {
            return Some(oldest);
        }
        self.catalog.partitions().for_each(|mut it| it.drop_version(file.id));
        if in_memory.is_some() {
            self.catalog.evict_from_memory(&|id, _, _| id == file.id);
        }
        None
    }

    /// When the disks first had a page of version `id`, if they have it under this path.
    pub fn on_disk_since(&self, id: FileId, path: &str) -> Option<u32> {
        let path_hash = Prefix::new(path).path_hash();
        self.catalog.partitions().filter_map(|it| it.cached_under(id, path_hash)).min()
    }

    /// Gives a label, a time and bytes for each partition's share of each file on disk.
    pub fn visit_files(&self, visit: &mut dyn FnMut(&Label, u32, u64)) {
        self.catalog.partitions().for_each(|partition| partition.visit_files(visit));
    }

    fn oldest_in_memory(&self, file: &File, pages: u32) -> Option<u32> {
        if pages <= MAX_PAGES_LOOKED_UP {
            return (0..pages).filter_map(|page| self.catalog.in_memory_since(file, page)).min();
        }
        let oldest = Cell::new(None);
        self.catalog.evict_from_memory(&|id, _, cached_at| {
            if id == file.id {
                oldest.update(|old| Some(cached_at.min(old.unwrap_or(u32::MAX))));
            }
            false
        });
        oldest.get()
    }
}
