//! Freeing the pages of files that were deleted or replaced. This only makes room: those pages
//! are unreachable already, so work that does not fit the queue is left to reclaim.
//!
//! Pages go by name, and an event comes after its change. A reader in between has put the new
//! version's pages under that name. So a file opened about then is looked up before it is dropped.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use ringcache_engine::{Prefix, Store};
use ringcache_origin::Origin;
use tokio::sync::Notify;

use crate::metadata::{OriginCache, RecentOpen, Value, ancestors};

/// Readers see a change this much sooner, at most, than it is acknowledged.
const SYNC_DELAY: Duration = Duration::from_millis(250);
/// After each batch the reaper pauses this many times as long as it worked.
const PAUSE_FACTOR: u32 = 20;
const LOOKUPS_AT_ONCE: usize = 4;
/// Shared out among the origins.
const QUEUE_BYTES: usize = 1 << 20;
const NAME_OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    File,
    /// The log does not say whether a deleted path was a file or a directory.
    Tree,
}

pub(super) struct Reaper {
    queued: Mutex<Batch>,
    wake: Notify,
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

impl Reaper {
    /// It is one of `origins`.
    pub fn new(origins: usize) -> Self {
        Self { queued: Mutex::default(), wake: Notify::new(), budget_bytes: QUEUE_BYTES / origins }
    }

    /// False if the queue is full.
    pub fn enqueue(&self, uri: String, extent: Extent, unchanged_at: Option<Instant>) -> bool {
        let mut batch = self.queued.lock();
        if batch.bytes > self.budget_bytes {
            return false;
        }
        if batch.bytes == 0 {
            batch.unchanged_at = unchanged_at.and_then(|at| at.checked_sub(SYNC_DELAY));
        }
        batch.bytes += uri.len() + NAME_OVERHEAD_BYTES;
        if extent == Extent::Tree { &mut batch.trees } else { &mut batch.files }.insert(uri);
        self.wake.notify_one();
        true
    }

    pub async fn run(&self, cache: &OriginCache, store: &Arc<Store>) {
        loop {
            self.wake.notified().await;
            let batch = std::mem::take(&mut *self.queued.lock());
            let opened_lately = opened_in(&batch, cache);
            let mut worked = evict(store, batch, opened_lately.keys()).await;

            let mut gone = Batch { unchanged_at: Some(Instant::now()), ..Batch::default() };
            let mut lookups = stream::iter(opened_lately)
                .map(|(uri, opened)| if_gone(opened, &*cache.origin, uri))
                .buffer_unordered(LOOKUPS_AT_ONCE);
            while let Some(uri) = lookups.next().await {
                gone.files.extend(uri);
            }
            let reopened = opened_in(&gone, cache);
            worked += evict(store, gone, reopened.keys()).await;
            tokio::time::sleep(worked * PAUSE_FACTOR).await;
        }
    }
}

/// By URI, the last open of each of the batch's files that may have come after its change.
fn opened_in(batch: &Batch, cache: &OriginCache) -> HashMap<String, RecentOpen> {
    let recent = cache.recent_opens.since(batch.unchanged_at).into_iter();
    let named = recent.map(|it| (format!("{}{}", cache.origin.uri(), it.key.path), it));
    named.filter(|(uri, _)| batch.files.contains(uri) || batch.has_tree_over(uri)).collect()
}

async fn if_gone(open: RecentOpen, origin: &dyn Origin, uri: String) -> Option<String> {
    let found = open.key.fetch_from(origin).await;
    (!matches!(found, Ok(Value::Version(it)) if it.id == open.version)).then_some(uri)
}

impl Batch {
    fn has_tree_over(&self, uri: &str) -> bool {
        !self.trees.is_empty() && ancestors(uri).any(|above| self.trees.contains(above))
    }

    fn evict(&self, store: &Store, spared: &HashSet<u64>) {
        let named = self.files.iter().flat_map(|uri| store.files_named(&store.label(uri)));
        let trees: Vec<_> = self.trees.iter().map(|uri| Prefix::new(uri)).collect();
        let files = named.chain(trees.iter().flat_map(|tree| store.files_under(tree)));
        let stale = files.filter(|file| !spared.contains(&file.label.path_hash()));
        stale.for_each(|file| _ = store.evict(file.id));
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
