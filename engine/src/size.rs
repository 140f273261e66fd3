/// The unit of disk I/O and of checksums.
pub const BLOCK_BYTES: usize = 4096;
pub const MIN_PAGE_BYTES: usize = 128 << 10;
pub const MAX_PAGE_BYTES: usize = 2 << 20;
