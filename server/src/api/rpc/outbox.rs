//! What a connection has yet to send. File bytes go from the arena to the socket with no copy in
//! between, and each frame keeps its permit until the socket has taken it.
//!
//! A client may be as slow as it likes. Once others could use the memory that it holds, its frames
//! are parked: they let go of their bytes, which are read again when the socket has room.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use ringcache_engine::{Core, Slice};
use ringcache_protocol::{DataHead, Failure, Reply, RequestId};
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::leases::Leases;
use super::splice::{Output, Plain};
use crate::budget::{Budget, Permit};
use crate::metrics::count_cut_off;
use crate::net::STALLED_AFTER;
use crate::service::{Piece, Service, Stream};

/// The kernel takes 1,024 slices in a call, and a frame is two.
const FRAMES_PER_WRITE: usize = 512;
/// A larger batch would delay its first frames' release.
const BYTES_PER_WRITE: usize = 1 << 20;
/// The room that an idle connection keeps. Thousands that each kept their peak would add up.
const IDLE_FRAMES: usize = 4;
/// A write that waits looks around after the first, and then less and less often.
const CHECKS: std::ops::Range<Duration> = Duration::from_millis(50)..Duration::from_millis(500);
/// A parked frame keeps a copy of so much, to learn when the socket has room again.
const PARKED_BYTES: usize = 1 << 10;
/// Replies cannot be parked. A client that leaves more of them unread may be cut off.
const UNREAD_REPLY_BYTES: usize = 64 << 10;
const LEASE_LIFETIME: Duration = Duration::from_secs(30);

/// A frame's file bytes.
pub(super) struct Data {
    /// Its last bytes are the piece's. `None` while it is parked.
    slice: Option<Slice>,
    stream: Arc<Stream>,
    /// What is still to be sent.
    piece: Piece,
    leased: bool,
    /// A miss holds these too.
    fetched: Option<Box<[Permit; 2]>>,
}

impl Data {
    pub fn new(
        slice: Slice,
        stream: Arc<Stream>,
        piece: Piece,
        fetched: Option<Box<[Permit; 2]>>,
    ) -> Self {
        Self { slice: Some(slice), stream, piece, leased: false, fetched }
    }

    fn unsent(&self) -> &[u8] {
        self.slice.as_ref().map_or(&[], |it| &it[it.len() - self.piece.within.len()..])
    }

    fn is_parked(&self) -> bool {
        self.slice.is_none() && !self.piece.within.is_empty()
    }
}

struct Frame {
    head: Bytes,
    data: Option<Data>,
    _permit: Option<Permit>,
}

impl Frame {
    /// Each with whether it is leased.
    fn parts(&self) -> [(&[u8], bool); 2] {
        let data = self.data.as_ref().map(|it| (it.unsent(), it.leased));
        [(&self.head, false), data.unwrap_or_default()]
    }

    fn len(&self) -> usize {
        self.head.len() + self.data.as_ref().map_or(0, |it| it.piece.within.len())
    }

    fn advance(&mut self, bytes: usize) {
        let of_head = bytes.min(self.head.len());
        self.head.advance(of_head);
        self.data.iter_mut().for_each(|it| it.piece.skip(bytes - of_head));
    }

    /// Moves the first `kept` bytes of its data to the heap, and lets go of the arena.
    fn park(&mut self, kept: usize) {
        let Some(data) = &mut self.data else { return };
        let kept = kept.min(data.unsent().len());
        if kept > 0 {
            self.head = [&self.head, &data.unsent()[..kept]].concat().into();
            data.piece.skip(kept);
        }
        (data.slice, data.leased) = (None, false);
    }
}

pub(super) struct Outbox {
    core: Core,
    service: Arc<Service>,
    /// For file bytes, from before they are read.
    pub room: Budget,
    requests: Budget,
    frames: RefCell<VecDeque<Frame>>,
    scratch: RefCell<BytesMut>,
    pub leases: RefCell<Leases>,
    is_parked: Cell<bool>,
    last_miss_sent: Cell<Instant>,
    changed: Notify,
    closed: Cell<bool>,
    is_dismissed: Cell<bool>,
}

impl Outbox {
    pub fn new(core: Core, service: Arc<Service>, room: Budget, requests: Budget) -> Self {
        let (frames, scratch, leases, is_parked, changed, closed, is_dismissed) =
            Default::default();
        let last_miss_sent = Cell::new(Instant::now());
        Self {
            core,
            service,
            room,
            requests,
            frames,
            scratch,
            leases,
            is_parked,
            last_miss_sent,
            changed,
            closed,
            is_dismissed,
        }
    }

    pub fn reply(&self, id: RequestId, reply: &Reply, permit: Option<Permit>) {
        self.push(|out| reply.encode(id, out), None, permit);
    }

    pub fn data(&self, id: RequestId, head: DataHead, data: Data, permit: Permit) {
        let bytes = data.piece.within.len();
        self.push(|out| head.encode(id, bytes, out), Some(data), Some(permit));
    }

    /// When the socket last took bytes that had been fetched for it.
    pub fn last_miss_sent(&self) -> Instant {
        self.last_miss_sent.get()
    }

    /// Nothing more is taken. What is here is still sent.
    pub fn close(&self) {
        self.closed.set(true);
        self.changed.notify_one();
    }

    /// Closes it with a last word, which the client does not get for ever to read.
    pub fn dismiss(&self, id: RequestId, failure: Failure) {
        self.reply(id, &Reply::Failure(failure), None);
        self.is_dismissed.set(true);
        self.close();
    }

    /// Sends until the outbox is closed and empty, or the client is gone.
    pub async fn send(&self, socket: &mut impl Output) {
        let mut batch = VecDeque::new();
        loop {
            self.revoke_old_leases();
            self.take_batch(&mut batch);
            if !batch.is_empty() {
                if self.write_batch(socket, &mut batch).await.is_err() {
                    break;
                }
            } else if self.closed.get() {
                break;
            } else {
                batch.shrink_to(IDLE_FRAMES);
                self.frames.borrow_mut().shrink_to(IDLE_FRAMES);
                if self.leases.borrow().is_empty() {
                    self.changed.notified().await;
                } else {
                    let _ = timeout(CHECKS.end, self.changed.notified()).await;
                }
            }
        }
        let mut leases = self.leases.take();
        if socket.plain().is_some_and(Plain::has_hung_up) {
            leases.acknowledge(u64::MAX);
        }
        self.closed.set(true);
        self.frames.take();
    }

    fn push(
        &self,
        encode: impl FnOnce(&mut BytesMut),
        data: Option<Data>,
        mut permit: Option<Permit>,
    ) {
        if self.closed.get() {
            return;
        }
        let mut scratch = self.scratch.borrow_mut();
        if scratch.capacity() < 64 {
            scratch.reserve(1024);
        }
        encode(&mut scratch);
        let head = scratch.split().freeze();
        if head.len() > 1024 {
            // Or an idle connection would keep the buffer of its largest reply.
            *scratch = BytesMut::new();
            permit.iter_mut().for_each(|it| it.grow(head.len()));
        }
        let mut frame = Frame { head, data, _permit: permit };
        if self.is_parked.get() {
            frame.park(0);
        }
        self.frames.borrow_mut().push_back(frame);
        self.changed.notify_one();
    }

    fn take_batch(&self, batch: &mut VecDeque<Frame>) {
        let (mut frames, mut bytes) = (self.frames.borrow_mut(), 0);
        // A reply that ends a read goes in the same call as the data before it.
        while batch.len() < FRAMES_PER_WRITE
            && let Some(mut frame) =
                frames.pop_front_if(|next| bytes < BYTES_PER_WRITE || next.data.is_none())
        {
            bytes += frame.len();
            if let Some(data) = &mut frame.data {
                let bytes = data.piece.within.len();
                data.leased = self.leases.borrow_mut().grant(bytes, data.slice.as_ref());
            }
            batch.push_back(frame);
        }
    }

    /// The clock runs for the whole batch, so trickling a few bytes does not keep memory pinned.
    async fn write_batch(
        &self,
        socket: &mut impl Output,
        batch: &mut VecDeque<Frame>,
    ) -> io::Result<()> {
        let mut began = Instant::now();
        loop {
            if let Some(Frame { head, data: Some(data), .. }) = batch.front_mut()
                && head.is_empty()
                && data.is_parked()
            {
                Box::pin(self.unpark(data)).await?;
                began = Instant::now();
            }
            let check = began.elapsed().clamp(CHECKS.start, CHECKS.end);
            if !batch.is_empty()
                && let Ok(written) = timeout(check, write_some(socket, batch)).await
            {
                self.advance(batch, written?);
            }
            // Only TLS holds anything back.
            if batch.is_empty()
                && let Ok(flushed) = timeout(check, socket.flush()).await
            {
                self.set_parked(false);
                return flushed;
            }
            if began.elapsed() >= CHECKS.start {
                self.give_way(batch, began.elapsed())?;
            }
        }
    }

    fn advance(&self, batch: &mut VecDeque<Frame>, mut written: usize) {
        while let Some(sent) = batch.pop_front_if(|it| it.len() <= written) {
            written -= sent.len();
            if sent.data.is_some_and(|it| it.fetched.is_some()) {
                self.last_miss_sent.set(Instant::now());
            }
        }
        batch.front_mut().into_iter().for_each(|it| it.advance(written));
    }

    /// For a client that has kept the batch waiting.
    fn give_way(&self, batch: &mut VecDeque<Frame>, waited: Duration) -> io::Result<()> {
        self.revoke_old_leases();
        let is_stalled = waited > STALLED_AFTER;
        let others_need_memory = self.service.store.is_short_of_memory()
            || (is_stalled && self.room.pool().is_half_used());
        let mut frames = self.frames.borrow_mut();
        if others_need_memory && !self.is_parked.get() {
            self.set_parked(true);
            self.leases.borrow_mut().revoke(|_| true);
            for (at, frame) in batch.iter_mut().chain(&mut *frames).enumerate() {
                frame.park(if at == 0 { PARKED_BYTES } else { 0 });
            }
        }
        let unread = || batch.iter().chain(&*frames).map(|it| it.head.len()).sum::<usize>();
        let hoards = || self.requests.pool().is_overdrawn() && unread() > UNREAD_REPLY_BYTES;
        if is_stalled && (self.is_dismissed.get() || hoards()) {
            count_cut_off("slow");
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(())
    }

    /// A frame that has begun cannot fail, so without its bytes the connection ends.
    async fn unpark(&self, data: &mut Data) -> io::Result<()> {
        self.set_parked(false);
        let planned = data.piece.clone().into();
        let read = self.service.reader.read(&self.core, &data.stream, &planned).await;
        data.slice = Some(read.map_err(io::Error::other)?.0);
        Ok(())
    }

    fn set_parked(&self, parked: bool) {
        if self.is_parked.replace(parked) != parked {
            self.room.set_suspended(parked);
        }
    }

    fn revoke_old_leases(&self) {
        let is_wanted = || self.service.store.is_short_of_memory();
        let is_old = |age| age > LEASE_LIFETIME || (age > STALLED_AFTER && is_wanted());
        self.leases.borrow_mut().revoke(is_old);
    }
}

/// Writes from the start of the batch, but not past bytes that are parked.
async fn write_some(socket: &mut impl Output, batch: &VecDeque<Frame>) -> io::Result<usize> {
    let parked = batch.iter().position(|it| it.data.as_ref().is_some_and(Data::is_parked));
    let frames = batch.iter().take(parked.map_or(usize::MAX, |at| at + 1));
    let parts = frames.flat_map(Frame::parts).filter(|(part, _)| !part.is_empty());
    let (parts, leased): (Vec<_>, Vec<_>) =
        parts.map(|(it, leased)| (IoSlice::new(it), leased)).unzip();
    match socket.plain().filter(|_| leased.contains(&true)) {
        Some(plain) => plain.splice(&parts, &leased).await,
        None => socket.write_vectored(&parts).await,
    }
}
