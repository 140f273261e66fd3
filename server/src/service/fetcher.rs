//! Fetching in runs: neighbouring pages take one operation at the origin, and each is published as it
//! completes. A run takes memory for one page at a time, and only once its bytes are coming.

use std::sync::{Arc, Weak};

use futures::{StreamExt, stream};
use ringcache_engine::{Keep, Reservation};
use ringcache_origin::{Error, Reader, with_caller_context};
use ringcache_protocol::{Code, Failure};
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use super::fetch::{Fetch, FetchTable, Outcome};
use super::keeper::Keeper;
use super::open_file::OpenFile;
use crate::credits::Credits;
use crate::metrics::Metrics;
use crate::rules::Usage;

/// Long enough for a spinning disk to stream, and short enough that a window holds several.
pub(super) const MAX_RUN_BYTES: usize = 8 << 20;
/// Of origins other than HDFS. Each may hold a descriptor, so further handles open one for each run.
pub(super) const MAX_KEPT_READERS: usize = 512;
const L2_READS_AT_ONCE: usize = 8;

pub(crate) struct Fetcher {
    pub keeper: Arc<Keeper>,
    pub(super) table: FetchTable,
    pub(super) metrics: Arc<Metrics>,
    pub(super) usage: Arc<Usage>,
    pub(super) kept_readers: Arc<Credits>,
}

/// Ends its fetches however its task ends.
struct Run {
    fetcher: Arc<Fetcher>,
    open: Arc<OpenFile>,
    /// The last one first, so that each is let go when it has ended.
    fetches: Vec<Arc<Fetch>>,
}

impl Fetcher {
    /// Starts new fetches, in runs of those that adjoin. It waits for nothing.
    pub(super) fn start(self: &Arc<Self>, open: &Arc<OpenFile>, fetches: &[Arc<Fetch>]) {
        let pages = (MAX_RUN_BYTES / open.page_bytes as usize).max(1);
        for fetches in fetches.chunk_by(adjoin).flat_map(|it| it.chunks(pages)) {
            open.fetching().unconfirmed.lock().runs += 1;
            let fetches = fetches.iter().rev().cloned().collect();
            let run = Run { fetcher: self.clone(), open: open.clone(), fetches };
            let task = with_caller_context(open.caller_context.clone(), run.fetch());
            self.keeper.background.0.spawn(task);
        }
    }

    /// The handle's reader, which has the blocks of its open. Call it in the background.
    pub(super) async fn reader_of(&self, open: &OpenFile) -> Result<Arc<dyn Reader>, Failure> {
        let mut kept = open.fetching().reader.lock().await;
        if let Some((reader, _)) = &*kept {
            return Ok(reader.clone());
        }
        let bound = open.upstream.origin.reader(&open.user.name, &open.path, &open.version).await;
        let reader = bound.map_err(|error| self.keeper.origin_failed(open, error))?;
        *kept = match reader.needs_confirmation() {
            true => Some((reader.clone(), None)),
            false => {
                let room = self.kept_readers.try_take(1);
                room.map(|room| (reader.clone(), Some(room)))
            }
        };
        Ok(reader)
    }

    /// For whatever waits at an origin past the deadline.
    pub(super) fn too_slow(&self, open: &OpenFile) -> Failure {
        let message = format!("{} did not arrive within {:?}", open.uri(), open.upstream.deadline);
        Failure::new(Code::OriginUnavailable, message)
    }
}

impl Run {
    async fn fetch(mut self) {
        // Whoever joins just as it is given up finds the page skipped, and fetches it anew.
        let wanted: Vec<_> = self.fetches.iter().map(Arc::downgrade).collect();
        let unwanted = async {
            while let Some(fetch) =
                wanted.iter().filter_map(Weak::upgrade).find(|it| it.is_wanted())
            {
                fetch.unwanted().await;
            }
        };
        let failure = tokio::select! {
            biased;
            outcome = self.fetch_all() => outcome.err(),
            () = unwanted => None,
        };
        if let (Some(failure), Some(fetch)) = (failure, self.fetches.last()) {
            fetch.end(Outcome::Failed(failure));
        }
    }

    async fn fetch_all(&mut self) -> Result<(), Failure> {
        let (fetcher, open) = (self.fetcher.clone(), self.open.clone());
        let turn =
            timeout(open.upstream.deadline, open.upstream.runs.acquire(open.version.id)).await;
        let _turn = turn.map_err(|_| fetcher.too_slow(&open))?;
        if fetcher.keeper.l2.serves(&open) {
            let reads: Vec<_> = self.fetches.iter().rev().map(|it| self.try_l2(it)).collect();
            stream::iter(reads).buffer_unordered(L2_READS_AT_ONCE).count().await;
            self.fetches.retain(|it| !it.has_ended());
        }
        let failed = |error: Error| fetcher.keeper.origin_failed(&open, error);
        while let Some(adjoining) = self.fetches.chunk_by(|a, b| adjoin(b, a)).next_back() {
            let (pages, reader) = (adjoining.len(), fetcher.reader_of(&open).await?);
            let range = adjoining[pages - 1].range.start..adjoining[0].range.end;
            let mut run = reader.clone().run(range).map_err(failed)?;
            for _ in 0..pages {
                let fetch = self.fetches.last().expect("a page of the run").clone();
                run.ready().await.map_err(failed)?;
                let (slot, mut page) = self.reserve(&fetch).await?;
                run.read(&mut page).await.map_err(failed)?;
                fetcher.metrics.origin_bytes.add(page.len() as u64);
                if open.policy.cached {
                    fetcher.usage.record_fetch(&open.policy.usage, page.len() as u64);
                }
                fetcher.keeper.arrived(&open, &fetch, page.seal(), Some(&reader)).await;
                drop(slot);
                self.fetches.pop();
            }
        }
        Ok(())
    }

    async fn try_l2(&self, fetch: &Arc<Fetch>) {
        let Self { fetcher, open, .. } = self;
        let Ok((_slot, mut page)) = self.reserve(fetch).await else { return };
        let start = (fetch.range.start - open.page_start(fetch.key.page)) as usize;
        let within = start..start + fetch.bytes();
        if fetcher.keeper.l2.read(open, fetch.key.page, &within, &mut page).await {
            fetcher.keeper.arrived(open, fetch, page.seal(), None).await;
        }
    }

    async fn reserve(&self, fetch: &Fetch) -> Result<(SemaphorePermit<'_>, Reservation), Failure> {
        let Self { fetcher, open, .. } = self;
        let reserve = async {
            let slot = open.upstream.slots.acquire().await.expect("never closed");
            let store = &fetcher.keeper.store;
            (slot, store.reserve(&open.file, fetch.key.page, fetch.bytes(), Keep::Nothing).await)
        };
        timeout(open.upstream.deadline, reserve).await.map_err(|_| fetcher.too_slow(open))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.fetches.iter().for_each(|fetch| fetch.end(Outcome::Skipped));
        self.open.update_unconfirmed(|it| it.runs -= 1);
    }
}

fn adjoin(before: &Arc<Fetch>, after: &Arc<Fetch>) -> bool {
    before.range.end == after.range.start
}
