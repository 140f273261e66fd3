//! Freeing the pages of files that were deleted or replaced. This only makes room: those pages
//! are unreachable already, so work that does not fit the queue is left to reclaim.
//!
//! Pages go by name, and an event comes after its change. A reader in between has put the new
//! version's pages under that name. So a file opened about then is looked up before it is dropped.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use ringcache_engine::{Label, Prefix, Store};
use ringcache_origin::Origin;
use tokio::sync::Notify;

use super::ancestors;
use super::question::{Answer, Question};

/// Readers see a change this much sooner, at most, than it is acknowledged.
const SYNC_DELAY: Duration = Duration::from_millis(250);
/// After each batch the reaper rests this many times as long as it held the engine's locks.
const REST: u32 = 20;
const LOOKUPS_AT_ONCE: usize = 4;
const NAME_OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    File,
    /// The log does not say whether a deleted path was a file or a directory.
    Tree,
}

pub(super) struct Reaper {
    queued: Mutex<Batch>,
    opens: Mutex<Opens>,
    wake: Notify,
    /// For each of `queued` and `opens`.
    budget_bytes: usize,
}

#[derive(Default)]
struct Batch {
    files: HashSet<String>,
    trees: HashSet<String>,
    bytes: usize,
    /// A time before any of these changes, if one is known.
    unchanged_at: Option<Instant>,
}

/// The latest that asked the origin, oldest first.
#[derive(Default)]
struct Opens {
    latest: VecDeque<Opened>,
    bytes: usize,
}

#[derive(Clone)]
struct Opened {
    at: Instant,
    question: Arc<Question>,
    version: [u8; 16],
}

impl Reaper {
    pub fn new(budget_bytes: usize) -> Self {
        let (queued, opens) = Default::default();
        Self { queued, opens, wake: Notify::new(), budget_bytes: budget_bytes / 2 }
    }

    pub fn note_open(&self, question: Arc<Question>, version: [u8; 16]) {
        let bytes = |question: &Question| question.heap_bytes() + NAME_OVERHEAD_BYTES;
        let mut opens = self.opens.lock();
        opens.bytes += bytes(&question);
        opens.latest.push_back(Opened { at: Instant::now(), question, version });
        while opens.bytes > self.budget_bytes
            && let Some(oldest) = opens.latest.pop_front()
        {
            opens.bytes -= bytes(&oldest.question);
        }
    }

    /// False if the queue is full.
    pub fn doom(&self, uri: String, reach: Reach, unchanged_at: Option<Instant>) -> bool {
        let mut batch = self.queued.lock();
        if batch.bytes > self.budget_bytes {
            return false;
        }
        if batch.bytes == 0 {
            batch.unchanged_at = unchanged_at.and_then(|at| at.checked_sub(SYNC_DELAY));
        }
        batch.bytes += uri.len() + NAME_OVERHEAD_BYTES;
        if reach == Reach::Tree { &mut batch.trees } else { &mut batch.files }.insert(uri);
        self.wake.notify_one();
        true
    }

    pub async fn run(&self, origin: &dyn Origin, store: &Arc<Store>) {
        loop {
            self.wake.notified().await;
            let batch = std::mem::take(&mut *self.queued.lock());
            let doubtful = self.opened_in(&batch, origin);
            let mut worked = evict(store, batch, doubtful.keys()).await;

            let mut gone = Batch { unchanged_at: Some(Instant::now()), ..Batch::default() };
            let mut lookups = stream::iter(doubtful)
                .map(|(uri, opened)| opened.if_gone(origin, uri))
                .buffer_unordered(LOOKUPS_AT_ONCE);
            while let Some(uri) = lookups.next().await {
                gone.files.extend(uri);
            }
            let reopened = self.opened_in(&gone, origin);
            worked += evict(store, gone, reopened.keys()).await;
            tokio::time::sleep(worked * REST).await;
        }
    }

    /// By URI, the last open of each of the batch's files that may have come after its change.
    fn opened_in(&self, batch: &Batch, origin: &dyn Origin) -> HashMap<String, Opened> {
        let recent: Vec<_> = {
            let latest = &self.opens.lock().latest;
            let first = latest.partition_point(|opened| Some(opened.at) < batch.unchanged_at);
            latest.range(first..).cloned().collect()
        };
        let named =
            recent.into_iter().map(|it| (format!("{}{}", origin.uri(), it.question.path), it));
        named.filter(|(uri, _)| batch.files.contains(uri) || batch.has_tree_over(uri)).collect()
    }
}

impl Opened {
    async fn if_gone(self, origin: &dyn Origin, uri: String) -> Option<String> {
        let found = self.question.put_to(origin).await;
        (!matches!(found, Ok(Answer::Version(it)) if it.id == self.version)).then_some(uri)
    }
}

impl Batch {
    fn has_tree_over(&self, uri: &str) -> bool {
        !self.trees.is_empty() && ancestors(uri).any(|above| self.trees.contains(above))
    }

    fn evict(&self, store: &Store, spared: &HashSet<u64>) {
        let names = self.files.iter().chain(&self.trees).map(String::as_str);
        let names: Vec<_> = names.filter(|uri| !spared.contains(&hash(uri))).collect();
        let named: HashSet<_> = names.iter().map(|uri| hash(uri)).collect();
        let is_doomed = |label: &Label, _| {
            named.contains(&label.path_hash())
                || self.has_tree_over(label.folder().path()) && !spared.contains(&label.path_hash())
        };
        let folders = if self.trees.is_empty() { Vec::new() } else { store.folders_on_disk() };
        // Only a directory with pages on disk is worth a visit to every file.
        if folders.iter().any(|folder| self.has_tree_over(folder.path())) {
            store.evict(&is_doomed);
        } else {
            store.evict_named(&names, &is_doomed);
        }
    }
}

/// Returns how long it took.
async fn evict(
    store: &Arc<Store>,
    batch: Batch,
    spared: impl Iterator<Item = &String>,
) -> Duration {
    if batch.files.is_empty() && batch.trees.is_empty() {
        return Duration::ZERO;
    }
    let (store, spared) = (store.clone(), spared.map(|uri| hash(uri)).collect());
    let timed = move || {
        let began = Instant::now();
        batch.evict(&store, &spared);
        began.elapsed()
    };
    tokio::task::spawn_blocking(timed).await.unwrap_or_default()
}

fn hash(uri: &str) -> u64 {
    Prefix::new(uri).path_hash()
}
