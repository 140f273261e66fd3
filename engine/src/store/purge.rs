//! What a purge covers, and which open files the latest purges have covered.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::{RwLock, RwLockReadGuard};

use crate::{Error, File, FileId, Label, Prefix};

/// A file that has been open for more purges than these counts as purged.
const REMEMBERED_PURGES: usize = 1024;
/// The same, in prefixes and versions. The latest purge is remembered whatever its size.
const REMEMBERED_NAMES: usize = 1 << 16;

/// The files under some prefixes, and some versions under whatever name they are filed.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub prefixes: Vec<Prefix>,
    pub versions: HashSet<FileId>,
}

impl From<Prefix> for Scope {
    fn from(prefix: Prefix) -> Self {
        Self { prefixes: vec![prefix], versions: HashSet::new() }
    }
}

impl Scope {
    /// From the lines of a purge table.
    pub(super) fn of_table(lines: Vec<Prefix>) -> Self {
        let versions = lines.iter().filter_map(Prefix::version).collect();
        Self { prefixes: lines.into_iter().filter(|it| it.version().is_none()).collect(), versions }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.prefixes.is_empty() && self.versions.is_empty()
    }

    pub(super) fn covers(&self, id: FileId, label: &Label) -> bool {
        self.versions.contains(&id) || self.covers_label(label)
    }

    pub(super) fn covers_label(&self, label: &Label) -> bool {
        self.prefixes.iter().any(|prefix| label.is_under(prefix))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evicted {
    pub disk_bytes: u64,
    pub memory_bytes: u64,
}

#[derive(Debug)]
pub struct Purged {
    pub evicted: Evicted,
    /// Those that had pages here.
    pub versions: BTreeSet<FileId>,
    /// Why each disk that is not erased yet is not. It is when it returns.
    pub offline: Vec<Error>,
    /// False if no disk has it: the pages are unreachable, but a restart could bring them back.
    pub durable: bool,
}

#[derive(Default)]
pub(super) struct RecentPurges {
    /// Of all purges since the start. It changes only under the write lock.
    count: AtomicU64,
    /// Newest first.
    scopes: RwLock<VecDeque<Arc<Scope>>>,
}

impl RecentPurges {
    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    /// Once this returns, no file that is open and in `scope` is being put into the cache.
    pub fn add(&self, scope: Arc<Scope>) {
        let mut scopes = self.scopes.write();
        let mut names = 0;
        let fits = |scope: &&Arc<Scope>| {
            names += scope.prefixes.len() + scope.versions.len();
            names <= REMEMBERED_NAMES
        };
        let kept = scopes.iter().take(REMEMBERED_PURGES - 1).take_while(fits).count();
        scopes.truncate(kept);
        scopes.push_front(scope);
        self.count.fetch_add(1, SeqCst);
    }

    pub fn cover(&self, file: &File) -> bool {
        file.purges_before != self.count() && self.unless_purged(file).is_none()
    }

    /// `None` if the file was purged since it was opened. No purge begins while the guard lives.
    pub fn unless_purged(&self, file: &File) -> Option<RwLockReadGuard<'_, VecDeque<Arc<Scope>>>> {
        let scopes = self.scopes.read();
        let since = self.count().saturating_sub(file.purges_before) as usize;
        let purged = since > scopes.len()
            || scopes.iter().take(since).any(|scope| scope.covers(file.id, &file.label));
        (!purged).then_some(scopes)
    }
}
