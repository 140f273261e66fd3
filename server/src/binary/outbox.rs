//! What a connection has yet to send. File bytes go from the arena to the socket with no copy in
//! between, and each frame keeps its charge until the socket has taken it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use ringcache_engine::Slice;
use ringcache_protocol::{DataHead, Reply, RequestId};
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::budget::Charge;
use super::loans::Loans;
use super::splice::{Output, Plain};
use crate::telemetry;

const STALL: Duration = Duration::from_secs(30);
const STALL_UNDER_PRESSURE: Duration = Duration::from_secs(2);
pub(crate) const STALL_CHECK: Duration = Duration::from_millis(500);
/// The kernel takes 1,024 slices in a call, and a frame is two.
const FRAMES_PER_WRITE: usize = 512;
/// A larger batch would delay its first frames' release.
const BYTES_PER_WRITE: usize = 1 << 20;
/// The room that an idle connection keeps. Thousands that each kept their peak would add up.
const IDLE_FRAMES: usize = 4;

struct Frame {
    head: Bytes,
    data: Option<Slice>,
    lent: bool,
    _charges: [Option<Charge>; 2],
}

impl Frame {
    /// Each with whether it is lent.
    fn parts(&self) -> [(&[u8], bool); 2] {
        [(&self.head, false), (self.data.as_deref().unwrap_or_default(), self.lent)]
    }

    fn len(&self) -> usize {
        self.parts().iter().map(|(part, _)| part.len()).sum()
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    frames: RefCell<VecDeque<Frame>>,
    scratch: RefCell<BytesMut>,
    pub loans: RefCell<Loans>,
    changed: Notify,
    closed: Cell<bool>,
}

impl Outbox {
    pub fn reply(&self, id: RequestId, reply: &Reply, charges: [Option<Charge>; 2]) {
        self.push(|out| reply.encode(id, out), None, charges);
    }

    pub fn data(&self, id: RequestId, head: DataHead, data: Slice, charge: Charge) {
        let bytes = data.len();
        self.push(|out| head.encode(id, bytes, out), Some(data), [Some(charge), None]);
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
            self.loans.borrow_mut().write_off(|age| is_too_long(age, &others_wait));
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
                if self.loans.borrow().is_empty() {
                    self.changed.notified().await;
                } else {
                    let _ = timeout(STALL_CHECK, self.changed.notified()).await;
                }
            }
        }
        let mut loans = self.loans.take();
        if socket.plain().is_some_and(Plain::has_hung_up) {
            loans.repay(u64::MAX);
        }
        self.closed.set(true);
        self.frames.take();
    }

    fn push(
        &self,
        encode: impl FnOnce(&mut BytesMut),
        data: Option<Slice>,
        charges: [Option<Charge>; 2],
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
        self.frames.borrow_mut().push_back(Frame { head, data, lent: false, _charges: charges });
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
            frame.lent = frame.data.as_ref().is_some_and(|it| self.loans.borrow_mut().lend(it));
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
    let (mut slices, lent): (Vec<_>, Vec<_>) =
        parts.map(|(part, lent)| (IoSlice::new(part), lent)).unzip();
    let (mut unsent, began) = (&mut slices[..], Instant::now());
    loop {
        if !unsent.is_empty()
            && let lent = &lent[lent.len() - unsent.len()..]
            && let Ok(written) = timeout(STALL_CHECK, write_some(socket, unsent, lent)).await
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
    lent: &[bool],
) -> io::Result<usize> {
    match socket.plain().filter(|_| lent.contains(&true)) {
        Some(plain) => plain.splice(parts, lent).await,
        None => socket.write_vectored(parts).await,
    }
}

fn is_too_long(waited: Duration, others_wait: impl Fn() -> bool) -> bool {
    waited > STALL || (waited > STALL_UNDER_PRESSURE && others_wait())
}

/// Whether a client has kept its bytes waiting too long. If so, it is counted.
pub(crate) fn is_cut_off(stalled: Duration, others_wait: impl Fn() -> bool) -> bool {
    let too_long = is_too_long(stalled, others_wait);
    if too_long {
        telemetry::count_cut_off("slow");
    }
    too_long
}
