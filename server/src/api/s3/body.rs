//! An object's bytes, in order. They go from the arena to the socket with no copy in between.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::stream;
use ringcache_engine::{Core, Slice};
use ringcache_protocol::{ByteRange, Code, Failure};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::objects::Download;
use crate::budget::{Budget, Permit};
use crate::metrics::count_failure;
use crate::net::STALLED_AFTER;
use crate::service::{Piece, Plan, Service, Stream};

const MAX_PIECES_IN_FLIGHT: usize = 8;

struct Chunk {
    slice: Slice,
    _room: Permit,
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.slice
    }
}

/// A task, since a read that is not polled while the socket is full would hold its disk's turn.
struct PieceRead {
    piece: Piece,
    /// Dropped when its turn has come.
    turn: Option<oneshot::Sender<()>>,
    /// It gives `None` if it has let go of its bytes, as the client stalled.
    task: JoinHandle<Result<Option<Chunk>, Failure>>,
}

impl Drop for PieceRead {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(super) struct Body {
    core: Core,
    service: Arc<Service>,
    room: Budget,
    stream: Arc<Stream>,
    /// What has not been begun.
    plan: Plan,
    in_flight: VecDeque<PieceRead>,
    last_taken: Instant,
}

impl Body {
    pub fn new(core: Core, service: Arc<Service>, room: Budget, download: Download) -> Self {
        let Download { open: stream, range } = download;
        let range = ByteRange { offset: range.start, length: range.end - range.start };
        let (plan, in_flight) = (service.reader.plan(&stream, vec![range]), VecDeque::new());
        Self { core, service, room, stream, plan, in_flight, last_taken: Instant::now() }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        // Nothing is read before its turn for a client that is slow.
        let is_slow = self.last_taken.elapsed() > STALLED_AFTER / MAX_PIECES_IN_FLIGHT as u32;
        let depth = if is_slow { 1 } else { MAX_PIECES_IN_FLIGHT };
        while self.in_flight.len() < depth && self.begin_piece().is_some() {}
        let Some(mut read) = self.in_flight.pop_front() else { return Ok(None) };
        read.turn = None;
        let ended = |error| Failure::new(Code::Internal, format!("a read ended: {error}"));
        let chunk = match (&mut read.task).await.map_err(ended)?? {
            Some(chunk) => chunk,
            None => {
                let (_room, planned) =
                    (self.room.charge(self.page_bytes()), read.piece.clone().into());
                let (slice, _) =
                    self.service.reader.read(&self.core, &self.stream, &planned).await?;
                Chunk { slice, _room }
            }
        };
        self.last_taken = Instant::now();
        Ok(Some(Bytes::from_owner(chunk)))
    }

    /// After a failure the connection is closed, short of the length that it promised.
    pub fn into_stream(self) -> impl futures::Stream<Item = Result<Bytes, Failure>> {
        stream::try_unfold(self, |mut body| async {
            let next = body.next().await.inspect_err(|it| count_failure(it.code))?;
            Ok(next.map(|bytes| (bytes, body)))
        })
    }

    fn begin_piece(&mut self) -> Option<()> {
        // Pieces that are read before their turn hold memory while they wait for another. So none
        // waits for the right to that.
        let _room = match self.in_flight.is_empty() {
            true => self.room.charge(self.page_bytes()),
            false if self.service.store.is_short_of_memory() => return None,
            false => self.room.try_acquire(self.page_bytes())?,
        };
        let (planned, (turn, mut has_turn)) = (self.plan.next()?, oneshot::channel());
        let (core, service, stream) =
            (self.core.clone(), self.service.clone(), self.stream.clone());
        let (piece, room) = (planned.piece.clone(), self.room.clone());
        let task = tokio::task::spawn_local(async move {
            let began = Instant::now();
            let (slice, source) = service.reader.read(&core, &stream, &planned).await?;
            service.reader.account(&stream, &planned.piece, source);
            service.metrics.read_seconds.record(began.elapsed());
            drop(planned);
            while timeout(STALLED_AFTER, &mut has_turn).await.is_err() {
                if room.pool().is_half_used() || service.store.is_short_of_memory() {
                    return Ok(None);
                }
            }
            Ok(Some(Chunk { slice, _room }))
        });
        self.in_flight.push_back(PieceRead { piece, turn: Some(turn), task });
        Some(())
    }

    fn page_bytes(&self) -> usize {
        self.stream.page_bytes as usize
    }
}
