//! Where a read lands, and the proof that the server's frames covered it exactly.

use std::fmt;
use std::ops::{AddAssign, Deref, DerefMut, Range};

use bytes::BytesMut;
use ringcache_protocol::{ByteRange, DataHead, MAX_RANGES, Source};

use crate::{Error, Result, huge_pages};

/// The most that one read may return. [`File::chunks`](crate::File::chunks) has no limit.
pub const MAX_READ_BYTES: u64 = 1 << 30;
/// Past this, a batch's buffers are ordinary ones, which take memory only when they are used.
const MAX_BATCH_BYTES: usize = 256 << 20;

/// Bytes read, by where the server found them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sources {
    pub memory: u64,
    pub disk: u64,
    pub l2: u64,
    pub origin: u64,
}

impl Sources {
    pub fn get(mut self, source: Source) -> u64 {
        *self.count(source)
    }

    pub fn total(self) -> u64 {
        self.memory + self.disk + self.l2 + self.origin
    }

    fn count(&mut self, source: Source) -> &mut u64 {
        match source {
            Source::Memory => &mut self.memory,
            Source::Disk => &mut self.disk,
            Source::L2 => &mut self.l2,
            Source::Origin => &mut self.origin,
        }
    }
}

impl AddAssign for Sources {
    fn add_assign(&mut self, other: Self) {
        for source in Source::ALL {
            *self.count(source) += other.get(source);
        }
    }
}

/// The bytes of a read: its ranges, back to back. Reading into the same buffer again neither
/// allocates nor clears memory, unless the read is larger than any before.
#[derive(Default)]
pub struct Buffer {
    /// Only the first `length` bytes belong to this read.
    storage: Storage,
    length: usize,
    parts: Vec<Part>,
    frames: Vec<Range<usize>>,
    sources: Sources,
}

enum Storage {
    /// Never shrinks, so it stays initialised.
    Own(BytesMut),
    Given(Box<dyn DerefMut<Target = [u8]> + Send + Sync>),
}

impl Default for Storage {
    fn default() -> Self {
        Self::Own(BytesMut::new())
    }
}

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Own(bytes) => bytes,
            Self::Given(bytes) => bytes,
        }
    }
}

impl DerefMut for Storage {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Own(bytes) => bytes,
            Self::Given(bytes) => bytes,
        }
    }
}

/// One requested range, cut at the end of the file.
struct Part {
    file_offset: u64,
    span: Range<usize>,
}

impl Buffer {
    pub fn new() -> Self {
        Self::default()
    }

    /// Receives into this memory. A read that is too large for it, or is tried again, returns other
    /// memory, and a failed attempt may write here until `memory` is dropped.
    pub fn over(memory: impl DerefMut<Target = [u8]> + Send + Sync + 'static) -> Self {
        Self { storage: Storage::Given(Box::new(memory)), ..Self::default() }
    }

    /// `count` buffers that will be used many times, for reads of up to `bytes`. They lie on huge
    /// pages, which makes large reads faster. Their memory is freed with the last of them.
    pub fn batch(count: usize, bytes: usize) -> Vec<Self> {
        let mut room = huge_pages::reserve(count.saturating_mul(bytes).min(MAX_BATCH_BYTES));
        let next = || {
            let rest = room.split_off(bytes.min(room.capacity()));
            Self { storage: Storage::Own(std::mem::replace(&mut room, rest)), ..Self::default() }
        };
        std::iter::repeat_with(next).take(count).collect()
    }

    /// The bytes of each range, in the order asked for.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.parts.iter().map(|part| &self.storage[part.span.clone()])
    }

    pub fn sources(&self) -> Sources {
        self.sources
    }

    /// The largest read that it takes without allocating.
    pub fn capacity(&self) -> usize {
        match &self.storage {
            Storage::Own(bytes) => bytes.capacity(),
            Storage::Given(bytes) => bytes.len(),
        }
    }

    /// Makes room for a read, and returns its ranges cut at the end of the file.
    pub(crate) fn lay_out(
        &mut self,
        ranges: &[ByteRange],
        file_length: u64,
    ) -> Result<Vec<ByteRange>> {
        Error::check_limit("the number of ranges", ranges.len() as u64, MAX_RANGES as u64)?;
        let ranges: Vec<_> = ranges.iter().map(|range| cut(*range, file_length)).collect();
        let total = ranges.iter().fold(0, |sum, range| range.length.saturating_add(sum));
        Error::check_limit("the number of bytes in one read", total, MAX_READ_BYTES)?;

        self.parts.clear();
        self.frames.clear();
        self.sources = Sources::default();
        self.length = 0;
        for range in &ranges {
            let span = self.length..self.length + range.length as usize;
            self.length = span.end;
            self.parts.push(Part { file_offset: range.offset, span });
        }
        if self.capacity() < self.length {
            self.storage = Storage::Own(BytesMut::zeroed(self.length));
        } else if let Storage::Own(bytes) = &mut self.storage
            && bytes.len() < self.length
        {
            bytes.resize(self.length, 0);
        }
        Ok(ranges)
    }

    /// Says where a data frame's bytes go.
    pub(crate) fn place(&mut self, head: &DataHead, bytes: usize) -> Result<Range<usize>> {
        let span = self.parts.get(head.range as usize).and_then(|part| {
            let skipped = usize::try_from(head.offset.checked_sub(part.file_offset)?).ok()?;
            let start = part.span.start.checked_add(skipped)?;
            let end = start.checked_add(bytes)?;
            (bytes > 0 && end <= part.span.end).then_some(start..end)
        });
        let Some(span) = span else {
            let offset = head.offset;
            return Err(Error::Protocol(format!("{bytes} bytes at {offset} were not asked for")));
        };
        *self.sources.count(head.source) += bytes as u64;
        if self.sources.total() > self.length as u64 {
            return Err(Error::Protocol("it holds some bytes twice".into()));
        }
        self.frames.push(span.clone());
        Ok(span)
    }

    /// Copies each part of another read to its place in this one.
    pub(crate) fn copy_in(&mut self, other: &Self, places: &[usize]) {
        for (part, place) in other.parts().zip(places) {
            self.storage[*place..][..part.len()].copy_from_slice(part);
        }
        self.sources += other.sources;
    }

    pub(crate) fn span_mut(&mut self, span: Range<usize>) -> &mut [u8] {
        &mut self.storage[span]
    }

    /// Without this, a gap would show the bytes of an earlier read.
    pub(crate) fn check_covered(&mut self) -> Result<()> {
        self.frames.sort_unstable_by_key(|frame| frame.start);
        let covered =
            self.frames.iter().try_fold(0, |end, frame| (frame.start == end).then_some(frame.end));
        if covered == Some(self.length) {
            return Ok(());
        }
        Err(Error::Protocol(format!("it leaves out some of the {} bytes asked for", self.length)))
    }
}

pub(crate) fn cut(range: ByteRange, file_length: u64) -> ByteRange {
    let offset = range.offset.min(file_length);
    ByteRange { offset, length: range.length.min(file_length - offset) }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[..self.length]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Buffer").field("sources", &self.sources).finish_non_exhaustive()
    }
}
