//! A value for each thread, near enough, so that cores do not write to one cache line.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) const STRIPES: usize = 64;

/// Keeps a value off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub T);

pub(crate) struct Striped<T>(Box<[Padded<T>]>);

impl<T> Striped<T> {
    pub fn own(&self) -> &T {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);
        &self.0[STRIPE.with(|stripe| *stripe)].0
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
