use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The same limit for each of any number of keys. Only those in use take memory.
pub struct KeyedLimit<K> {
    each: usize,
    in_use: Mutex<HashMap<K, Weak<Semaphore>>>,
}

impl<K: Hash + Eq> KeyedLimit<K> {
    pub fn new(each: usize) -> Self {
        Self { each, in_use: Mutex::default() }
    }

    pub async fn acquire(&self, key: K) -> OwnedSemaphorePermit {
        self.semaphore_of(key).acquire_owned().await.expect("never closed")
    }

    fn semaphore_of(&self, key: K) -> Arc<Semaphore> {
        let mut in_use = self.in_use.lock();
        in_use.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            if in_use.len() == in_use.capacity() {
                in_use.retain(|_, it| it.strong_count() > 0);
                let left = in_use.len();
                in_use.reserve(left);
            }
            let semaphore = Arc::new(Semaphore::new(self.each));
            in_use.insert(key, Arc::downgrade(&semaphore));
            semaphore
        })
    }
}
