//! A file's name as the cache keeps it: its folder, shared with its siblings, and a hash.
//! That is enough to purge and account by prefix, at 12 bytes a file.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_64;

use crate::{FileId, Folder, Folders, PageKey};

/// No path or URI starts like this.
const VERSION_MARK: &str = "version:";

/// A deeper file is filed under its nearest ancestor that fits.
pub const MAX_FOLDER_BYTES: usize = 2048;

#[derive(Clone, Debug)]
pub struct Label {
    pub(crate) folder: Arc<Folder>,
    pub(crate) path_hash: u64,
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        self.path_hash == other.path_hash && Arc::ptr_eq(&self.folder, &other.folder)
    }
}

impl Label {
    pub fn folder(&self) -> &Arc<Folder> {
        &self.folder
    }

    /// Equal to [`Prefix::path_hash`] of the file's own path.
    pub fn path_hash(&self) -> u64 {
        self.path_hash
    }

    pub fn is_under(&self, prefix: &Prefix) -> bool {
        self.path_hash == prefix.hash
            || prefix.path.is_empty()
            || (self.folder.path().strip_prefix(&prefix.path))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

/// Files that are expected to be read alike, such as a table's. The policy learns for each apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Group(pub(crate) u32);

impl Group {
    pub(crate) const BITS: u32 = 18;

    /// From a well-mixed hash of its name. The default stands for no group, and no hash gives it.
    pub fn of(hash: u64) -> Self {
        Self(((hash >> (u64::BITS - Self::BITS)) as u32).max(1))
    }
}

/// A version under the name that it was opened by.
#[derive(Clone, Debug)]
pub struct File {
    pub id: FileId,
    pub label: Label,
    pub group: Group,
    pub(crate) purges_before: PurgesPassed,
}

/// How many purges came before a file was opened, or are known to have spared it.
#[derive(Debug, Default)]
pub(crate) struct PurgesPassed(pub AtomicU64);

impl Clone for PurgesPassed {
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}

impl File {
    /// For a partition on its own. A store's files come from [`Store::open`](crate::Store::open).
    pub fn new(id: FileId, label: Label) -> Self {
        Self { id, label, group: Group::default(), purges_before: PurgesPassed::default() }
    }

    pub fn key(&self, page: u32) -> PageKey {
        PageKey { file: self.id, page }
    }
}

/// A file or a tree, matched on whole `/`-separated components. The empty prefix is everything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix {
    path: String,
    hash: u64,
}

impl Prefix {
    /// A prefix longer than [`MAX_FOLDER_BYTES`] widens to its nearest ancestor that fits.
    pub fn new(path: &str) -> Self {
        let path = path.trim_end_matches('/');
        let path = if path.len() > MAX_FOLDER_BYTES { folder_of(path) } else { path };
        Self { path: path.into(), hash: xxh3_64(path.as_bytes()) }
    }

    /// How a purge table names one version. No label is under it.
    pub fn of_version(id: FileId) -> Self {
        Self::new(&format!("{VERSION_MARK}{:032x}", u128::from_be_bytes(id.0)))
    }

    pub(crate) fn version(&self) -> Option<FileId> {
        let digits = self.path.strip_prefix(VERSION_MARK)?;
        Some(FileId(u128::from_str_radix(digits, 16).ok()?.to_be_bytes()))
    }

    pub fn path_hash(&self) -> u64 {
        self.hash
    }

    pub fn as_str(&self) -> &str {
        &self.path
    }
}

fn folder_of(path: &str) -> &str {
    let slash = path.bytes().take(MAX_FOLDER_BYTES + 1).rposition(|byte| byte == b'/');
    &path[..slash.unwrap_or(0)]
}

impl Folders {
    pub fn label(&self, path: &str) -> Label {
        Label { folder: self.intern(folder_of(path)), path_hash: xxh3_64(path.as_bytes()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_match_whole_components() {
        let label = Folders::default().label("hdfs://lake/ads/day=1/a.orc");
        for yes in ["", "hdfs://lake", "hdfs://lake/ads/", "hdfs://lake/ads/day=1/a.orc"] {
            assert!(label.is_under(&Prefix::new(yes)), "{yes}");
        }
        for no in ["hdfs://lak", "hdfs://lake/ads/day=", "hdfs://lake/ads/day=1/a"] {
            assert!(!label.is_under(&Prefix::new(no)), "{no}");
        }
    }

    #[test]
    fn a_very_deep_file_is_under_each_of_its_ancestors() {
        let path = "/é".repeat(2000);
        let label = Folders::default().label(&path);
        assert!(label.folder.path().len() <= MAX_FOLDER_BYTES);
        assert!((1..=2000).all(|depth| label.is_under(&Prefix::new(&path[..depth * 3]))));
    }
}
