//! The server's shared memory, mapped for reading. The server changes it, so it is only ever copied.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{Ordering::Acquire, fence};
use std::{io, ptr};

use ringcache_protocol::sharing::{CLOSED_AT, NONCE_BYTES, Offer, Placed, WINDOW_BYTES};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Windows count towards a process's resident memory, so together they are 64 MiB at most.
static WINDOWS: Semaphore = Semaphore::const_new((64 << 20) / WINDOW_BYTES);

pub(super) type Room = SemaphorePermit<'static>;

pub(super) fn reserve() -> Option<Room> {
    WINDOWS.try_acquire().ok()
}

pub(super) struct Mappings {
    window: Mapping,
    arena: Option<Mapping>,
    _room: Room,
}

impl Mappings {
    pub fn open(offer: &Offer, _room: Room) -> io::Result<Self> {
        let (file, mut nonce) = (open(&offer.window)?, [0; NONCE_BYTES]);
        file.read_exact_at(&mut nonce, 0)?;
        if offer.nonce != nonce[..] || file.metadata()?.len() != WINDOW_BYTES as u64 {
            return Err(io::Error::other("it is another file here"));
        }
        let arena = (!offer.arena.is_empty()).then(|| Mapping::of(&open(&offer.arena)?));
        Ok(Self { window: Mapping::of(&file)?, arena: arena.transpose()?, _room })
    }

    /// False if the frame points outside.
    pub fn copy(&self, placed: &Placed, into: &mut [u8]) -> bool {
        let mapping = if placed.in_arena { self.arena.as_ref() } else { Some(&self.window) };
        mapping.is_some_and(|it| it.copy(placed.position, into))
    }

    /// If not, all that was copied from the arena so far was still pinned.
    pub fn is_closed(&self) -> bool {
        fence(Acquire);
        // SAFETY: the word is aligned, and lies in the window.
        unsafe { self.window.start.add(CLOSED_AT).cast::<u32>().read_volatile() != 0 }
    }
}

/// A pipe under that name must not block.
fn open(path: &str) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

struct Mapping {
    start: *const u8,
    bytes: usize,
}

// SAFETY: it is plain memory, which is only read.
unsafe impl Send for Mapping {}

impl Mapping {
    fn of(file: &File) -> io::Result<Self> {
        let bytes = file.metadata()?.len() as usize;
        // SAFETY: a new mapping aliases nothing of ours.
        let start = unsafe {
            mm::mmap(ptr::null_mut(), bytes, ProtFlags::READ, MapFlags::SHARED, file, 0)?
        };
        Ok(Self { start: start.cast(), bytes })
    }

    fn copy(&self, position: u64, into: &mut [u8]) -> bool {
        let fits = position.saturating_add(into.len() as u64) <= self.bytes as u64;
        if fits {
            // SAFETY: the range lies in the mapping, whose file the server never shortens.
            unsafe {
                self.start
                    .add(position as usize)
                    .copy_to_nonoverlapping(into.as_mut_ptr(), into.len())
            };
        }
        fits
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no reference into it exists.
        let _ = unsafe { mm::munmap(self.start.cast_mut().cast(), self.bytes) };
    }
}
