//! An object's bytes, in order. They go from the arena to the socket with no copy in between.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::{Stream, stream};
use ringcache_engine::{Core, Slice};
use ringcache_protocol::{ByteRange, Code, Failure};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use super::objects::Download;
use crate::metrics::count_failure;
use crate::service::Service;

const MAX_PIECES_IN_FLIGHT: usize = 8;

/// Pieces that are read before their turn hold memory while they wait for another. So all
/// connections together may have only so many, and none waits for the right to one.
#[derive(Clone)]
pub(super) struct Lookahead(Arc<Semaphore>);

impl Lookahead {
    pub fn new(service: &Service) -> Self {
        Self(Arc::new(Semaphore::new(service.arena_bytes / 8 / service.store.page_bytes())))
    }
}

struct Chunk {
    slice: Slice,
    _early: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.slice
    }
}

pub(super) struct Body {
    core: Core,
    service: Arc<Service>,
    lookahead: Lookahead,
    /// Its range is what has not been begun.
    rest: Download,
    /// Tasks, since a read that is not polled while the socket is full would hold its disk's turn.
    in_flight: VecDeque<JoinHandle<Result<Chunk, Failure>>>,
}

impl Body {
    pub fn new(core: Core, service: Arc<Service>, lookahead: Lookahead, rest: Download) -> Self {
        Self { core, service, lookahead, rest, in_flight: VecDeque::new() }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        while self.in_flight.len() < MAX_PIECES_IN_FLIGHT && self.begin_piece().is_some() {}
        let Some(read) = self.in_flight.pop_front() else { return Ok(None) };
        let ended = |error| Failure::new(Code::Internal, format!("a read ended: {error}"));
        Ok(Some(Bytes::from_owner(read.await.map_err(ended)??)))
    }

    /// After a failure the connection is closed, short of the length that it promised.
    pub fn into_stream(self) -> impl Stream<Item = Result<Bytes, Failure>> {
        stream::try_unfold(self, |mut body| async {
            let next = body.next().await.inspect_err(|it| count_failure(it.code))?;
            Ok(next.map(|bytes| (bytes, body)))
        })
    }

    fn begin_piece(&mut self) -> Option<()> {
        let Download { open, range } = &mut self.rest;
        let rest = [ByteRange { offset: range.start, length: range.end - range.start }];
        let piece = open.pieces(&rest).next()?;
        let _early = match self.in_flight.is_empty() {
            true => None,
            false if self.service.store.is_short_of_memory() => return None,
            false => Some(self.lookahead.0.clone().try_acquire_owned().ok()?),
        };
        range.start += piece.within.len() as u64;
        let (core, service, open) = (self.core.clone(), self.service.clone(), open.clone());
        self.in_flight.push_back(tokio::task::spawn_local(async move {
            let began = Instant::now();
            let (slice, _) = match service.reader.read_from_cache(&core, &open, &piece).await {
                Ok(hit) => hit,
                Err(not_here) => {
                    Box::pin(service.reader.read_from_origin(&open, &piece, not_here)).await?
                }
            };
            service.metrics.read_seconds.record(began.elapsed());
            Ok(Chunk { slice, _early })
        }));
        Some(())
    }
}
