//! What a connection has yet to send. File bytes go from the arena to the socket with no copy in
//! between, and each frame keeps its charge until the socket has taken it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use ringcache_engine::Slice;
use ringcache_protocol::{DataHead, Reply, RequestId};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::budget::Charge;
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
    _charges: [Option<Charge>; 2],
}

impl Frame {
    fn parts(&self) -> [&[u8]; 2] {
        [&self.head, self.data.as_deref().unwrap_or_default()]
    }

    fn len(&self) -> usize {
        self.parts().iter().map(|part| part.len()).sum()
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    frames: RefCell<VecDeque<Frame>>,
    scratch: RefCell<BytesMut>,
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
    pub async fn send(
        &self,
        socket: &mut (impl AsyncWrite + Unpin),
        others_wait: impl Fn() -> bool,
    ) {
        let mut batch = Vec::new();
        loop {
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
                self.changed.notified().await;
            }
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
        self.frames.borrow_mut().push_back(Frame { head, data, _charges: charges });
        self.changed.notify_one();
    }

    fn take_batch(&self, batch: &mut Vec<Frame>) {
        let (mut frames, mut bytes) = (self.frames.borrow_mut(), 0);
        // A reply that ends a read goes in the same call as the data before it.
        while batch.len() < FRAMES_PER_WRITE
            && let Some(frame) =
                frames.pop_front_if(|next| bytes < BYTES_PER_WRITE || next.data.is_none())
        {
            bytes += frame.len();
            batch.push(frame);
        }
    }
}

/// The clock runs for the whole batch, so trickling a few bytes does not keep memory pinned.
async fn write_batch(
    socket: &mut (impl AsyncWrite + Unpin),
    batch: &[Frame],
    others_wait: &impl Fn() -> bool,
) -> io::Result<()> {
    let parts = batch.iter().flat_map(Frame::parts).filter(|part| !part.is_empty());
    let mut slices: Vec<_> = parts.map(IoSlice::new).collect();
    let (mut unsent, began) = (&mut slices[..], Instant::now());
    loop {
        if !unsent.is_empty()
            && let Ok(written) = timeout(STALL_CHECK, socket.write_vectored(unsent)).await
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

/// Whether a client has kept its bytes waiting too long. If so, it is counted.
pub(crate) fn is_cut_off(stalled: Duration, others_wait: impl Fn() -> bool) -> bool {
    let too_long = stalled > STALL || (stalled > STALL_UNDER_PRESSURE && others_wait());
    if too_long {
        telemetry::count_cut_off("slow");
    }
    too_long
}
