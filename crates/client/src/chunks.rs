use std::ops::Range;

use futures::future::BoxFuture;
use futures::stream::{FuturesOrdered, StreamExt};

use crate::buffer::cut;
use crate::{Buffer, ByteRange, Error, File, Result};

const MIN_CHUNK_BYTES: u64 = 1 << 20;
/// As much as a server works on at once for one connection.
const WINDOW_BYTES: u64 = 8 << 20;
/// A shorter range would not use its buffers often enough to repay huge pages.
const LONG_RANGE_BYTES: u64 = 2 * WINDOW_BYTES;

/// A long range, in order and in 8 MiB of memory. Made by [`File::chunks`].
pub struct Chunks {
    file: File,
    unrequested: Range<u64>,
    /// Whole pages, so that no page is asked for twice.
    chunk_bytes: u64,
    ahead: FuturesOrdered<BoxFuture<'static, Result<Buffer>>>,
    unused: Vec<Buffer>,
    current: Buffer,
    failure: Option<Error>,
}

impl File {
    /// Reads a range of any length in order, a few megabytes ahead of the caller.
    pub fn chunks(&self, offset: u64, length: u64) -> Chunks {
        let range = cut(ByteRange { offset, length }, self.length());
        Chunks::new(self.clone(), range, self.first().session.link.welcome().page_bytes.into())
    }
}

impl Chunks {
    fn new(file: File, range: ByteRange, page_bytes: u64) -> Self {
        let chunk_bytes = MIN_CHUNK_BYTES.next_multiple_of(page_bytes.clamp(1, WINDOW_BYTES));
        let buffers = if range.length < LONG_RANGE_BYTES { 0 } else { WINDOW_BYTES / chunk_bytes };
        Self {
            file,
            unrequested: range.offset..range.offset + range.length,
            chunk_bytes,
            ahead: FuturesOrdered::new(),
            unused: Buffer::batch(buffers as usize, chunk_bytes as usize),
            current: Buffer::new(),
            failure: None,
        }
    }

    /// The next bytes, or `None` at the end. After an error it repeats that error, so that no
    /// caller can skip a chunk unawares.
    pub async fn next(&mut self) -> Result<Option<&Buffer>> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        self.read_ahead();
        match self.ahead.next().await {
            None => Ok(None),
            Some(Ok(chunk)) => {
                self.current = chunk;
                Ok(Some(&self.current))
            }
            Some(Err(error)) => {
                self.ahead.clear();
                Err(self.failure.insert(error).clone())
            }
        }
    }

    fn read_ahead(&mut self) {
        while !self.unrequested.is_empty()
            && (self.ahead.len() as u64) < WINDOW_BYTES / self.chunk_bytes
        {
            let Range { start: offset, end } = self.unrequested;
            let length = (self.chunk_bytes - offset % self.chunk_bytes).min(end - offset);
            self.unrequested.start += length;
            let buffer = self.unused.pop().unwrap_or_else(|| std::mem::take(&mut self.current));
            let file = self.file.clone();
            self.ahead.push_back(Box::pin(async move {
                file.read_ranges(&[ByteRange { offset, length }], buffer).await
            }));
        }
    }
}
