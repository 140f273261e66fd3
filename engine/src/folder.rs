//! A folder's path is kept once, for all its files.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use crate::lock::Mutex;
use crate::striped::Padded;
use crate::table::Table;

const SHARDS: usize = 256;

pub struct Folder {
    path: Box<str>,
    pub(crate) disk_bytes: AtomicU64,
    /// As [`Store::folder_changes`](crate::Store::folder_changes) last gave them, and in which count.
    pub(crate) reported_bytes: AtomicU64,
    pub(crate) reported_in: AtomicU32,
    pub(crate) has_changed: AtomicBool,
    /// What its files' records know it by, or zero while it has none. Changes only with `members`.
    pub(crate) number: AtomicU32,
    pub(crate) members: Mutex<Members>,
}

#[derive(Default)]
pub(crate) struct Members {
    /// Its files' slots, by the hash of their paths.
    pub files: Table,
    /// Those from summaries that are yet to go there. A table that grew with them would fetch each
    /// record several times.
    pub recovered: Vec<u32>,
}

impl Folder {
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Bytes on disk of the files directly in this folder.
    pub fn disk_bytes(&self) -> u64 {
        self.disk_bytes.load(SeqCst)
    }

    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + 2 * size_of::<usize>() + self.path.len()
    }
}

impl fmt::Debug for Folder {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.path.fmt(out)
    }
}

/// Keeps one [`Folder`] per path.
pub struct Folders(Box<[Padded<Mutex<Shard>>]>);

#[derive(Default)]
struct Shard {
    table: HashTable<Arc<Folder>>,
    folder_bytes: usize,
}

impl Default for Folders {
    fn default() -> Self {
        Self((0..SHARDS).map(|_| Padded::default()).collect())
    }
}

impl Folders {
    pub(crate) fn intern(&self, path: &str) -> Arc<Folder> {
        let hash_of = |folder: &Arc<Folder>| xxh3_64(folder.path.as_bytes());
        let hash = xxh3_64(path.as_bytes());
        let Shard { table, folder_bytes } = &mut *self.0[(hash >> 32) as usize % SHARDS].0.lock();
        if let Some(known) = table.find(hash, |known| *known.path == *path) {
            return known.clone();
        }
        if table.len() == table.capacity() {
            // Sweeping only when full, and then leaving half free, keeps the cost constant.
            let unused = table.extract_if(|folder| Arc::strong_count(folder) == 1);
            *folder_bytes -= unused.map(|folder| folder.heap_bytes()).sum::<usize>();
            let in_use = table.len();
            table.reserve(in_use, hash_of);
        }
        let (disk_bytes, reported_bytes, reported_in, has_changed, number, members) =
            Default::default();
        let folder = Folder {
            path: path.into(),
            disk_bytes,
            reported_bytes,
            reported_in,
            has_changed,
            number,
            members,
        };
        *folder_bytes += folder.heap_bytes();
        table.insert_unique(hash, folder.into(), hash_of).get().clone()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let shards = self.0.iter().map(|shard| shard.0.lock());
        shards.map(|shard| shard.table.allocation_size() + shard.folder_bytes).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_that_nothing_refers_to_are_forgotten() {
        let folders = Folders::default();
        let kept = folders.intern("/kept");
        (0..100_000).for_each(|number| drop(folders.intern(&format!("/{number}"))));
        assert!(folders.0.iter().all(|shard| shard.0.lock().table.len() < 8));
        assert!(folders.heap_bytes() < 256 << 10);
        assert!(Arc::ptr_eq(&kept, &folders.intern("/kept")));
    }
}
