//! Files' modification times, which a version does not hold. A columnar reader sends many ranges
//! in a row, and without these each would cost the origin a second call.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// An origin may set a file's time and keep its version.
const KEPT_FOR: Duration = Duration::from_secs(1);
const MAX_FILES: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Time {
    pub version: [u8; 16],
    pub file_id: u64,
    pub modified_ms: u64,
    pub asked: Instant,
}

/// By path. They are shared between users, so give one only to a user who has opened that version.
#[derive(Default)]
pub(super) struct Times(Mutex<HashMap<String, Time>>);

impl Times {
    pub fn recall(&self, path: &str) -> Option<Time> {
        self.0.lock().get(path).copied().filter(|time| time.asked.elapsed() < KEPT_FOR)
    }

    pub fn keep(&self, path: String, time: Time) {
        let mut times = self.0.lock();
        if times.len() == MAX_FILES {
            times.clear();
        }
        times.insert(path, time);
    }
}
