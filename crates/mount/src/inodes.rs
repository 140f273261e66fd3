//! The inodes that the kernel knows.
//!
//! The kernel keeps a size and cached pages for each inode, so a file's inode stands for one
//! version: its length never changes, nor its version once it has been opened. That is what keeps
//! readers of an old and a new version apart. Programs are shown a hash of the path, as `cp` refuses
//! a file whose number changes between its `stat` and its open.

use std::collections::HashMap;

use fuser::INodeNo;
use ringcache_client::{Entry, VersionId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone)]
pub struct Inode {
    /// With no `/` at its end, so the first origin's root is empty.
    pub path: String,
    pub entry: Entry,
    pub version: Option<VersionId>,
    /// An open has found another version, though the entry may look the same.
    outdated: bool,
    /// Its time has changed since it was opened. After a rollback, that is all that tells another
    /// file from it.
    retimed: bool,
    lookups: u64,
}

pub struct Inodes(HashMap<INodeNo, Inode>);

impl Inodes {
    pub fn new(path: &str, root: Entry) -> Self {
        Self(HashMap::from([(INodeNo::ROOT, Inode::new(path.trim_end_matches('/'), root))]))
    }

    pub fn get(&self, number: INodeNo) -> Option<&Inode> {
        self.0.get(&number)
    }

    /// The number that a lookup would give.
    pub fn number_of(&self, path: &str, entry: &Entry, version: Option<VersionId>) -> INodeNo {
        let fits = |inode: &Inode| inode.is(path, entry) && inode.may_be(version);
        if fits(&self.0[&INodeNo::ROOT]) {
            return INodeNo::ROOT;
        }
        let hash = xxh3_64_with_seed(path.as_bytes(), identity(entry).map_or(0, hash_of_file));
        let mut numbers = (number_from(hash).0..).map(INodeNo);
        numbers.find(|number| self.0.get(number).is_none_or(fits)).expect("a free number")
    }

    /// Counts one more reference of the kernel's.
    pub fn look_up(&mut self, path: &str, entry: &Entry, version: Option<VersionId>) -> INodeNo {
        let number = self.number_of(path, entry, version);
        let inode = self.0.entry(number).or_insert_with(|| Inode::new(path, entry.clone()));
        inode.retimed |= inode.version.is_some() && inode.entry.modified_ms != entry.modified_ms;
        (inode.entry, inode.version) = (entry.clone(), inode.version.or(version));
        inode.lookups += 1;
        number
    }

    /// For a directory, whose inode stands for no version.
    pub fn update(&mut self, number: INodeNo, entry: &Entry) {
        self.0.entry(number).and_modify(|inode| inode.entry = entry.clone());
    }

    /// Whether the inode is this version from now on. If not, no lookup gives it again.
    pub fn bind(&mut self, number: INodeNo, entry: &Entry, version: VersionId) -> bool {
        let Some(inode) = self.0.get_mut(&number) else { return false };
        let same = identity(&inode.entry) == identity(entry) && inode.may_be(Some(version));
        if same && inode.entry.modified_ms == entry.modified_ms {
            inode.version = Some(version);
            return true;
        }
        inode.outdated |= !same;
        false
    }

    /// Whether an open may use the pages that the kernel has. If not, it must drop them.
    pub fn may_keep_pages(&mut self, number: INodeNo) -> bool {
        self.0.get_mut(&number).is_some_and(|inode| !std::mem::take(&mut inode.retimed))
    }

    pub fn forget(&mut self, number: INodeNo, lookups: u64) {
        let Some(inode) = self.0.get_mut(&number).filter(|_| number != INodeNo::ROOT) else {
            return;
        };
        inode.lookups = inode.lookups.saturating_sub(lookups);
        if inode.lookups == 0 {
            self.0.remove(&number);
        }
    }
}

impl Inode {
    fn new(path: &str, entry: Entry) -> Self {
        Self {
            path: path.into(),
            entry,
            version: None,
            outdated: false,
            retimed: false,
            lookups: 0,
        }
    }

    fn is(&self, path: &str, entry: &Entry) -> bool {
        self.path == path && identity(&self.entry) == identity(entry)
    }

    fn may_be(&self, version: Option<VersionId>) -> bool {
        !self.outdated && self.version.zip(version).is_none_or(|(own, other)| own == other)
    }
}

/// The same on every mount, and for every version of a file.
pub fn shown_number(path: &str) -> INodeNo {
    number_from(xxh3_64_with_seed(path.as_bytes(), 0))
}

/// Positive for programs that take it as signed, and neither 0 nor the root's.
fn number_from(hash: u64) -> INodeNo {
    INodeNo((hash >> 2) + 2)
}

/// What tells apart the files that a path has named. A directory is just its path.
fn identity(entry: &Entry) -> Option<(u64, u64)> {
    (!entry.is_directory).then_some((entry.file_id, entry.length))
}

fn hash_of_file((file_id, length): (u64, u64)) -> u64 {
    xxh3_64_with_seed(&file_id.to_le_bytes(), length)
}
