//! The folders that have files: by number, in the order of their paths, and those whose bytes have
//! changed.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::chunks::Chunks;
use crate::lock::Mutex;
use crate::{Folder, Prefix};

/// A new folder waits for a listing no longer than this many take.
const LISTED_AT_ONCE: usize = 64;
/// A pointer in a B-tree that is two thirds full.
const ORDERED_BYTES: usize = 16;

type Numbered = Mutex<Option<Arc<Folder>>>;

#[derive(Default)]
pub(super) struct Tree {
    by_number: Chunks<Numbered>,
    /// Taken only for a folder's first and last file.
    state: Mutex<State>,
    /// How often changes were asked for from zero. Before that, none are listed.
    epoch: AtomicU32,
    changed: Mutex<Vec<Arc<Folder>>>,
}

#[derive(Default)]
struct State {
    by_path: BTreeSet<ByPath>,
    free_numbers: Vec<u32>,
    numbers: u32,
}

struct ByPath(Arc<Folder>);

impl Tree {
    /// Gives it a number.
    pub fn add(&self, folder: &Arc<Folder>) {
        let mut state = self.state.lock();
        let number = state.free_numbers.pop().unwrap_or(state.numbers + 1);
        state.numbers = state.numbers.max(number);
        state.by_path.insert(ByPath(folder.clone()));
        *self.by_number.get(number).lock() = Some(folder.clone());
        folder.number.store(number, SeqCst);
    }

    pub fn remove(&self, folder: &Folder) {
        let (mut state, number) = (self.state.lock(), folder.number.swap(0, SeqCst));
        self.by_number.get(number).lock().take().expect("a numbered folder");
        state.by_path.remove(folder.path());
        state.free_numbers.push(number);
    }

    pub fn get(&self, number: u32) -> Arc<Folder> {
        self.by_number.get(number).lock().clone().expect("a numbered folder")
    }

    /// The folder at the prefix, and all below it.
    pub fn under(&self, prefix: &Prefix) -> impl Iterator<Item = Arc<Folder>> {
        let path = prefix.as_str();
        let own = self.state.lock().by_path.get(path).map(|it| it.0.clone());
        let below = if path.is_empty() { String::new() } else { format!("{path}/") };
        let (own, mut last) = (own.filter(|_| !path.is_empty()), None::<Arc<Folder>>);
        let next = move || {
            let from = last.as_ref().map_or(Included(&*below), |it| Excluded(it.path()));
            let state = self.state.lock();
            let folders = state.by_path.range::<str, _>((from, Unbounded)).map(|it| &it.0);
            let folders = folders.take_while(|it| it.path().starts_with(&below));
            let folders: Vec<_> = folders.take(LISTED_AT_ONCE).cloned().collect();
            last = Some(folders.last()?.clone());
            Some(folders)
        };
        own.into_iter().chain(std::iter::from_fn(next).flatten())
    }

    pub fn count_bytes(&self, folder: &Arc<Folder>, change: i64) {
        folder.disk_bytes.fetch_add(change as u64, SeqCst);
        let is_news = self.epoch.load(SeqCst) > 0 && !folder.has_changed.load(SeqCst);
        if is_news && !folder.has_changed.swap(true, SeqCst) {
            self.changed.lock().push(folder.clone());
        }
    }

    /// See [`Store::folder_changes`](crate::Store::folder_changes).
    pub fn changes(&self, from_zero: bool, visit: &mut dyn FnMut(&Folder, i64)) {
        let epoch = self.epoch.fetch_add(from_zero.into(), SeqCst) + u32::from(from_zero);
        let mut report = |folder: &Folder| {
            let bytes = folder.disk_bytes();
            let before = folder.reported_bytes.swap(bytes, SeqCst);
            let counts = folder.reported_in.swap(epoch, SeqCst) == epoch;
            visit(folder, bytes as i64 - if counts { before as i64 } else { 0 });
        };
        if from_zero {
            self.under(&Prefix::new("")).for_each(|folder| report(&folder));
        }
        let changed = std::mem::take(&mut *self.changed.lock());
        for folder in changed {
            folder.has_changed.store(false, SeqCst);
            report(&folder);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let state = self.state.lock();
        Chunks::<Numbered>::heap_bytes(state.numbers) + state.by_path.len() * ORDERED_BYTES
    }
}

impl Borrow<str> for ByPath {
    fn borrow(&self) -> &str {
        self.0.path()
    }
}

impl Ord for ByPath {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.path().cmp(other.0.path())
    }
}

impl PartialOrd for ByPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByPath {
    fn eq(&self, other: &Self) -> bool {
        self.0.path() == other.0.path()
    }
}

impl Eq for ByPath {}
