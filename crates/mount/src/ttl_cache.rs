use std::hash::Hash;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

const MAX_ENTRIES: NonZeroUsize = NonZeroUsize::new(50_000).unwrap();

/// A bounded cache whose values expire. Each is returned with the time at which it does.
pub struct TtlCache<K, V> {
    entries: Mutex<LruCache<K, (V, Instant)>>,
    ttl: Duration,
}

impl<K: Clone + Eq + Hash, V: Clone> TtlCache<K, V> {
    pub fn new(ttl: Duration) -> Self {
        Self { entries: LruCache::sparse(MAX_ENTRIES).into(), ttl }
    }

    pub fn get(&self, key: &K) -> Option<(V, Instant)> {
        self.entries.lock().get(key).filter(|(_, expires)| Instant::now() < *expires).cloned()
    }

    pub fn get_or(&self, key: &K, load: impl FnOnce() -> V) -> V {
        self.get(key).unwrap_or_else(|| self.put(key.clone(), load(), Instant::now())).0
    }

    pub fn put(&self, key: K, value: V, asked: Instant) -> (V, Instant) {
        let entry = (value, asked + self.ttl);
        self.entries.lock().put(key, entry.clone());
        entry
    }

    pub fn remove(&self, key: &K) {
        self.entries.lock().pop(key);
    }

    pub fn drop_expired(&self) {
        self.entries.lock().retain(|_, (_, expires)| Instant::now() < *expires);
    }
}
