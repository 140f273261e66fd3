//! An object's bytes, in order. This node's stripes go from the arena to the socket with no copy in
//! between. The others come from their nodes, and from here if that fails.

use std::collections::VecDeque;
use std::iter;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::stream;
use ringcache_client::Buffer;
use ringcache_engine::{Core, Slice};
use ringcache_protocol::{ByteRange, Code, Failure};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::objects::Download;
use super::peers::{PeerFile, PeerReader};
use crate::budget::{Budget, Permit};
use crate::metrics::count_failure;
use crate::net::STALLED_AFTER;
use crate::service::{Piece, Planned, Service, Stream, Work};

const MAX_PIECES_IN_FLIGHT: usize = 8;

struct Chunk {
    bytes: Held,
    _room: Permit,
}

enum Held {
    Own(Slice),
    FromPeer(Buffer),
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        match &self.bytes {
            Held::Own(slice) => slice,
            Held::FromPeer(buffer) => buffer,
        }
    }
}

enum Wanted {
    Own(Planned),
    FromPeer(Piece, Arc<PeerFile>),
}

/// A task, since a read that is not polled while the socket is full would hold its disk's turn.
struct PieceRead {
    piece: Piece,
    is_own: bool,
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
    /// `None` if all is read here.
    peers: Option<Arc<PeerReader>>,
    room: Budget,
    user: String,
    stream: Arc<Stream>,
    /// What has not been begun of the current stripe.
    stripe: Box<dyn Iterator<Item = Wanted>>,
    /// What follows it.
    rest: Range<u64>,
    in_flight: VecDeque<PieceRead>,
    last_taken: Instant,
}

impl Body {
    pub fn new(
        core: Core,
        service: Arc<Service>,
        peers: Option<Arc<PeerReader>>,
        room: Budget,
        Download { user, open: stream, range: rest }: Download,
    ) -> Self {
        // What only passes through is no node's.
        let peers = peers.filter(|_| stream.cached);
        let (stripe, in_flight) = (Box::new(iter::empty()), VecDeque::new());
        let last_taken = Instant::now();
        Self { core, service, peers, room, user, stream, stripe, rest, in_flight, last_taken }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        // Nothing is read before its turn for a client that is slow.
        let is_slow = self.last_taken.elapsed() > STALLED_AFTER / MAX_PIECES_IN_FLIGHT as u32;
        let depth = if is_slow { 1 } else { MAX_PIECES_IN_FLIGHT };
        let chunk = loop {
            while self.in_flight.len() < depth && self.begin_piece().is_some() {}
            let Some(mut read) = self.in_flight.pop_front() else { return Ok(None) };
            read.turn = None;
            let ended = |error| Failure::new(Code::Internal, format!("a read ended: {error}"));
            match (&mut read.task).await.map_err(ended)? {
                Ok(Some(chunk)) => break chunk,
                Ok(None) if read.is_own => break self.read_again(read.piece.clone()).await?,
                Ok(None) => {}
                Err(failure) if read.is_own => return Err(failure),
                Err(failure) => {
                    let peers = self.peers.take().expect("the peers that failed");
                    peers.note_failure(&self.user, &self.stream, &failure.message);
                }
            }
            self.in_flight.clear();
            (self.stripe, self.rest.start) = (Box::new(iter::empty()), read.piece.offset);
        };
        self.last_taken = Instant::now();
        Ok(Some(Bytes::from_owner(chunk)))
    }

    /// After a failure the connection is closed, short of the length that it promised.
    pub fn into_stream(self) -> impl futures::Stream<Item = Result<Bytes, Failure>> {
        stream::try_unfold(self, |mut body| async {
            let next = body.next().await.inspect_err(|Failure { code, message }| {
                count_failure(*code);
                tracing::warn!(
                    "an S3 download of {:?} is cut short: {message:?}",
                    body.stream.uri()
                );
            })?;
            Ok(next.map(|bytes| (bytes, body)))
        })
    }

    async fn read_again(&self, piece: Piece) -> Result<Chunk, Failure> {
        let _room = self.room.charge(self.page_bytes());
        let (slice, _) = self.service.reader.read(&self.core, &self.stream, &piece.into()).await?;
        Ok(Chunk { bytes: Held::Own(slice), _room })
    }

    fn begin_piece(&mut self) -> Option<()> {
        // Pieces that are read before their turn hold memory while they wait for another. So none
        // waits for the right to that.
        let _room = match self.in_flight.is_empty() {
            true => self.room.charge(self.page_bytes()),
            false if self.service.store.is_short_of_memory() => return None,
            false => self.room.try_acquire(self.page_bytes())?,
        };
        let (wanted, (turn, mut has_turn)) = (self.next_wanted()?, oneshot::channel());
        let (core, service, stream) =
            (self.core.clone(), self.service.clone(), self.stream.clone());
        let (piece, is_own) = match &wanted {
            Wanted::Own(planned) => (planned.piece.clone(), true),
            Wanted::FromPeer(piece, _) => (piece.clone(), false),
        };
        let room = self.room.clone();
        let task = tokio::task::spawn_local(async move {
            let bytes = match wanted {
                Wanted::Own(planned) => {
                    let began = Instant::now();
                    let (slice, source) = service.reader.read(&core, &stream, &planned).await?;
                    service.reader.account(&stream, &planned.piece, source);
                    service.metrics.read_seconds.record(began.elapsed());
                    Held::Own(slice)
                }
                Wanted::FromPeer(piece, file) => Held::FromPeer(file.read(piece.range()).await?),
            };
            while timeout(STALLED_AFTER, &mut has_turn).await.is_err() {
                if room.pool().is_half_used() || service.store.is_short_of_memory() {
                    return Ok(None);
                }
            }
            Ok(Some(Chunk { bytes, _room }))
        });
        self.in_flight.push_back(PieceRead { piece, is_own, turn: Some(turn), task });
        Some(())
    }

    fn next_wanted(&mut self) -> Option<Wanted> {
        if let next @ Some(_) = self.stripe.next() {
            return next;
        }
        let rest = Some(self.rest.clone()).filter(|rest| !rest.is_empty())?;
        let (part, file) = match &self.peers {
            Some(peers) => peers.first_stripe(&self.user, &self.stream, rest),
            None => (rest, None),
        };
        self.rest.start = part.end;
        let ranges = vec![ByteRange { offset: part.start, length: part.end - part.start }];
        self.stripe = match file {
            Some(file) => Box::new(
                self.stream.pieces(ranges).map(move |it| Wanted::FromPeer(it, file.clone())),
            ),
            None => {
                // The request says where it ends, so nothing is to be fetched past that.
                self.stream.cancel_read_ahead();
                match self.service.reader.begin(&self.stream, ranges) {
                    Work::One(planned) => Box::new(iter::once(Wanted::Own(planned))),
                    Work::Many(plan) => Box::new(plan.map(Wanted::Own)),
                }
            }
        };
        self.stripe.next()
    }

    fn page_bytes(&self) -> usize {
        self.stream.page_bytes as usize
    }
}
