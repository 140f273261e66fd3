//! What a connection has yet to send. File bytes go from the arena to the socket or to shared memory,
//! and each frame keeps its permit until then.
//!
//! A client may be as slow as it likes. Once others could use the memory that it holds, its frames
//! are parked: they let go of their bytes, which are read again when there is room for them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use ringcache_engine::{Core, Slice};
use ringcache_protocol::sharing::MIN_PLACED_BYTES;
use ringcache_protocol::{Failure, Reply, RequestId};
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::frame::{Data, Frame};
use super::leases::Leases;
use super::splice::{Output, Plain};
use crate::budget::{Budget, Permit};
use crate::metrics::count_cut_off;
use crate::net::STALLED_AFTER;
use crate::service::{Piece, Service, Stream};
use crate::shared_memory::Placer;

/// The kernel takes 1,024 slices in a call, and a frame is two.
const FRAMES_PER_WRITE: usize = 512;
/// A larger batch would delay its first frames' release.
const BYTES_PER_WRITE: usize = 1 << 20;
/// With few frames waiting so is the client, which then hears of each part that is copied for it.
const FEW_FRAMES: usize = 4;
/// The room that an idle connection keeps. Thousands that each kept their peak would add up.
const IDLE_FRAMES: usize = 4;
/// Whatever waits for the client looks around after the first, and then less and less often.
const CHECKS: std::ops::Range<Duration> = Duration::from_millis(50)..Duration::from_millis(500);
/// A parked frame keeps a copy of so much, to learn when the socket has room again.
const PARKED_BYTES: usize = 1 << 10;
/// Replies cannot be parked. A client that leaves more of them unread may be cut off.
const UNREAD_REPLY_BYTES: usize = 64 << 10;
const LEASE_LIFETIME: Duration = Duration::from_secs(30);

pub(super) struct Outbox {
    core: Core,
    service: Arc<Service>,
    /// For file bytes, from before they are read.
    pub room: Budget,
    requests: Budget,
    frames: RefCell<VecDeque<Frame>>,
    scratch: RefCell<BytesMut>,
    pub leases: RefCell<Leases>,
    pub placer: RefCell<Option<Placer>>,
    /// False while the connection is not read from, so that no acknowledgement can come.
    is_listening: Cell<bool>,
    is_parked: Cell<bool>,
    last_miss_sent: Cell<Instant>,
    changed: Notify,
    closed: Cell<bool>,
    is_dismissed: Cell<bool>,
}

/// Why the next frame is not in the batch.
enum Next {
    None,
    Later,
    Parked(Arc<Stream>, Piece),
    WindowIsFull,
}

impl Outbox {
    pub fn new(core: Core, service: Arc<Service>, room: Budget, requests: Budget) -> Self {
        Self {
            core,
            service,
            room,
            requests,
            frames: RefCell::default(),
            scratch: RefCell::default(),
            leases: RefCell::default(),
            placer: RefCell::default(),
            is_listening: Cell::new(true),
            is_parked: Cell::new(false),
            last_miss_sent: Cell::new(Instant::now()),
            changed: Notify::new(),
            closed: Cell::new(false),
            is_dismissed: Cell::new(false),
        }
    }

    pub fn reply(&self, id: RequestId, reply: &Reply, mut permit: Option<Permit>) {
        let (head, ()) = self.encode(|out| reply.encode(id, out));
        if head.len() > 1024 {
            // Or an idle connection would keep the buffer of its largest reply.
            self.scratch.take();
            permit.iter_mut().for_each(|it| it.grow(head.len()));
        }
        self.push(Frame { head, data: None, _permit: permit });
    }

    pub fn data(&self, data: Data, permit: Permit) {
        let mut frame = Frame { head: Default::default(), data: Some(data), _permit: Some(permit) };
        if self.is_parked.get() {
            frame.park(0);
        }
        self.push(frame);
    }

    pub fn acknowledge(&self, placed_bytes: u64) {
        self.placer.borrow_mut().iter_mut().for_each(|it| it.acknowledge(placed_bytes));
        if !self.frames.borrow().is_empty() {
            self.changed.notify_one();
        }
    }

    pub fn set_listening(&self, is_listening: bool) {
        self.is_listening.set(is_listening && !self.closed.get());
        self.changed.notify_one();
    }

    /// When the client last took bytes that had been fetched for it.
    pub fn last_miss_sent(&self) -> Instant {
        self.last_miss_sent.get()
    }

    /// Nothing more is taken. What is here is still sent.
    pub fn close(&self) {
        self.closed.set(true);
        self.set_listening(false);
    }

    /// Closes it with a last word, which the client does not get for ever to read.
    pub fn dismiss(&self, id: RequestId, failure: Failure) {
        self.reply(id, &Reply::Failure(failure), None);
        self.is_dismissed.set(true);
        self.close();
    }

    /// Sends until the outbox is closed and empty, or the client is gone.
    pub async fn send(&self, socket: &mut impl Output) {
        let _ = self.send_all(socket).await;
        let mut leases = self.leases.take();
        if socket.plain().is_some_and(Plain::has_hung_up) {
            leases.acknowledge(u64::MAX);
        }
        self.closed.set(true);
        self.frames.take();
        self.placer.take();
    }

    async fn send_all(&self, socket: &mut impl Output) -> io::Result<()> {
        let (mut batch, mut full_since) = (VecDeque::new(), None);
        loop {
            self.revoke_old_leases();
            let next = self.take_batch(&mut batch);
            if !batch.is_empty() {
                full_since = None;
                self.write_batch(socket, &mut batch).await?;
                continue;
            }
            match next {
                Next::Parked(stream, piece) => {
                    let slice = Box::pin(self.unpark(stream, piece, &mut batch)).await?;
                    let mut frames = self.frames.borrow_mut();
                    frames[0].data.as_mut().expect("the parked frame").slice = Some(slice);
                }
                Next::WindowIsFull => {
                    let since = *full_since.get_or_insert_with(Instant::now);
                    let check = since.elapsed().clamp(CHECKS.start, CHECKS.end);
                    if timeout(check, self.changed.notified()).await.is_err() {
                        self.give_way(&mut batch, since.elapsed())?;
                    }
                }
                _ if self.closed.get() => return Ok(()),
                _ => {
                    batch.shrink_to(IDLE_FRAMES);
                    self.frames.borrow_mut().shrink_to(IDLE_FRAMES);
                    if self.leases.borrow().is_empty() {
                        self.changed.notified().await;
                    } else {
                        let _ = timeout(CHECKS.end, self.changed.notified()).await;
                    }
                }
            }
        }
    }

    fn encode<T>(&self, encode: impl FnOnce(&mut BytesMut) -> T) -> (bytes::Bytes, T) {
        let mut scratch = self.scratch.borrow_mut();
        if scratch.capacity() < 64 {
            scratch.reserve(1024);
        }
        let outcome = encode(&mut scratch);
        (scratch.split().freeze(), outcome)
    }

    fn push(&self, frame: Frame) {
        if !self.closed.get() {
            self.frames.borrow_mut().push_back(frame);
            self.changed.notify_one();
        }
    }

    fn take_batch(&self, batch: &mut VecDeque<Frame>) -> Next {
        let (mut frames, mut placer) = (self.frames.borrow_mut(), self.placer.borrow_mut());
        let is_awaited = placer.is_some() && frames.len() <= FEW_FRAMES;
        let (most, mut bytes) = (if is_awaited { MIN_PLACED_BYTES } else { BYTES_PER_WRITE }, 0);
        while batch.len() < FRAMES_PER_WRITE {
            let Some(frame) = frames.front_mut() else { return Next::None };
            // A reply that ends a read goes in the same call as the data before it.
            if let Some(data) = &mut frame.data {
                if bytes >= most {
                    break;
                }
                let placer = placer.as_mut().filter(|_| data.len() >= MIN_PLACED_BYTES);
                let may_wait = placer.is_some() && self.is_listening.get();
                if data.is_parked() {
                    return match may_wait && placer.is_some_and(|it| !it.has_room()) {
                        true => Next::WindowIsFull,
                        false => Next::Parked(data.stream.clone(), data.piece.clone()),
                    };
                }
                match self.encode(|out| placer.and_then(|it| data.place(it, out))) {
                    (head, Some(copied)) if data.len() > 0 => {
                        bytes += copied;
                        batch.push_back(Frame { head, data: None, _permit: None });
                        continue;
                    }
                    (head, Some(copied)) => (frame.head, bytes) = (head, bytes + copied),
                    (_, None) if may_wait => return Next::WindowIsFull,
                    (_, None) => {
                        bytes += data.len();
                        let grant = |it| self.leases.borrow_mut().grant(data.len(), it);
                        data.leased = data.slice.as_ref().is_some_and(grant);
                        frame.head = self.encode(|out| data.encode_head(out)).0;
                    }
                }
            }
            batch.extend(frames.pop_front());
        }
        Next::Later
    }

    /// The clock runs for the whole batch, so trickling a few bytes does not keep memory pinned.
    async fn write_batch(
        &self,
        socket: &mut impl Output,
        batch: &mut VecDeque<Frame>,
    ) -> io::Result<()> {
        let mut began = Instant::now();
        loop {
            if let Some(Frame { head, data: Some(data), .. }) = batch.front()
                && head.is_empty()
                && data.is_parked()
            {
                let slice =
                    Box::pin(self.unpark(data.stream.clone(), data.piece.clone(), batch)).await?;
                batch[0].data.as_mut().expect("the parked frame").slice = Some(slice);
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

    /// For a client that has kept its frames waiting.
    fn give_way(&self, batch: &mut VecDeque<Frame>, waited: Duration) -> io::Result<()> {
        self.revoke_old_leases();
        let is_stalled = waited > STALLED_AFTER;
        let others_need_memory = self.service.store.is_short_of_memory()
            || (is_stalled && self.room.pool().is_half_used());
        let mut frames = self.frames.borrow_mut();
        if others_need_memory && !self.is_parked.get() {
            self.set_parked(true);
            self.leases.borrow_mut().revoke(|_| true);
            batch.front_mut().into_iter().for_each(|frame| frame.park(PARKED_BYTES));
            batch.iter_mut().chain(&mut *frames).for_each(|frame| frame.park(0));
        }
        let unread = || batch.iter().chain(&*frames).map(|it| it.head.len()).sum::<usize>();
        let hoards = || self.requests.pool().is_overdrawn() && unread() > UNREAD_REPLY_BYTES;
        if is_stalled && (self.is_dismissed.get() || hoards()) {
            count_cut_off("slow");
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(())
    }

    /// Its request has been told that it is sent, so without its bytes the connection ends.
    async fn unpark(
        &self,
        stream: Arc<Stream>,
        piece: Piece,
        batch: &mut VecDeque<Frame>,
    ) -> io::Result<Slice> {
        let planned = piece.into();
        let mut read = pin!(self.service.reader.read(&self.core, &stream, &planned));
        loop {
            match timeout(CHECKS.start, &mut read).await {
                Ok(read) => {
                    self.set_parked(false);
                    return Ok(read.map_err(io::Error::other)?.0);
                }
                // It may be waiting for memory that the frames behind it hold.
                Err(_) => self.give_way(batch, Duration::ZERO)?,
            }
        }
    }

    fn revoke_old_leases(&self) {
        let is_wanted = || self.service.store.is_short_of_memory();
        let is_old = |age| age > LEASE_LIFETIME || (age > STALLED_AFTER && is_wanted());
        self.leases.borrow_mut().revoke(is_old);
    }

    fn set_parked(&self, parked: bool) {
        if self.is_parked.replace(parked) != parked {
            self.room.set_suspended(parked);
        }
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
