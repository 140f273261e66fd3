//! A connection's reads. Each piece goes out as soon as it is ready, so none holds memory while it
//! waits for another, and a miss holds nothing that a hit needs.

use std::cell::{Cell, OnceCell};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use futures::{StreamExt, stream};
use ringcache_engine::{Core, Slice};
use ringcache_protocol::{Code, Failure, RequestId, Source};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::frame::Data;
use super::outbox::Outbox;
use crate::budget::{Budget, Permit};
use crate::service::{NotHere, Plan, Planned, Service, Stream};

const PIECES_AT_ONCE: usize = 16;
/// What a piece counts as at least.
const MIN_PIECE_BYTES: usize = 4 << 10;
/// The pages that one connection waits for. A file that hangs takes a quarter at most.
const MISS_BYTES: usize = 32 << 20;
const MISS_BYTES_PER_HANDLE: usize = MISS_BYTES / 4;

pub(super) struct OpenHandle {
    pub stream: Arc<Stream>,
    misses: OnceCell<Budget>,
    /// How often its reads have been cancelled.
    epoch: Cell<u64>,
    cancelled: Notify,
}

impl OpenHandle {
    pub fn new(stream: Arc<Stream>) -> Rc<Self> {
        let misses = OnceCell::new();
        Rc::new(Self { stream, misses, epoch: Cell::new(0), cancelled: Notify::new() })
    }

    /// Its reads in progress stop at their next piece.
    pub fn cancel(&self) {
        self.epoch.update(|epoch| epoch + 1);
        self.cancelled.notify_waiters();
        self.stream.cancel_read_ahead();
    }
}

/// One Read request.
pub(super) struct Reading {
    id: RequestId,
    handle: Rc<OpenHandle>,
    epoch: u64,
    pub arrived: Instant,
}

impl Reading {
    pub fn new(id: RequestId, handle: Rc<OpenHandle>) -> Self {
        Self { id, epoch: handle.epoch.get(), handle, arrived: Instant::now() }
    }

    fn goes_on(&self) -> Result<(), Failure> {
        if self.handle.epoch.get() == self.epoch { Ok(()) } else { Err(cancelled()) }
    }
}

pub(super) struct Reads {
    core: Core,
    service: Arc<Service>,
    pub outbox: Outbox,
    misses: Budget,
}

impl Reads {
    pub fn new(core: Core, service: Arc<Service>, outbox: Outbox) -> Self {
        Self { core, service, outbox, misses: Budget::alone(MISS_BYTES) }
    }

    pub async fn send_all(&self, reading: &Reading, plan: Plan) -> Result<(), Failure> {
        // A piece gets a task only once it has room, so a client that stalls costs little heap.
        let admitted =
            stream::iter(plan).then(async |planned| (self.admit(&planned).await, planned));
        let sends = admitted.map(|(room, planned)| self.send_admitted(reading, planned, room));
        let mut sends = pin!(sends.buffer_unordered(PIECES_AT_ONCE));
        while sends.next().await.transpose()?.is_some() {}
        Ok(())
    }

    pub async fn send(&self, reading: &Reading, planned: Planned) -> Result<(), Failure> {
        let room = self.admit(&planned).await;
        self.send_admitted(reading, planned, room).await
    }

    async fn admit(&self, planned: &Planned) -> Permit {
        self.outbox.room.acquire(planned.piece.within.len().max(MIN_PIECE_BYTES)).await
    }

    async fn send_admitted(
        &self,
        reading: &Reading,
        planned: Planned,
        mut room: Permit,
    ) -> Result<(), Failure> {
        let (stream, reader) = (&reading.handle.stream, &self.service.reader);
        reading.goes_on()?;
        let (slice, source, fetched) =
            match reader.read_from_cache(&self.core, stream, &planned).await {
                Ok((slice, source)) => (slice, source, None),
                Err(not_here) => {
                    drop(room);
                    let (slice, source, permits) =
                        Box::pin(self.fetch(reading, &planned, not_here)).await?;
                    room = self.outbox.room.charge(slice.len().max(MIN_PIECE_BYTES));
                    (slice, source, Some(permits))
                }
            };
        let piece = planned.piece;
        reader.account(stream, &piece, source);
        let (id, slice, stream) = (reading.id, Some(slice), stream.clone());
        self.outbox.data(Data { id, source, slice, stream, piece, leased: false, fetched }, room);
        Ok(())
    }

    async fn fetch(
        &self,
        reading: &Reading,
        planned: &Planned,
        not_here: NotHere,
    ) -> Result<(Slice, Source, Box<[Permit; 2]>), Failure> {
        let OpenHandle { stream, misses, cancelled: cancel, .. } = &*reading.handle;
        let (cancel, missed) = (cancel.notified(), Instant::now());
        reading.goes_on()?;
        let fetch = async {
            let bytes = stream.page_length(planned.piece.page).max(MIN_PIECE_BYTES);
            let misses = misses.get_or_init(|| Budget::alone(MISS_BYTES_PER_HANDLE));
            let permits = Box::new([misses.acquire(bytes).await, self.misses.acquire(bytes).await]);
            // The time that the client took over earlier pages is not the origin's.
            let since = missed.max(self.outbox.last_miss_sent());
            let read = self.service.reader.read_from_origin(stream, planned, not_here, since);
            read.await.map(|(slice, source)| (slice, source, permits))
        };
        tokio::select! {
            biased;
            () = cancel => Err(cancelled()),
            fetched = fetch => fetched,
        }
    }
}

fn cancelled() -> Failure {
    Failure::new(Code::Cancelled, "the read was cancelled")
}
