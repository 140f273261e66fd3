//! Fetching from the origin. Everyone who misses a page shares one flight, which runs on its own,
//! so it outlives the reader who began it. A failure is told to them all, and not remembered.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use ringcache_engine::{Keep, Page, PageKey};
use ringcache_origin::ErrorKind;
use ringcache_protocol::{Code, Failure};
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::{IntoFailure, OpenFile, Service};

type Outcome = Option<Result<Page, Failure>>;

#[derive(Default)]
pub(super) struct Flights(Mutex<HashMap<PageKey, watch::Receiver<Outcome>>>);

pub(super) enum Flight {
    /// It landed just before the caller came.
    Landed(Page),
    Begun(watch::Receiver<Outcome>),
    Joined(watch::Receiver<Outcome>),
}

impl Flight {
    pub async fn page(self) -> Result<Page, Failure> {
        match self {
            Self::Landed(page) => Ok(page),
            Self::Begun(mut outcome) | Self::Joined(mut outcome) => {
                let landed = outcome.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
                landed
                    .unwrap_or_else(|| Err(Failure::new(Code::Internal, "a fetch ended abruptly")))
            }
        }
    }
}

/// Takes the flight off the board however its task ends.
struct Landing(Arc<Service>, PageKey);

impl Drop for Landing {
    fn drop(&mut self) {
        self.0.flights.0.lock().remove(&self.1);
    }
}

impl Service {
    /// Joins the page's flight, or begins one as `judge` says. `None` if that is to keep nothing.
    pub(super) fn fly(
        self: &Arc<Self>,
        open: &Arc<OpenFile>,
        page: u32,
        slot: Option<OwnedSemaphorePermit>,
        judge: impl FnOnce() -> Keep,
    ) -> Option<Flight> {
        let key = open.file.key(page);
        let mut flights = self.flights.0.lock();
        if let Some(outcome) = flights.get(&key) {
            return Some(Flight::Joined(outcome.clone()));
        }
        if let Some(landed) = self.store.in_memory(key) {
            return Some(Flight::Landed(landed));
        }
        let keep = Some(judge()).filter(|&keep| keep != Keep::Nothing)?;
        let (announce, outcome) = watch::channel(None);
        flights.insert(key, outcome.clone());
        drop(flights);
        let (landing, open) = (Landing(self.clone(), key), open.clone());
        self.origin_runtime.spawn(async move {
            let result = landing.0.fetch(&open, page, 0..open.page_length(page), keep, slot).await;
            drop(landing);
            announce.send_replace(Some(result));
        });
        Some(Flight::Begun(outcome))
    }

    /// The result holds just `range` of the page. Call it on the origins' threads.
    pub(super) async fn fetch(
        &self,
        open: &OpenFile,
        page: u32,
        range: Range<usize>,
        keep: Keep,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Result<Page, Failure> {
        let _slot = match slot {
            Some(slot) => slot,
            None => self.wait_for_slot(open).await?,
        };
        let mut reservation = self.store.reserve(&open.file, page, range.len(), keep).await;
        if self.read_from_l2(open, page, &range, &mut reservation).await {
            return Ok(self.store.insert(reservation));
        }
        let offset = open.page_start(page) + range.start as u64;
        let read = self.readers.read(open, offset, &mut reservation).await;
        if read.as_ref().is_err_and(|error| error.kind == ErrorKind::Changed) {
            // The reader is told to open the file again, and must not get the same version.
            self.doubt(&open.upstream, &open.path);
        }
        read.map_err(IntoFailure::into_failure)?;
        self.telemetry.origin_bytes.fetch_add(range.len() as u64, Relaxed);
        self.offer_to_l2(open, page, &reservation, keep);
        Ok(self.store.insert(reservation))
    }

    async fn wait_for_slot(&self, open: &OpenFile) -> Result<OwnedSemaphorePermit, Failure> {
        let (slot, deadline) = (open.upstream.slots.clone().acquire_owned(), self.origin_deadline);
        tokio::time::timeout(deadline, slot).await.ok().and_then(Result::ok).ok_or_else(|| {
            let uri = open.upstream.origin.uri();
            let message = format!("{uri} is too slow: a fetch waited {deadline:?} for its turn");
            Failure::new(Code::OriginUnavailable, message)
        })
    }
}
