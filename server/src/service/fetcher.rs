//! Fetching from the origin. Everyone who misses a page shares one fetch, which runs on its own, so
//! it outlives the reader who began it. A failure is told to them all, and not remembered.
//!
//! The handle that began it has the page at once. Other handles, the cache and L2 get it only when
//! the origin has confirmed that it is the version's.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use ringcache_engine::{Keep, Page, PageKey, Reservation, Store};
use ringcache_origin::{Error, ErrorKind, Reader};
use ringcache_protocol::{Code, Failure};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::l2_tier::L2Tier;
use super::open_file::OpenFile;
use super::stream::MAX_KEPT_READERS;
use crate::background::Background;
use crate::failure::IntoFailure;
use crate::metadata::MetadataCache;
use crate::metrics::Metrics;

pub(crate) struct Fetcher {
    pub(super) store: Arc<Store>,
    pub(super) l2: L2Tier,
    pub(super) metadata: Arc<MetadataCache>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) background: Background,
    pub(super) deadline: Duration,
    in_flight: Mutex<HashMap<PageKey, InFlight>>,
    /// In bytes. A page that finds room here frees its origin slot while it awaits a check.
    unconfirmed: Semaphore,
    kept_readers: Arc<Semaphore>,
}

#[derive(Clone)]
pub(super) struct InFlight {
    owner: Arc<OpenFile>,
    progress: watch::Receiver<Progress>,
}

#[derive(Default)]
struct Progress {
    /// For the owner.
    page: Option<Page>,
    /// For everyone else.
    outcome: Option<Result<Page, Failure>>,
}

pub(super) enum Fetch {
    /// It ended just before the caller came.
    Done(Page),
    Begun(InFlight),
    Joined(InFlight),
}

impl InFlight {
    fn is_read(&self) -> bool {
        self.progress.borrow().page.is_some()
    }

    async fn unconfirmed(&mut self) -> Result<Page, Failure> {
        self.wait_for(|it| it.page.clone().map(Ok).or_else(|| it.outcome.clone())).await
    }

    async fn confirmed(mut self) -> Result<Page, Failure> {
        self.unconfirmed().await?;
        self.owner.stream.hurry();
        self.wait_for(|it| it.outcome.clone()).await
    }

    async fn wait_for(
        &mut self,
        pick: fn(&Progress) -> Option<Result<Page, Failure>>,
    ) -> Result<Page, Failure> {
        let picked =
            self.progress.wait_for(|it| pick(it).is_some()).await.ok().and_then(|it| pick(&it));
        picked.unwrap_or_else(|| Err(Failure::new(Code::Internal, "a fetch ended abruptly")))
    }
}

impl Fetch {
    /// Whether the page was in memory before the caller came.
    pub fn was_read(&self) -> bool {
        matches!(self, Self::Joined(it) if it.is_read())
    }

    pub fn owner(&self) -> Option<Arc<OpenFile>> {
        match self {
            Self::Done(_) => None,
            Self::Begun(it) | Self::Joined(it) => Some(it.owner.clone()),
        }
    }

    /// The page, as soon as this handle may have it.
    pub async fn page_for(self, open: &Arc<OpenFile>) -> Result<Page, Failure> {
        match self {
            Self::Begun(mut it) | Self::Joined(mut it) if Arc::ptr_eq(&it.owner, open) => {
                it.unconfirmed().await
            }
            other => other.confirmed().await,
        }
    }

    pub async fn confirmed(self) -> Result<Page, Failure> {
        match self {
            Self::Done(page) => Ok(page),
            Self::Begun(it) | Self::Joined(it) => it.confirmed().await,
        }
    }
}

/// Unlists the fetch however its task ends.
struct Guard(Arc<Fetcher>, PageKey);

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.in_flight.lock().remove(&self.1);
    }
}

/// Bytes of a page, and the reader that gave them unless L2 did.
type Filled = (Reservation, Option<Arc<dyn Reader>>);

impl Fetcher {
    pub(super) fn new(
        store: Arc<Store>,
        l2: L2Tier,
        metadata: Arc<MetadataCache>,
        metrics: Arc<Metrics>,
        background: Background,
        deadline: Duration,
    ) -> Self {
        Self {
            unconfirmed: Semaphore::new(store.stats().arena_bytes as usize / 8),
            kept_readers: Arc::new(Semaphore::new(MAX_KEPT_READERS)),
            in_flight: Mutex::default(),
            store,
            l2,
            metadata,
            metrics,
            background,
            deadline,
        }
    }

    /// Returns once every page that a reader has had so far is kept or dropped.
    pub async fn settle(&self) {
        let read: Vec<_> =
            self.in_flight.lock().values().filter(|it| it.is_read()).cloned().collect();
        join_all(read.into_iter().map(InFlight::confirmed)).await;
    }

    /// Joins the page's fetch, or begins one as `admit` says. `None` if that is to keep nothing.
    pub(super) fn get_or_fetch(
        self: &Arc<Self>,
        open: &Arc<OpenFile>,
        page: u32,
        slot: Option<OwnedSemaphorePermit>,
        admit: impl FnOnce() -> Keep,
    ) -> Option<Fetch> {
        let key = open.file.key(page);
        let mut in_flight = self.in_flight.lock();
        if let Some(fetch) = in_flight.get(&key) {
            return Some(Fetch::Joined(fetch.clone()));
        }
        if let Some(page) = self.store.in_memory(key) {
            return Some(Fetch::Done(page));
        }
        let keep = Some(admit()).filter(|&keep| keep != Keep::Nothing)?;
        let (announce, progress) = watch::channel(Progress::default());
        let fetch = InFlight { owner: open.clone(), progress };
        in_flight.insert(key, fetch.clone());
        drop(in_flight);
        let (guard, open) = (Guard(self.clone(), key), open.clone());
        self.background.0.spawn(async move {
            let outcome = guard.0.fetch_and_keep(&open, page, keep, slot, &announce).await;
            drop(guard);
            announce.send_modify(|progress| progress.outcome = Some(outcome));
        });
        Some(Fetch::Begun(fetch))
    }

    /// Just `range` of the page, unconfirmed and for this handle alone. Call it in the background.
    pub(super) async fn pass_through(
        &self,
        open: &OpenFile,
        page: u32,
        range: Range<usize>,
    ) -> Result<Page, Failure> {
        let _slot = self.wait_for_slot(open).await?;
        Ok(self.fill(open, page, range, Keep::Nothing).await?.0.seal().page)
    }

    /// Succeeds if all that the handle has read so far is its version's. Call it in the background.
    pub(super) async fn confirm_now(&self, open: &OpenFile) -> Result<(), Failure> {
        let check = async { open.stream.recover(&*self.reader_of(open).await?).await };
        check.await.map_err(|error| self.origin_failed(open, error))
    }

    async fn fetch_and_keep(
        &self,
        open: &OpenFile,
        number: u32,
        keep: Keep,
        slot: Option<OwnedSemaphorePermit>,
        announce: &watch::Sender<Progress>,
    ) -> Result<Page, Failure> {
        let mut slot = match slot {
            Some(slot) => Some(slot),
            None => Some(self.wait_for_slot(open).await?),
        };
        let bytes = open.page_length(number);
        let (filled, reader) = self.fill(open, number, 0..bytes, keep).await?;
        let sealed = filled.seal();
        if let Some(reader) = reader.as_ref().filter(|reader| reader.needs_confirmation()) {
            announce.send_modify(|progress| progress.page = Some(sealed.page.clone()));
            let room = self.unconfirmed.try_acquire_many(bytes as u32);
            slot.take_if(|_| room.is_ok());
            let is_last = open.page_start(number) + bytes as u64 == open.version.length;
            if room.is_err() || is_last {
                open.stream.hurry();
            }
            open.stream
                .confirm(&**reader)
                .await
                .map_err(|error| self.origin_failed(open, error))?;
        }
        if reader.is_some() {
            self.l2.offer(open, number, &sealed.page);
        }
        Ok(self.store.keep(sealed))
    }

    async fn fill(
        &self,
        open: &OpenFile,
        page: u32,
        range: Range<usize>,
        keep: Keep,
    ) -> Result<Filled, Failure> {
        let mut reservation = self.store.reserve(&open.file, page, range.len(), keep).await;
        if self.l2.read(open, page, &range, &mut reservation).await {
            return Ok((reservation, None));
        }
        let failed = |error| self.origin_failed(open, error);
        let reader = self.reader_of(open).await.map_err(failed)?;
        let offset = open.page_start(page) + range.start as u64;
        reader.read(offset, &mut reservation).await.map_err(failed)?;
        self.metrics.origin_bytes.fetch_add(range.len() as u64, Relaxed);
        Ok((reservation, Some(reader)))
    }

    async fn reader_of(&self, open: &OpenFile) -> Result<Arc<dyn Reader>, Error> {
        let bind =
            async { open.upstream.origin.reader(&open.user.name, &open.path, &open.version).await };
        open.stream.reader(&self.kept_readers, bind).await
    }

    fn origin_failed(&self, open: &OpenFile, error: Error) -> Failure {
        if error.kind == ErrorKind::Changed {
            // The next open must not get the same version.
            self.metadata.invalidate(&*open.upstream.origin, &open.path);
        }
        error.into_failure()
    }

    async fn wait_for_slot(&self, open: &OpenFile) -> Result<OwnedSemaphorePermit, Failure> {
        let (slot, deadline) = (open.upstream.slots.clone().acquire_owned(), self.deadline);
        tokio::time::timeout(deadline, slot).await.ok().and_then(Result::ok).ok_or_else(|| {
            let uri = open.upstream.origin.uri();
            let message = format!("{uri} is too slow: a fetch waited {deadline:?} for its turn");
            Failure::new(Code::OriginUnavailable, message)
        })
    }
}
