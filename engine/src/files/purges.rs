//! What a purge covers, and which open files the latest purges have covered.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::RwLock;

use crate::lock::{Mutex, MutexGuard};
use crate::{File, FileId, Label, Prefix};

/// In prefixes and versions. A file that has been idle for more counts as purged. The latest purge is
/// remembered whatever its size.
const REMEMBERED_NAMES: usize = 1 << 15;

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

    fn names(&self) -> usize {
        (self.prefixes.len() + self.versions.len()).max(1)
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
    /// Newest first, and their names.
    scopes: RwLock<(VecDeque<Arc<Scope>>, usize)>,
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
        let (scopes, names) = &mut *scopes;
        while let Some(oldest) = scopes.pop_back_if(|_| *names > REMEMBERED_NAMES) {
            *names -= oldest.names();
        }
        *names += scope.names();
        scopes.push_front(scope);
        self.begun.fetch_add(1, SeqCst);
        running
    }

    /// Whether the file was purged since it was opened.
    pub fn cover(&self, file: &File) -> bool {
        let passed = file.purges_before.0.load(SeqCst);
        if passed == self.begun.load(SeqCst) {
            return false;
        }
        let (scopes, begun) = (&self.scopes.read().0, self.begun.load(SeqCst));
        let since = begun.saturating_sub(passed) as usize;
        let is_covered = since > scopes.len()
            || scopes.iter().take(since).any(|scope| scope.covers(file.id, &file.label));
        if !is_covered {
            file.purges_before.0.store(begun, SeqCst);
        }
        is_covered
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Folders;

    #[test]
    fn a_file_that_is_in_use_outlasts_any_number_of_other_purges() {
        let (purges, folders) = (RecentPurges::default(), Folders::default());
        let [busy, idle, purged] =
            ["/a", "/b", "/c"].map(|path| File::new(FileId([0; 16]), folders.label(path)));
        let purge = |path| drop(purges.begin(Arc::new(Prefix::new(path).into())));
        purge("/c");
        for round in 0..3 {
            (0..REMEMBERED_NAMES / 2).for_each(|_| purge("/other"));
            assert!(!purges.cover(&busy) && purges.cover(&purged));
            assert!(round > 0 || !purges.cover(&idle.clone()));
        }
        assert!(purges.cover(&idle));
    }
}
