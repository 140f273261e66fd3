//! What a purge covers, and which open files the latest purges have covered.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::RwLock;

use crate::lock::{Mutex, MutexGuard};
use crate::{File, FileId, Label, Prefix};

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
    pub(crate) fn of_table(lines: Vec<Prefix>) -> Self {
        let versions = lines.iter().filter_map(Prefix::version).collect();
        Self { prefixes: lines.into_iter().filter(|it| it.version().is_none()).collect(), versions }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.prefixes.is_empty() && self.versions.is_empty()
    }

    pub(crate) fn covers(&self, id: FileId, label: &Label) -> bool {
        self.versions.contains(&id) || self.covers_label(label)
    }

    pub(crate) fn covers_label(&self, label: &Label) -> bool {
        self.prefixes.iter().any(|prefix| label.is_under(prefix))
    }
}

#[derive(Default)]
pub(super) struct RecentPurges {
    /// Of all purges since the start. It changes only under the write lock.
    begun: AtomicU64,
    finished: AtomicU64,
    /// Newest first.
    scopes: RwLock<VecDeque<Arc<Scope>>>,
    turn: Mutex<()>,
}

/// One runs at a time.
pub(crate) struct RunningPurge<'a> {
    finished: &'a AtomicU64,
    _turn: MutexGuard<'a, ()>,
}

impl Drop for RunningPurge<'_> {
    fn drop(&mut self) {
        self.finished.fetch_add(1, SeqCst);
    }
}

impl RecentPurges {
    pub fn finished(&self) -> u64 {
        self.finished.load(SeqCst)
    }

    pub fn pause(&self) -> MutexGuard<'_, ()> {
        self.turn.lock()
    }

    pub fn begin(&self, scope: Arc<Scope>) -> RunningPurge<'_> {
        let running = RunningPurge { finished: &self.finished, _turn: self.pause() };
        let mut scopes = self.scopes.write();
        let mut names = 0;
        let fits = |scope: &&Arc<Scope>| {
            names += scope.prefixes.len() + scope.versions.len();
            names <= REMEMBERED_NAMES
        };
        let kept = scopes.iter().take(REMEMBERED_PURGES - 1).take_while(fits).count();
        scopes.truncate(kept);
        scopes.push_front(scope);
        self.begun.fetch_add(1, SeqCst);
        running
    }

    /// Whether the file was purged since it was opened.
    pub fn cover(&self, file: &File) -> bool {
        if file.purges_before == self.begun.load(SeqCst) {
            return false;
        }
        let scopes = self.scopes.read();
        let since = self.begun.load(SeqCst).saturating_sub(file.purges_before) as usize;
        since > scopes.len()
            || scopes.iter().take(since).any(|scope| scope.covers(file.id, &file.label))
    }
}
