//! One page, or a part of one, on its way from L2 or an origin. Everyone who misses a page shares its
//! fetch, which goes on for as long as any of them waits for it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use ringcache_engine::{Keep, Page, PageKey};
use ringcache_protocol::{Failure, Source};
use tokio::sync::watch;

/// A shard is locked while a page is admitted.
const SHARDS: usize = 256;

pub(super) struct Fetch {
    pub key: PageKey,
    /// In the file. It is the whole page if others may join.
    pub range: Range<u64>,
    /// A second use may raise it while the page waits to be confirmed.
    pub keep: Mutex<Keep>,
    /// A reader that warms wants it, so it is not skipped.
    pub must_persist: AtomicBool,
    outcome: watch::Sender<Option<Outcome>>,
    shard: Option<Arc<Shard>>,
}

#[derive(Clone)]
pub(super) enum Outcome {
    Arrived(Page, Source),
    Failed(Failure),
    /// Its run ended before it, which says nothing about this page.
    Skipped,
}

/// A wish for a fetch's page. It keeps the page in memory.
#[derive(Clone)]
pub(super) struct Ticket {
    pub fetch: Arc<Fetch>,
    /// Somebody else began it.
    pub is_joined: bool,
    outcome: watch::Receiver<Option<Outcome>>,
}

/// The fetches that others may join: those under way, and those whose page is not kept yet.
pub(super) struct FetchTable([Arc<Shard>; SHARDS]);

type Shard = CachePadded<Mutex<HashMap<PageKey, Weak<Fetch>>>>;

impl Default for FetchTable {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Arc::default()))
    }
}

pub(super) enum Claim {
    Joined(Ticket),
    /// The caller must start it.
    New(Ticket),
    Declined,
}

impl FetchTable {
    /// Joins the page's fetch, or lists a new one unless `admit` declines.
    pub fn claim(
        &self,
        key: PageKey,
        range: Range<u64>,
        admit: impl FnOnce() -> Option<Keep>,
    ) -> Claim {
        let shard = &self.0[key.digest() as usize % SHARDS];
        let mut listed = shard.lock();
        if let Some(fetch) = listed.get(&key).and_then(Weak::upgrade) {
            return Claim::Joined(Ticket {
                outcome: fetch.outcome.subscribe(),
                fetch,
                is_joined: true,
            });
        }
        let Some(keep) = admit() else { return Claim::Declined };
        let ticket = Ticket::new(key, range, keep, Some(shard.clone()));
        listed.insert(key, Arc::downgrade(&ticket.fetch));
        Claim::New(ticket)
    }
}

impl Ticket {
    /// For bytes that only pass through.
    pub fn private(key: PageKey, range: Range<u64>) -> Self {
        Self::new(key, range, Keep::Nothing, None)
    }

    /// For a page that needs no fetch after all.
    pub fn ready(key: PageKey, range: Range<u64>, page: Page) -> Self {
        let ticket = Self::private(key, range);
        ticket.fetch.end(Outcome::Arrived(page, Source::Memory));
        ticket
    }

    fn new(key: PageKey, range: Range<u64>, keep: Keep, shard: Option<Arc<Shard>>) -> Self {
        let (outcome, receiver) = watch::channel(None);
        let fetch = Arc::new(Fetch {
            key,
            range,
            keep: keep.into(),
            must_persist: false.into(),
            outcome,
            shard,
        });
        Self { fetch, is_joined: false, outcome: receiver }
    }

    pub fn has_arrived(&self) -> bool {
        matches!(*self.outcome.borrow(), Some(Outcome::Arrived(..)))
    }

    pub fn has_failed(&self) -> bool {
        matches!(*self.outcome.borrow(), Some(Outcome::Failed(_) | Outcome::Skipped))
    }

    pub async fn outcome(&mut self) -> Outcome {
        let ended = self.outcome.wait_for(Option::is_some).await.ok();
        ended.and_then(|it| it.clone()).expect("a fetch that lives as long as its tickets")
    }
}

impl Fetch {
    pub fn bytes(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    pub fn has_ended(&self) -> bool {
        self.outcome.borrow().is_some()
    }

    /// Only the first outcome counts. A failure is told to those who wait, and not remembered.
    pub fn end(&self, outcome: Outcome) {
        if self.has_ended() {
            return;
        }
        if !matches!(outcome, Outcome::Arrived(..)) {
            self.unlist();
        }
        self.outcome.send_replace(Some(outcome));
    }

    pub fn is_wanted(&self) -> bool {
        self.outcome.receiver_count() > 0
    }

    /// It counts as wanted while the result lives.
    pub fn want(&self) -> impl Sized + use<> {
        self.outcome.subscribe()
    }

    /// Returns once nobody has a ticket.
    pub async fn unwanted(&self) {
        self.outcome.closed().await;
    }

    pub fn unlist(&self) {
        let Some(shard) = &self.shard else { return };
        let mut listed = shard.lock();
        if listed.get(&self.key).is_some_and(|it| std::ptr::eq(it.as_ptr(), self)) {
            listed.remove(&self.key);
        }
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.unlist();
    }
}
