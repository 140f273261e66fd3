//! A fixed mapping of huge pages, and buffers that own a part of it.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{io, ptr, slice};

use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use tokio::sync::Notify;

use super::quarantine::QuarantineAllocator;
use super::{MAX_SEGMENT_BYTES, Segment, SizeUsage};
use crate::BLOCK_BYTES;

/// A cached page becomes evictable when its last reader leaves, which frees nothing and so wakes
/// nobody. Waiters look again this often.
const RETRY: Duration = Duration::from_millis(2);

pub(crate) struct Arena {
    mapping: *mut u8,
    /// Where the first huge page starts in the mapping.
    start: usize,
    bytes: usize,
    file_offset: Option<u64>,
    allocator: Mutex<QuarantineAllocator>,
    waiters: AtomicUsize,
    /// Waiters go in order, so that small requests cannot starve a large one.
    turn: tokio::sync::Mutex<()>,
    freed: Notify,
}

// SAFETY: the mapping is plain memory, reached only through buffers that never overlap.
unsafe impl Send for Arena {}
// SAFETY: as above.
unsafe impl Sync for Arena {}

impl Arena {
    pub fn new(bytes: usize) -> io::Result<Arc<Self>> {
        let bytes = bytes - bytes % MAX_SEGMENT_BYTES;
        let mapped_bytes = bytes + MAX_SEGMENT_BYTES;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new anonymous mapping aliases nothing, and the advice changes no content.
        let mapping = unsafe {
            let mapping =
                mm::mmap_anonymous(ptr::null_mut(), mapped_bytes, access, MapFlags::PRIVATE)?;
            // Small pages only cost speed, so a kernel without huge ones is no error.
            let _ = mm::madvise(mapping, mapped_bytes, Advice::LinuxHugepage);
            // A fork would split the huge pages.
            let _ = mm::madvise(mapping, mapped_bytes, Advice::LinuxDontFork);
            mapping.cast::<u8>()
        };
        Ok(Arc::new(Self {
            mapping,
            start: mapping.addr().next_multiple_of(MAX_SEGMENT_BYTES) - mapping.addr(),
            bytes,
            file_offset: None,
            allocator: Mutex::new(QuarantineAllocator::new(bytes)),
            waiters: AtomicUsize::new(0),
            turn: tokio::sync::Mutex::default(),
            freed: Notify::new(),
        }))
    }

    /// One that other processes can map, as this part of a file in tmpfs.
    pub fn in_file(file: &File, offset: u64, bytes: usize) -> io::Result<Arc<Self>> {
        let mut arena = Arc::into_inner(Self::new(bytes)?).expect("a new arena");
        // A page that tmpfs could not give later would end the process.
        fallocate(file, FallocateFlags::empty(), offset, arena.bytes as u64)?;
        let start = arena.mapping.wrapping_add(arena.start).cast();
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: it replaces a part of the arena's own mapping, of which no buffer exists yet.
        unsafe {
            mm::mmap(start, arena.bytes, access, flags, file, offset)?;
            let _ = mm::madvise(start, arena.bytes, Advice::LinuxHugepage);
        }
        arena.file_offset = Some(offset);
        Ok(Arc::new(arena))
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn used_bytes(&self) -> usize {
        self.allocator.lock().settled().used_bytes()
    }

    pub fn sizes(&self) -> Vec<SizeUsage> {
        self.allocator.lock().settled().sizes().collect()
    }

    pub fn has_waiters(&self) -> bool {
        self.waiters.load(SeqCst) > 0
    }

    pub async fn allocate(self: &Arc<Self>, bytes: usize) -> Buffer {
        self.allocate_or_evict(bytes, |_| false).await
    }

    /// Gives an arena of one segment back to the system, once nothing uses it. It stays usable.
    pub async fn release(self: &Arc<Self>) {
        self.allocate(self.bytes).await.revoke();
    }

    /// While there is no room, calls `evict` with the number of calls so far, and waits once it
    /// says that it freed nothing. Never falls back to the heap.
    pub async fn allocate_or_evict(
        self: &Arc<Self>,
        bytes: usize,
        evict: impl Fn(usize) -> bool,
    ) -> Buffer {
        assert!(bytes <= MAX_SEGMENT_BYTES, "{bytes} bytes is more than a segment");
        let attempt = || {
            let mut evictions = 0..;
            loop {
                let segment = self.allocator.lock().allocate_run(bytes);
                if segment.is_some() || !evict(evictions.next()?) {
                    let bytes = bytes.next_multiple_of(BLOCK_BYTES);
                    return segment.map(|it| Buffer {
                        arena: self.clone(),
                        segment: Some(it),
                        shown: 0..bytes,
                        revoked: AtomicBool::new(false),
                    });
                }
            }
        };
        if !self.has_waiters()
            && let Some(buffer) = attempt()
        {
            return buffer;
        }
        Box::pin(self.wait_for(attempt)).await
    }

    async fn wait_for(&self, attempt: impl Fn() -> Option<Buffer>) -> Buffer {
        self.waiters.fetch_add(1, SeqCst);
        let _waiting = Waiting(&self.waiters);
        let _turn = self.turn.lock().await;
        loop {
            if let Some(buffer) = attempt() {
                return buffer;
            }
            let _ = tokio::time::timeout(RETRY, self.freed.notified()).await;
        }
    }
}

struct Waiting<'a>(&'a AtomicUsize);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: every buffer holds the arena, so none is left.
        let _ = unsafe { mm::munmap(self.mapping.cast(), self.bytes + MAX_SEGMENT_BYTES) };
    }
}

/// Whole 4 KiB blocks, aligned for direct I/O. It starts with whatever its last user left.
pub struct Buffer {
    arena: Arc<Arena>,
    /// `None` only while being dropped.
    segment: Option<Segment>,
    /// Of the segment.
    shown: Range<usize>,
    revoked: AtomicBool,
}

impl Buffer {
    pub(super) fn revoke(&self) {
        self.revoked.store(true, SeqCst);
    }

    /// Where its bytes lie in the arena's file, if that has one.
    pub(super) fn position_in_file(&self) -> Option<u64> {
        Some(self.arena.file_offset? + (self.segment().offset() + self.shown.start) as u64)
    }

    /// From now on it stands for this part of its segment, so a transfer moves just that.
    pub(crate) fn show(&mut self, part: Range<usize>) {
        assert!(part.start <= part.end && part.end <= self.reserved_bytes(), "{part:?}");
        self.shown = part;
    }

    /// Buffers with the same number share a huge page.
    pub(crate) fn huge_page(&self) -> usize {
        self.start().addr() / MAX_SEGMENT_BYTES
    }

    pub(crate) fn reserved_bytes(&self) -> usize {
        self.segment().bytes()
    }

    fn segment(&self) -> &Segment {
        self.segment.as_ref().expect("a live buffer")
    }

    fn start(&self) -> *mut u8 {
        self.arena.mapping.wrapping_add(self.arena.start + self.segment().offset())
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the segment lies in the mapping, which is initialised, and is this buffer's alone.
        unsafe { slice::from_raw_parts(self.start().add(self.shown.start), self.shown.len()) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the buffer is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.start().add(self.shown.start), self.shown.len()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if *self.revoked.get_mut() {
            let (start, bytes) = (self.start().cast(), self.reserved_bytes());
            // SAFETY: the segment is this buffer's alone, and reads as zeros afterwards.
            if unsafe { mm::madvise(start, bytes, Advice::LinuxDontNeed) }.is_err() {
                // The old pages are still mapped, so the segment must never be used again.
                return;
            }
        }
        self.arena.allocator.lock().free(self.segment.take().expect("a live buffer"));
        if self.arena.has_waiters() {
            self.arena.freed.notify_one();
        }
    }
}
