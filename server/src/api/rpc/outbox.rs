//! What a connection has yet to send. File bytes go from the arena to the socket with no copy in
//! between, and each frame keeps its permit until the socket has taken it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use ringcache_engine::Slice;
use ringcache_protocol::{DataHead, Reply, RequestId};
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::leases::Leases;
use super::splice::{Output, Plain};
use crate::net::Permit;
use crate::net::stall::{STALL_CHECK, is_cut_off, is_too_long};

/// The kernel takes 1,024 slices in a call, and a frame is two.
const FRAMES_PER_WRITE: usize = 512;
/// A larger batch would delay its first frames' release.
const BYTES_PER_WRITE: usize = 1 << 20;
/// The room that an idle connection keeps. Thousands that each kept their peak would add up.
const IDLE_FRAMES: usize = 4;

struct Frame {
    head: Bytes,
    data: Option<Slice>,
    leased: bool,
    _permits: [Option<Permit>; 2],
}

impl Frame {
    /// Each with whether it is leased.
    fn parts(&self) -> [(&[u8], bool); 2] {
        [(&self.head, false), (self.data.as_deref().unwrap_or_default(), self.leased)]
    }

    fn len(&self) -> usize {
        self.parts().iter().map(|(part, _)| part.len()).sum()
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    frames: RefCell<VecDeque<Frame>>,
    scratch: RefCell<BytesMut>,
    pub leases: RefCell<Leases>,
    changed: Notify,
    closed: Cell<bool>,
}

impl Outbox {
    pub fn reply(&self, id: RequestId, reply: &Reply, permits: [Option<Permit>; 2]) {
        self.push(|out| reply.encode(id, out), None, permits);
    }

    pub fn data(&self, id: RequestId, head: DataHead, data: Slice, permit: Permit) {
        let bytes = data.len();
        self.push(|out| head.encode(id, bytes, out), Some(data), [Some(permit), None]);
    }

    /// Nothing more is taken. What is here is still sent.
    pub fn close(&self) {
        self.closed.set(true);
        self.changed.notify_one();
    }

    /// Sends until the outbox is closed and empty, or the client is gone or too slow.
    /// `others_wait` says whether what this client holds is wanted elsewhere.
    pub async fn send(&self, socket: &mut impl Output, others_wait: impl Fn() -> bool) {
        let mut batch = Vec::new();
        loop {
            self.leases.borrow_mut().revoke(|age| is_too_long(age, &others_wait));
            self.take_batch(&mut batch);
            if !batch.is_empty() {
                if write_batch(socket, &batch, &others_wait).await.is_err() {
                    break;
                }
                batch.clear();
            } else if self.closed.get() {
                break;
            } else {
                batch.shrink_to(IDLE_FRAMES);
                self.frames.borrow_mut().shrink_to(IDLE_FRAMES);
                if self.leases.borrow().is_empty() {
                    self.changed.notified().await;
                } else {
                    let _ = timeout(STALL_CHECK, self.changed.notified()).await;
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
        data: Option<Slice>,
        permits: [Option<Permit>; 2],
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
        }
        self.frames.borrow_mut().push_back(Frame { head, data, leased: false, _permits: permits });
        self.changed.notify_one();
    }

    fn take_batch(&self, batch: &mut Vec<Frame>) {
        let (mut frames, mut bytes) = (self.frames.borrow_mut(), 0);
        // A reply that ends a read goes in the same call as the data before it.
        while batch.len() < FRAMES_PER_WRITE
            && let Some(mut frame) =
                frames.pop_front_if(|next| bytes < BYTES_PER_WRITE || next.data.is_none())
        {
            bytes += frame.len();
            frame.leased = frame.data.as_ref().is_some_and(|it| self.leases.borrow_mut().grant(it));
            batch.push(frame);
        }
    }
}

/// The clock runs for the whole batch, so trickling a few bytes does not keep memory pinned.
async fn write_batch(
    socket: &mut impl Output,
    batch: &[Frame],
    others_wait: &impl Fn() -> bool,
) -> io::Result<()> {
    let parts = batch.iter().flat_map(Frame::parts).filter(|(part, _)| !part.is_empty());
    let (mut slices, leased): (Vec<_>, Vec<_>) =
        parts.map(|(part, leased)| (IoSlice::new(part), leased)).unzip();
    let (mut unsent, began) = (&mut slices[..], Instant::now());
    loop {
        if !unsent.is_empty()
            && let leased = &leased[leased.len() - unsent.len()..]
            && let Ok(written) = timeout(STALL_CHECK, write_some(socket, unsent, leased)).await
        {
            IoSlice::advance_slices(&mut unsent, written?);
        }
        // Only TLS holds anything back.
        if unsent.is_empty()
            && let Ok(flushed) = timeout(STALL_CHECK, socket.flush()).await
        {
            return flushed;
        }
        if is_cut_off(began.elapsed(), others_wait) {
            return Err(io::ErrorKind::TimedOut.into());
        }
    }
}

async fn write_some(
    socket: &mut impl Output,
    parts: &[IoSlice<'_>],
    leased: &[bool],
) -> io::Result<usize> {
    match socket.plain().filter(|_| leased.contains(&true)) {
        Some(plain) => plain.splice(parts, leased).await,
        None => socket.write_vectored(parts).await,
    }
}
