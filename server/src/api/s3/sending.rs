//! A response's body on its way out, and the watch on a client that is too slow to take it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::LocalBoxStream;
use hyper::body::{Body, Frame, SizeHint};
use ringcache_protocol::Failure;

use crate::budget::Permit;
use crate::metrics::count_cut_off;
use crate::net::STALLED_AFTER;

/// Of one connection's chunks.
#[derive(Default)]
pub(super) struct Progress {
    queued: AtomicU64,
    sent: AtomicU64,
}

impl Progress {
    /// Returns when a chunk has kept the socket waiting while `others_wait` for memory. A chunk that
    /// was handed over cannot be taken back, and the clock runs for all of it.
    pub async fn stalled(&self, others_wait: impl Fn() -> bool) {
        let (mut seen, mut since) = (None, Instant::now());
        loop {
            tokio::time::sleep(STALLED_AFTER / 4).await;
            let waiting =
                Some(self.sent.load(Relaxed)).filter(|it| *it < self.queued.load(Relaxed));
            if waiting.is_none() || waiting != seen {
                (seen, since) = (waiting, Instant::now());
            } else if since.elapsed() > STALLED_AFTER && others_wait() {
                return count_cut_off("slow");
            }
        }
    }
}

pub(super) type Chunks = LocalBoxStream<'static, Result<Bytes, Failure>>;

pub(super) struct Sending {
    pub chunks: Chunks,
    pub unqueued_bytes: u64,
    pub progress: Arc<Progress>,
    /// The request's, which lasts until its last byte is sent.
    pub permit: Arc<Permit>,
}

struct Queued {
    bytes: Bytes,
    progress: Arc<Progress>,
    _permit: Arc<Permit>,
}

impl Body for Sending {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Some(bytes) = ready!(self.chunks.poll_next_unpin(context)?) else {
            return Poll::Ready(None);
        };
        self.unqueued_bytes -= bytes.len() as u64;
        self.progress.queued.fetch_add(1, Relaxed);
        let queued =
            Queued { bytes, progress: self.progress.clone(), _permit: self.permit.clone() };
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_owner(queued)))))
    }

    fn is_end_stream(&self) -> bool {
        self.unqueued_bytes == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.unqueued_bytes)
    }
}

impl AsRef<[u8]> for Queued {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.progress.sent.fetch_add(1, Relaxed);
    }
}
