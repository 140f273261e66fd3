//! Values that every core writes and few read. Each thread has its own, on its own cache line.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use thread_local::ThreadLocal;

/// A thread that ends leaves its value to the next that starts.
#[derive(Default)]
pub(crate) struct PerCore<T: Send>(ThreadLocal<CachePadded<T>>);

impl<T: Default + Send + Sync> PerCore<T> {
    pub fn local(&self) -> &T {
        self.0.get_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|value| &**value)
    }
}

#[derive(Default)]
pub(crate) struct Counter(PerCore<AtomicU64>);

impl Counter {
    pub fn add(&self, count: u64) {
        self.0.local().fetch_add(count, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.iter().map(|count| count.load(Relaxed)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_of_all_threads_add_up_after_they_have_ended() {
        let counter = Counter::default();
        std::thread::scope(|threads| {
            for _ in 0..8 {
                threads.spawn(|| (0..1000).for_each(|_| counter.add(3)));
            }
        });
        assert_eq!(counter.get(), 24_000);
    }
}
