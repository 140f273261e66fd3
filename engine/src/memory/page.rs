use std::ops::{Deref, Range};
use std::sync::Arc;

use super::Buffer;
use crate::checksum;

/// Immutable bytes in the arena, with their checksums. Clones share the bytes.
#[derive(Clone)]
pub struct Page {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) crcs: Arc<[u32]>,
    pub(crate) bytes: usize,
}

impl Page {
    pub(crate) fn seal(mut buffer: Buffer, bytes: usize) -> Self {
        // The padding goes to disk, and would otherwise hold a piece of some other file.
        buffer[bytes..].fill(0);
        Self { crcs: checksum::per_block(&buffer[..bytes]), buffer: Arc::new(buffer), bytes }
    }

    /// Cut at the end of the page.
    pub fn slice(&self, range: Range<usize>) -> Slice {
        Slice::new(self.buffer.clone(), &self.crcs, self.cut(range))
    }

    /// The same, without a write to the count of the buffer's references.
    pub(crate) fn into_slice(self: Arc<Self>, range: Range<usize>) -> Slice {
        let range = self.cut(range);
        let crc32 = checksum::of_range(&self.buffer, &self.crcs, range.clone());
        Slice { buffer: Owner::Page(self), range, crc32 }
    }

    fn cut(&self, range: Range<usize>) -> Range<usize> {
        range.start.min(self.bytes)..range.end.min(self.bytes)
    }
}

#[derive(Clone)]
enum Owner {
    Buffer(Arc<Buffer>),
    Page(Arc<Page>),
}

impl Deref for Owner {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        match self {
            Self::Buffer(buffer) => buffer,
            Self::Page(page) => &page.buffer,
        }
    }
}

/// Verified bytes. They stay pinned in the arena until this and its clones are dropped.
#[derive(Clone)]
pub struct Slice {
    buffer: Owner,
    range: Range<usize>,
    crc32: u32,
}

impl Slice {
    /// `crcs` starts at the buffer's first block.
    pub(crate) fn new(buffer: Arc<Buffer>, crcs: &[u32], range: Range<usize>) -> Self {
        let crc32 = checksum::of_range(&buffer, crcs, range.clone());
        Self { buffer: Owner::Buffer(buffer), range, crc32 }
    }

    pub fn crc32(&self) -> u32 {
        self.crc32
    }

    /// The memory that it keeps from other uses.
    pub fn pinned_bytes(&self) -> usize {
        self.buffer.reserved_bytes()
    }

    /// Says that the kernel may go on referring to these bytes for any time. They are then never
    /// overwritten: when their buffer is freed, the arena gets new pages in their place. That
    /// cannot be done for one that lies in a file.
    pub fn revoke(&self) {
        self.buffer.revoke();
    }

    /// Where it lies in [`Config::arena_file`](crate::Config::arena_file).
    pub fn position_in_file(&self) -> Option<u64> {
        Some(self.buffer.position_in_file()? + self.range.start as u64)
    }
}

impl Deref for Slice {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

impl AsRef<[u8]> for Slice {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
