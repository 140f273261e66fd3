//! Memory that is quick to copy into: the kernel and the processor look up one page for 2 MiB.

use bytes::BytesMut;
use rustix::mm::{Advice, madvise};

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Room for at least `bytes`, from the start of a huge page. Nothing is touched yet.
#[allow(unsafe_code)]
pub(crate) fn reserve(bytes: usize) -> BytesMut {
    // Most of a huge page would be wasted.
    if bytes < HUGE_PAGE_BYTES {
        return BytesMut::with_capacity(bytes);
    }
    let mut padded = BytesMut::with_capacity(bytes + HUGE_PAGE_BYTES);
    let mut room = padded.split_off(padded.as_ptr().align_offset(HUGE_PAGE_BYTES));
    // Small pages only cost speed, so a kernel without huge ones is no error.
    // SAFETY: the range is ours, and the advice changes no content.
    let _ = unsafe { madvise(room.as_mut_ptr().cast(), bytes, Advice::LinuxHugepage) };
    room
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_room_starts_on_a_huge_page_and_small_room_is_not_padded() {
        for bytes in [HUGE_PAGE_BYTES, 3 * HUGE_PAGE_BYTES + 1] {
            let room = reserve(bytes);
            assert_eq!(room.as_ptr().addr() % HUGE_PAGE_BYTES, 0);
            assert!(room.capacity() >= bytes);
        }
        assert_eq!(reserve(4096).capacity(), 4096);
    }
}
