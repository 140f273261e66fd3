//! Files' modification times, which a version does not hold. A columnar reader sends many ranges
//! in a row, and without these each would cost the origin a second call.

use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

/// An origin may set a file's time and keep its version.
const KEPT_FOR: Duration = Duration::from_secs(1);
const MAX_FILES: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Mtime {
    pub version: [u8; 16],
    pub file_id: u64,
    pub modified_ms: u64,
    pub asked: Instant,
}

/// By path. They are shared between users, so give one only to a user who has opened that version.
pub(super) struct Mtimes(Mutex<LruCache<String, Mtime>>);

impl Mtimes {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::new(MAX_FILES.try_into().expect("not zero"))))
    }

    pub fn get(&self, path: &str) -> Option<Mtime> {
        self.0.lock().get(path).copied().filter(|time| time.asked.elapsed() < KEPT_FOR)
    }

    pub fn put(&self, path: String, time: Mtime) {
        self.0.lock().put(path, time);
    }
}
