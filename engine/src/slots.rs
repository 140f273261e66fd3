//! A list that only grows, and is read without a lock.

use std::ops::Index;
use std::sync::OnceLock;

/// Disks, over a process's life: those that were removed keep their slots.
pub(crate) const MAX_SLOTS: usize = 256;

pub(crate) struct Slots<T>(Box<[OnceLock<Box<T>>]>);

impl<T> Slots<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter().map_while(|slot| slot.get().map(Box::as_ref))
    }

    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// One thread at a time, while there are fewer than [`MAX_SLOTS`]. Returns its number.
    pub fn push(&self, item: T) -> usize {
        let number = self.len();
        assert!(self.0[number].set(item.into()).is_ok(), "two pushes at once");
        number
    }
}

impl<T> FromIterator<T> for Slots<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let slots = Self((0..MAX_SLOTS).map(|_| OnceLock::new()).collect());
        items.into_iter().for_each(|item| _ = slots.push(item));
        slots
    }
}

impl<T> Index<usize> for Slots<T> {
    type Output = T;

    fn index(&self, number: usize) -> &T {
        self.0[number].get().expect("a slot in use")
    }
}
