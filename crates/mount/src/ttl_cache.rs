use std::hash::Hash;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

const MAX_ENTRIES: usize = 50_000;

/// A bounded cache whose values expire. Each is returned with the time at which it does.
pub struct TtlCache<K, V> {
    entries: Cache<K, (V, Instant)>,
    ttl: Duration,
}

impl<K: Clone + Eq + Hash, V: Clone> TtlCache<K, V> {
    pub fn new(ttl: Duration) -> Self {
        Self { entries: Cache::new(MAX_ENTRIES), ttl }
    }

    pub fn get(&self, key: &K) -> Option<(V, Instant)> {
        self.entries.get(key).filter(|(_, expires)| Instant::now() < *expires)
    }

    pub fn get_or(&self, key: &K, load: impl FnOnce() -> V) -> V {
        self.get(key).unwrap_or_else(|| self.put(key.clone(), load(), Instant::now())).0
    }

    pub fn put(&self, key: K, value: V, asked: Instant) -> (V, Instant) {
        let entry = (value, asked + self.ttl);
        self.entries.insert(key, entry.clone());
        entry
    }

    pub fn remove(&self, key: &K) {
        self.entries.remove(key);
    }

    pub fn drop_expired(&self) {
        self.entries.retain(|_, (_, expires)| Instant::now() < *expires);
    }
}
