//! An array that takes its memory as it is used, and is read without a lock.

use std::sync::OnceLock;

const CHUNK: usize = 1024;
pub(super) const MAX_ITEMS: u32 = (CHUNK * CHUNK * CHUNK) as u32;

type Lazy<T> = OnceLock<Box<[T; CHUNK]>>;

#[derive(Default)]
pub(super) struct Chunks<T>(Lazy<Lazy<Lazy<T>>>);

impl<T: Default> Chunks<T> {
    pub fn get(&self, number: u32) -> &T {
        let number = number as usize;
        item(item(item(&self.0, number / CHUNK / CHUNK), number / CHUNK), number)
    }

    /// With so many items in use.
    pub fn heap_bytes(items: u32) -> usize {
        (items as usize).next_multiple_of(CHUNK) * size_of::<T>()
    }
}

fn item<T: Default>(chunk: &Lazy<T>, number: usize) -> &T {
    &chunk.get_or_init(|| Box::new(std::array::from_fn(|_| T::default())))[number % CHUNK]
}
