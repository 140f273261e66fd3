//! A value for each thread, near enough, so that cores do not write to one cache line.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A set of them fits in a `u64`.
pub(crate) const STRIPES: usize = u64::BITS as usize;

pub(crate) fn own_stripe() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);
    STRIPE.with(|stripe| *stripe)
}

/// Keeps a value off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub T);

pub(crate) struct Striped<T>(Box<[Padded<T>]>);

impl<T> Striped<T> {
    pub fn own(&self) -> &T {
        self.get(own_stripe())
    }

    pub fn get(&self, stripe: usize) -> &T {
        &self.0[stripe].0
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|stripe| &stripe.0)
    }
}

impl<T: Default> Default for Striped<T> {
    fn default() -> Self {
        Self((0..STRIPES).map(|_| Padded::default()).collect())
    }
}
