//! Keeping the heap within its allowance. glibc keeps freed memory for the thread that used it, so
//! bursts on different threads would add up, though they never overlapped.

use std::sync::Arc;
use std::time::Duration;

use ringcache_engine::Store;
use ringcache_engine::memory::trim_heap;

use crate::metrics::resident_bytes;

/// Half of what the process may take beyond `--memory` and the index.
const TRIM_ABOVE_BYTES: u64 = 50 << 20;
const PAUSE: Duration = Duration::from_millis(500);

/// Trimming stalls allocation for a moment, so a node within its means is left alone.
pub(crate) async fn run(store: Arc<Store>, memory_bytes: u64) {
    fix_thresholds();
    loop {
        tokio::time::sleep(PAUSE).await;
        let excess = resident_bytes().unwrap_or(0).saturating_sub(memory_bytes + TRIM_ABOVE_BYTES);
        if excess > 0 && excess > store.stats().index_bytes {
            trim_heap();
        }
    }
}

/// Left alone, glibc's thresholds grow until each thread keeps up to 64 MiB that no trim reaches.
#[allow(unsafe_code)]
fn fix_thresholds() {
    #[cfg(target_env = "gnu")]
    for setting in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it only sets a number.
        unsafe { libc::mallopt(setting, 2 << 20) };
    }
}
