//! The index is only a hint. No byte leaves here unless it matches a checksum that was computed
//! from the origin's bytes, or taken from an intact header of this very entry.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::{Lane, Volume};
use crate::format::Place;
use crate::io::Backend;
use crate::memory::{Buffer, Page, Slice};
use crate::{BLOCK_BYTES, checksum};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadFailure {
    Checksum,
    Device,
    /// The page may well be intact.
    Late,
}

impl From<io::Error> for ReadFailure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::TimedOut { Self::Late } else { Self::Device }
    }
}

/// Some blocks of a page.
pub(crate) struct Verified {
    buffer: Arc<Buffer>,
    /// Where the buffer lies in the page.
    span: Range<usize>,
    /// Of the whole page.
    pub crcs: Arc<[u32]>,
}

impl Verified {
    /// The whole blocks around `range`, cut at the end of the page.
    pub fn span_of(range: &Range<usize>, page_bytes: usize) -> Range<usize> {
        range.start / BLOCK_BYTES * BLOCK_BYTES
            ..range.end.next_multiple_of(BLOCK_BYTES).min(page_bytes)
    }

    pub fn slice(&self, range: Range<usize>) -> Slice {
        let within = range.start - self.span.start..range.end - self.span.start;
        Slice::new(self.buffer.clone(), &self.crcs[self.span.start / BLOCK_BYTES..], within)
    }

    /// The span must have been the whole page.
    pub fn into_page(self) -> Page {
        Page { buffer: self.buffer, crcs: self.crcs, bytes: self.span.end }
    }
}

impl Volume {
    /// Waits its turn, and only then for `buffer`, so that a queue holds no memory.
    pub async fn read_in_lane(
        &self,
        backend: &dyn Backend,
        lane: &Lane,
        place: &Place,
        span: Range<usize>,
        known_crcs: Option<Arc<[u32]>>,
        buffer: impl Future<Output = Buffer>,
    ) -> Result<Verified, ReadFailure> {
        let turn =
            async { (self.traffic.admit_read(lane, self.number, span.len()).await, buffer.await) };
        // The memory may be held by fills that wait for the very region that this read has leased.
        let turn = tokio::time::timeout(self.deadline, turn).await;
        let ((_lane_share, share), buffer) = turn.map_err(|_| ReadFailure::Late)?;
        self.read_entry(backend, place, span, known_crcs, buffer, Some(share)).await
    }

    pub async fn read_entry(
        &self,
        backend: &dyn Backend,
        place: &Place,
        span: Range<usize>,
        known_crcs: Option<Arc<[u32]>>,
        buffer: Buffer,
        share: Option<OwnedSemaphorePermit>,
    ) -> Result<Verified, ReadFailure> {
        let data = self.read(backend, place.data_offset() + span.start as u64, buffer, share);
        let (buffer, crcs) = match known_crcs {
            Some(crcs) => (data.await?, crcs),
            None => {
                let both = futures::future::join(data, self.read_header(backend, place));
                let (buffer, crcs) = Box::pin(both).await;
                (buffer?, crcs?)
            }
        };
        let expected = crcs.get(span.start / BLOCK_BYTES..span.end.div_ceil(BLOCK_BYTES));
        if !expected.is_some_and(|expected| checksum::matches(&buffer[..span.len()], expected)) {
            return Err(ReadFailure::Checksum);
        }
        Ok(Verified { buffer: Arc::new(buffer), span, crcs })
    }

    async fn read_header(
        &self,
        backend: &dyn Backend,
        place: &Place,
    ) -> Result<Arc<[u32]>, ReadFailure> {
        let block = tokio::time::timeout(self.deadline, self.metadata.allocate(BLOCK_BYTES)).await;
        let block = block.map_err(|_| ReadFailure::Late)?;
        let block = self.read(backend, place.offset, block, None).await?;
        place.verify_header(&block).ok_or(ReadFailure::Checksum)
    }
}
