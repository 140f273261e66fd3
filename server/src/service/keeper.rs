//! What becomes of a page that has arrived. From HDFS it goes to readers at once, and to the cache
//! and L2 only when the NameNode has confirmed, after it was read, that the version still stands.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use futures::future::join_all;
use parking_lot::Mutex;
use ringcache_engine::{FileId, Keep, Miss, Page, Store};
use ringcache_origin::{Error, ErrorKind, Reader, with_caller_context};
use ringcache_protocol::{Failure, Source};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use super::fetch::{Fetch, Outcome};
use super::l2_tier::L2Tier;
use super::open_file::OpenFile;
use super::unconfirmed::{IDLE_AFTER, Waiting};
use crate::background::Background;
use crate::failure::IntoFailure;
use crate::metadata::MetadataCache;

/// Pages hold memory while they wait for a check, and HDFS's own stream needs no NameNode.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// For so long a run waits for room before it lets a page go.
const ROOM_TIMEOUT: Duration = Duration::from_secs(2);
/// A query that warms goes at the disks' pace.
const WARMING_ROOM_TIMEOUT: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_millis(500);
/// What a page counts as at least, since each handle with one has a task.
const MIN_BYTES: usize = 64 << 10;

pub(crate) struct Keeper {
    pub(super) store: Arc<Store>,
    pub(super) l2: L2Tier,
    pub(super) metadata: Arc<MetadataCache>,
    pub(super) background: Background,
    pub(super) holders: Holders,
    pub(super) checked: Notify,
}

/// The handles with unconfirmed pages, by file and then by address.
#[derive(Default)]
pub(super) struct Holders {
    shards: [CachePadded<Mutex<HashMap<usize, Holder>>>; 32],
    count: AtomicUsize,
}

impl Holders {
    fn of(&self, file: FileId) -> &Mutex<HashMap<usize, Holder>> {
        &self.shards[xxhash_rust::xxh3::xxh3_64(&file.0) as usize % self.shards.len()]
    }

    fn for_each(&self, mut visit: impl FnMut(&Holder)) {
        self.shards.iter().for_each(|shard| shard.lock().values().for_each(&mut visit));
    }
}

#[derive(Clone)]
struct Holder {
    open: Arc<OpenFile>,
    reader: Arc<dyn Reader>,
}

impl Keeper {
    /// Returns once every page that a reader has had so far is kept or dropped.
    pub async fn settle(self: &Arc<Self>) {
        let mut holders = Vec::new();
        self.holders.for_each(|holder| holders.push(holder.clone()));
        let check = |holder: Holder| {
            let keeper = self.clone();
            self.background.0.spawn(async move { keeper.check(&holder).await })
        };
        join_all(holders.into_iter().map(check)).await;
    }

    /// Gives a page to those who wait for it. `reader` is `None` for one from L2.
    pub(super) async fn arrived(
        self: &Arc<Self>,
        open: &Arc<OpenFile>,
        fetch: &Arc<Fetch>,
        page: Page,
        reader: Option<&Arc<dyn Reader>>,
    ) {
        let source = if reader.is_some() { Source::Origin } else { Source::L2 };
        let is_kept = *fetch.keep.lock() != Keep::Nothing;
        let announce = || fetch.end(Outcome::Arrived(page.clone(), source));
        let Some(reader) = reader.filter(|it| is_kept && it.needs_confirmation()) else {
            // A reader that warms waits for the disks by itself, and holds up none who share its run.
            if is_kept {
                self.keep(open, fetch, &page, source);
            }
            return announce();
        };
        let (bytes, pool) = (fetch.bytes().max(MIN_BYTES), &open.upstream.unconfirmed);
        // Its run must not be given up while this waits, with the readers served.
        let patience =
            if fetch.must_persist.load(Relaxed) { WARMING_ROOM_TIMEOUT } else { ROOM_TIMEOUT };
        let (ends, _wanted) = (Instant::now() + patience, fetch.want());
        loop {
            let checked = self.checked.notified();
            if pool.used_bytes() + bytes <= pool.bytes().max(bytes) {
                break;
            }
            announce();
            self.holders.for_each(|it| it.open.update_unconfirmed(|it| it.hurry()));
            if timeout_at(ends, checked).await.is_err() {
                return self.discard(fetch);
            }
        }
        let _room = open.fetching().unconfirmed_room.charge(bytes);
        let waiting = Waiting { fetch: fetch.clone(), page: page.clone(), _room };
        let (mut holders, count) = (self.holders.of(open.file.id).lock(), &self.holders.count);
        // The largest give way first, as a call frees the most there.
        let is_large = open.fetching().unconfirmed_room.held_bytes() * count.load(Relaxed)
            >= pool.used_bytes();
        open.update_unconfirmed(|unconfirmed| {
            unconfirmed.add(waiting, open.version.length);
            if is_large && pool.used_bytes() > pool.bytes() / 4 * 3 {
                unconfirmed.hurry();
            }
        });
        holders.entry(Arc::as_ptr(open).addr()).or_insert_with(|| {
            count.fetch_add(1, Relaxed);
            let holder = Holder { open: open.clone(), reader: reader.clone() };
            self.background.0.spawn(self.clone().watch(holder.clone()));
            holder
        });
        drop(holders);
        announce();
    }

    /// Treats a page that is cached as a warm-up would: it gets a place on disk, and is held there.
    pub(super) async fn persist_cached(&self, open: &OpenFile, number: u32) {
        let key = open.file.key(number);
        if self.store.on_disk(key) {
            self.store.hold(&open.file, number, open.page_length(number));
        } else if let Some(page) = self.store.in_memory(key) {
            self.persist(open, number, &page).await;
        }
    }

    /// Another use of a page that has arrived, and is not kept yet.
    pub(super) fn note_reuse(&self, fetch: &Fetch, miss: &Miss) {
        if !miss.is_new_use() {
            return;
        }
        if let keep @ Keep::Memory = &mut *fetch.keep.lock()
            && self.store.admit(miss) == Keep::Disk
        {
            *keep = Keep::Disk;
        }
        let holders = self.holders.of(fetch.key.file).lock();
        let of_file = holders.values().filter(|it| it.open.file.id == fetch.key.file);
        of_file.for_each(|it| it.open.update_unconfirmed(|it| it.note_reuse()));
    }

    /// Succeeds if all that was read of the version so far is right. It takes up to the origin's
    /// deadline. Call it in the background.
    pub(super) async fn confirm(
        &self,
        open: &OpenFile,
        reader: &dyn Reader,
    ) -> Result<(), Failure> {
        let outcome = with_caller_context(open.caller_context.clone(), reader.confirm()).await;
        open.fetching().unconfirmed.lock().note_check(&outcome);
        outcome.map_err(|error| self.origin_failed(open, error))
    }

    pub(super) fn origin_failed(&self, open: &OpenFile, error: Error) -> Failure {
        if error.kind == ErrorKind::Changed {
            // The next open must not get the same version.
            self.metadata.invalidate(&*open.upstream.origin, &open.path);
        }
        error.into_failure()
    }

    /// Checks a handle's pages whenever that is due, until it has none.
    async fn watch(self: Arc<Self>, holder: Holder) {
        let open = &holder.open;
        loop {
            let (is_due, age) = {
                let (mut holders, unconfirmed) =
                    (self.holders.of(open.file.id).lock(), open.fetching().unconfirmed.lock());
                if unconfirmed.pages.is_empty() {
                    holders.remove(&Arc::as_ptr(open).addr());
                    self.holders.count.fetch_sub(1, Relaxed);
                    return;
                }
                (unconfirmed.is_due(), unconfirmed.age())
            };
            // A TTL counts from when a page is kept.
            let is_old = open.policy.ttl().is_some_and(|ttl| age + TICK > ttl / 8);
            if is_due || is_old || open.idle_for() > IDLE_AFTER {
                self.check(&holder).await;
            } else {
                let _ = timeout(TICK, open.fetching().unconfirmed_changed.notified()).await;
            }
        }
    }

    /// Keeps or drops all of a handle's pages so far.
    async fn check(&self, Holder { open, reader }: &Holder) {
        let _one_at_a_time = open.fetching().checking.lock().await;
        let (pages, may_keep) = {
            let mut unconfirmed = open.fetching().unconfirmed.lock();
            (unconfirmed.take(), unconfirmed.may_keep())
        };
        let confirm = async {
            timeout(CHECK_TIMEOUT, self.confirm(open, &**reader)).await.unwrap_or_else(|_| {
                let late = Error::new(ErrorKind::Unavailable, "the origin did not answer in time");
                open.fetching().unconfirmed.lock().note_check(&Err(late.clone()));
                Err(late.into_failure())
            })
        };
        let is_right = may_keep && !pages.is_empty() && confirm.await.is_ok();
        // Those that wait for the disks go last, so that they hold up no ordinary reader's pages.
        let (slow, quick): (Vec<_>, Vec<_>) =
            pages.into_iter().partition(|it| is_right && it.fetch.must_persist.load(Relaxed));
        for Waiting { fetch, page, .. } in quick {
            match is_right {
                true => self.keep(open, &fetch, &page, Source::Origin),
                false => self.discard(&fetch),
            }
        }
        self.checked.notify_waiters();
        for Waiting { fetch, page, .. } in slow {
            self.persist(open, fetch.key.page, &page).await;
            // Only L2 is left to get it.
            *fetch.keep.lock() = Keep::Nothing;
            self.keep(open, &fetch, &page, Source::Origin);
        }
        self.checked.notify_waiters();
    }

    fn keep(&self, open: &OpenFile, fetch: &Fetch, page: &Page, source: Source) {
        // The rules may have changed since it was admitted.
        if open.policy.may_keep() {
            if source == Source::Origin {
                self.l2.offer(open, fetch.key.page, page);
            }
            self.store.keep(&open.file, fetch.key.page, page, *fetch.keep.lock());
        }
        fetch.unlist();
    }

    /// Waits for the disks, where a reader's page would be skipped.
    pub(super) async fn persist(&self, open: &OpenFile, number: u32, page: &Page) {
        if open.policy.may_keep() {
            self.store.hold(&open.file, number, open.page_length(number));
            self.store.persist(&open.file, number, page).await;
        }
    }

    fn discard(&self, fetch: &Fetch) {
        if *fetch.keep.lock() == Keep::Disk {
            self.store.count_skipped_fill();
        }
        fetch.unlist();
    }
}
