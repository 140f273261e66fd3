//! The first half of a purge, which needs no I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Store;
use crate::{Error, Evicted, File, FileId, Prefix, Scope};

/// More than a purge table holds. A disk that missed so many drops everything.
const MAX_LISTED_VERSIONS: usize = 1000;

/// Files that are unreachable, for [`Core::finish_purge`](crate::Core::finish_purge) to erase.
#[must_use]
pub struct Dropped(pub(super) Evicted);

#[derive(Debug)]
pub struct Purged {
    pub evicted: Evicted,
    /// Why each disk that is not erased yet is not. It is when it returns.
    pub offline: Vec<Error>,
    /// False if no disk has it: the pages are unreachable, but a restart could bring them back.
    pub durable: bool,
}

impl Store {
    /// Drops the files, and tells `found` of each. It blocks for as long as they and any purge
    /// before it take, so a server calls it away from the cores.
    pub fn begin_purge(&self, scope: Arc<Scope>, found: &mut dyn FnMut(FileId)) -> Dropped {
        let mut listed = BTreeSet::new();
        let _running = self.catalog.files.begin_purge(scope.clone());
        let mut list = |id| _ = listed.len() < MAX_LISTED_VERSIONS && listed.insert(id);
        let evicted = self.catalog.evict_scope(&scope, &mut |id, is_elsewhere| {
            found(id);
            is_elsewhere.then(|| list(id));
        });
        // Nobody knows what names a disk that is not mounted has them under.
        if !self.unusable.lock().is_empty() {
            scope.versions.iter().copied().for_each(list);
        }
        // Only now, as a volume's table vouches for its summaries. It is for any disk that is away.
        for line in listed.into_iter().map(Prefix::of_version).chain(scope.prefixes.clone()) {
            self.purges.lock().add(self.now().as_micros() as u64, line);
        }
        Dropped(evicted)
    }

    /// Whether a purge has covered the file since it was opened. Nothing is then kept through it.
    pub fn is_purged(&self, file: &File) -> bool {
        self.catalog.files.is_purged(file)
    }
}
