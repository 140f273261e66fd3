use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MAX_ANSWERS: usize = 50_000;

/// Answers that are remembered for a while, in bounded memory.
pub struct Memo<K, V> {
    answers: Mutex<HashMap<K, (V, Instant)>>,
    lifetime: Duration,
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { answers: Mutex::default(), lifetime }
    }

    /// Also returns when the answer expires.
    pub fn get(&self, key: &K) -> Option<(V, Instant)> {
        self.answers.lock().get(key).filter(|(_, expires)| Instant::now() < *expires).cloned()
    }

    pub fn get_or(&self, key: &K, ask: impl FnOnce() -> V) -> V {
        self.get(key).unwrap_or_else(|| self.put(key.clone(), ask(), Instant::now())).0
    }

    pub fn put(&self, key: K, answer: V, asked: Instant) -> (V, Instant) {
        let (mut answers, timed) = (self.answers.lock(), (answer, asked + self.lifetime));
        if answers.len() == MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(key, timed.clone());
        timed
    }

    pub fn remove(&self, key: &K) {
        self.answers.lock().remove(key);
    }

    pub fn drop_expired(&self) {
        let now = Instant::now();
        self.answers.lock().retain(|_, (_, expires)| now < *expires);
    }
}
