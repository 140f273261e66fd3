#![allow(unsafe_code)]

/// Returns the heap's free pages to the system. glibc would keep those that lie below live data.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it releases only free memory, under the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
