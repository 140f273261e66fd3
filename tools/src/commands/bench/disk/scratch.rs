//! The benchmark's file and buffers.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BytesMut};
use rustix::fs::{FallocateFlags, OFlags, fallocate, fcntl_setfl, fstatvfs};
use rustix::mm::{Advice, madvise};

use crate::output::size;

pub const ALIGNMENT_BYTES: u64 = 4096;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const FILL_BYTES: usize = 8 << 20;

/// A file with no name, so that it can be nobody else's and not even `kill -9` leaves it behind.
/// It is written in full, because reading a hole touches no disk.
pub fn file(directory: &Path, bytes: u64) -> Result<File> {
    std::fs::create_dir_all(directory)?;
    let file = tempfile::tempfile_in(directory)?;
    fcntl_setfl(&file, OFlags::DIRECT).context("its file system has no direct I/O")?;
    let space = fstatvfs(&file)?;
    let free = space.f_bavail.saturating_mul(space.f_frsize);
    ensure!(bytes <= free, "only {} of space is free; lower --size", size(free));
    // This only keeps the file in one piece: the writes below allocate it in any case.
    let _ = fallocate(&file, FallocateFlags::empty(), 0, bytes);

    let mut piece = buffers(1, FILL_BYTES).remove(0);
    let bar = crate::progress::bytes("filling", Some(bytes));
    for offset in (0..bytes).step_by(FILL_BYTES) {
        piece.truncate((bytes - offset) as usize);
        // No two blocks are alike, or storage that merges duplicates would read from one place.
        for block in piece.chunks_mut(ALIGNMENT_BYTES as usize) {
            fastrand::fill(&mut block[..8]);
        }
        file.write_all_at(&piece, offset)?;
        bar.inc(piece.len() as u64);
    }
    file.sync_all()?;
    Ok(file)
}

/// Random bytes on huge pages: a buffer that is contiguous in memory is one segment for the disk.
pub fn buffers(count: usize, each_bytes: usize) -> Vec<BytesMut> {
    let bytes = (count * each_bytes).next_multiple_of(HUGE_PAGE_BYTES);
    let mut arena = BytesMut::zeroed(bytes + HUGE_PAGE_BYTES);
    arena.advance(arena.as_ptr().align_offset(HUGE_PAGE_BYTES));
    // The allocator may have touched these pages already, as small ones; dropping them undoes that.
    for advice in [Advice::LinuxDontNeed, Advice::LinuxHugepage] {
        #[allow(unsafe_code)]
        // SAFETY: the range is whole pages inside `arena`, which holds zeros before and after.
        if let Err(error) = unsafe { madvise(arena.as_mut_ptr().cast(), bytes, advice) } {
            tracing::warn!("no huge pages ({error}): large blocks will be slower");
        }
    }
    fastrand::fill(&mut arena[..count * each_bytes]);
    (0..count).map(|_| arena.split_to(each_bytes)).collect()
}
