//! Fixed memory: the allocator, the arena under it, and what lives there.

mod allocator;
mod arena;
mod crc_cache;
mod heap;
mod page;
mod prefetch;
mod quarantine;

pub use allocator::{MAX_SEGMENT_BYTES, MIN_SEGMENT_BYTES, Segment, SegmentAllocator, SizeUsage};
pub(crate) use arena::Arena;
pub use arena::Buffer;
pub(crate) use crc_cache::CrcCache;
pub use heap::trim_heap;
pub use page::{Page, Slice};
pub(crate) use prefetch::prefetch;
