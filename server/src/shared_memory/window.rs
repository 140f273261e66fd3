//! One connection's mapping, into which its bytes are copied. It is a ring whose parts are freed in
//! the order that they were filled. The client cannot write to it, and the server never reads it.
#![allow(unsafe_code)]

use std::fs::File;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{io, ptr};

use ringcache_protocol::sharing::{CLOSED_AT, WINDOW_BYTES, WINDOW_DATA_AT};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::mm::{self, MapFlags, ProtFlags};

pub(super) struct Window {
    mapping: *mut u8,
    /// Where the last part ends.
    end: usize,
}

impl Window {
    pub fn map(file: &File) -> io::Result<Self> {
        // A page that tmpfs could not give later would end the process.
        fallocate(file, FallocateFlags::empty(), 0, WINDOW_BYTES as u64)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping aliases nothing of ours.
        let mapping =
            unsafe { mm::mmap(ptr::null_mut(), WINDOW_BYTES, access, MapFlags::SHARED, file, 0)? };
        Ok(Self { mapping: mapping.cast(), end: WINDOW_DATA_AT })
    }

    /// Where `bytes` would go, if the oldest part in use starts at `oldest`. An empty window starts
    /// over, so a client that reads one range at a time stays in memory that the processor has cached.
    pub fn room(&self, oldest: Option<usize>, bytes: usize) -> Option<usize> {
        match oldest {
            None => Some(WINDOW_DATA_AT),
            Some(oldest) if self.end <= oldest => (self.end + bytes <= oldest).then_some(self.end),
            Some(_) if self.end + bytes <= WINDOW_BYTES => Some(self.end),
            Some(oldest) => (WINDOW_DATA_AT + bytes <= oldest).then_some(WINDOW_DATA_AT),
        }
    }

    pub fn put(&mut self, at: usize, bytes: &[u8]) {
        assert!(at >= WINDOW_DATA_AT && at + bytes.len() <= WINDOW_BYTES);
        // SAFETY: the range lies in the mapping, to which no reference exists.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.mapping.add(at), bytes.len()) };
        self.end = (at + bytes.len()).next_multiple_of(64);
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: the word is aligned and in the mapping, which nothing uses after this.
        unsafe {
            AtomicU32::from_ptr(self.mapping.add(CLOSED_AT).cast()).store(1, SeqCst);
            let _ = mm::munmap(self.mapping.cast(), WINDOW_BYTES);
        }
    }
}
