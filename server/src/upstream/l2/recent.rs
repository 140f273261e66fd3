use lru::LruCache;
use parking_lot::Mutex;

use super::format::Object;

/// Far more than are fetched ahead of readers and not yet read.
const REMEMBERED_PAGES: usize = 8192;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Seen {
    Read,
    NotRead,
    Uploaded,
}

/// What was last seen of the objects that were used lately.
pub(super) struct Recent(Mutex<LruCache<Object, Seen>>);

impl Recent {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED_PAGES.try_into().expect("not zero"))))
    }

    pub fn set(&self, object: &Object, seen: Seen) {
        self.0.lock().put(object.clone(), seen);
    }

    pub fn is(&self, object: &Object, seen: Seen) -> bool {
        self.0.lock().peek(object) == Some(&seen)
    }
}
