//! The files that are cached, in memory or on disk. Each call costs what it finds.

use std::sync::Arc;

use super::Store;
use crate::{CachedFile, Evicted, FileId, Folder, Label, Prefix};

impl Store {
    /// Under the first of its labels, should a move have left it several.
    pub fn find(&self, id: FileId) -> Option<CachedFile> {
        self.catalog.files.find(id).into_iter().next()
    }

    /// The versions that have this very path.
    pub fn files_named(&self, label: &Label) -> Vec<CachedFile> {
        self.catalog.files.named(label)
    }

    /// Like the next, it holds no lock between two files, so they may be evicted on the way.
    pub fn files_in(&self, folder: Arc<Folder>) -> impl Iterator<Item = CachedFile> {
        self.catalog.files.in_folder(folder)
    }

    pub fn files_under(&self, prefix: &Prefix) -> impl Iterator<Item = CachedFile> {
        self.catalog.files.under(prefix)
    }

    /// The prefix's own too, if it has files.
    pub fn folders_under(&self, prefix: &Prefix) -> Vec<Arc<Folder>> {
        self.catalog.files.folders_under(prefix).collect()
    }

    pub fn folders_on_disk(&self) -> Vec<Arc<Folder>> {
        self.catalog.files.folders_on_disk()
    }

    /// Gives what folders have gained or lost on disk since the last call, or `from_zero`, as the
    /// first must be. It has one caller, which then calls now and then.
    pub fn folder_changes(&self, from_zero: bool, visit: &mut dyn FnMut(&Folder, i64)) {
        self.catalog.files.folder_changes(from_zero, visit);
    }

    /// After a mount. Blocks.
    pub(crate) fn settle_files(&self, threads: usize) {
        self.catalog.files.settle(threads);
    }

    pub fn disk_bytes_of(&self, id: FileId) -> u64 {
        self.catalog.disk_bytes_of(id)
    }

    /// The disks follow within two seconds. A purge waits for that.
    pub fn evict(&self, id: FileId) -> Evicted {
        self.catalog.evict(id)
    }

    /// Drops the version if it was cached before this Unix second. Otherwise returns when it was.
    pub fn expire(&self, id: FileId, cached_before: u32) -> Option<u32> {
        let oldest = self.catalog.files.find(id).iter().map(|file| file.cached_at).min()?;
        if oldest < cached_before {
            self.evict(id);
        }
        (oldest >= cached_before).then_some(oldest)
    }
}
