//! Pages that wait for room in the log, and those being written. Each is numbered, so that a flush
//! can wait for the earlier ones alone.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use crate::PageKey;
use crate::files::Slot;

pub(super) struct Queued<F> {
    pub key: PageKey,
    pub file: Slot,
    pub bytes: u32,
    pub fill: F,
}

pub(super) struct FillQueue<F> {
    /// The caller bounds this, by the memory that its fills hold.
    queue: BTreeMap<u64, Queued<F>>,
    numbers: HashMap<PageKey, u64>,
    in_flight: BTreeSet<u64>,
    pub next_number: u64,
}

impl<F> FillQueue<F> {
    pub fn new() -> Self {
        let (queue, numbers, in_flight) = Default::default();
        Self { queue, numbers, in_flight, next_number: 0 }
    }

    pub fn contains(&self, key: PageKey) -> bool {
        self.numbers.contains_key(&key)
    }

    /// The page must not be queued already.
    pub fn push(&mut self, queued: Queued<F>) {
        self.numbers.insert(queued.key, self.next_number);
        self.queue.insert(self.next_number, queued);
        self.next_number += 1;
    }

    pub fn front(&self) -> Option<&Queued<F>> {
        self.queue.values().next()
    }

    /// Takes the front fill and its number. It is in flight until it is [`complete`](Self::complete).
    pub fn start(&mut self) -> Option<(u64, Queued<F>)> {
        let (number, next) = self.queue.pop_first()?;
        self.numbers.remove(&next.key);
        self.in_flight.insert(number);
        Some((number, next))
    }

    pub fn complete(&mut self, number: u64) {
        self.in_flight.remove(&number);
    }

    pub fn oldest_unfinished(&self) -> Option<u64> {
        self.in_flight.first().or(self.queue.keys().next()).copied()
    }

    pub fn get_mut(&mut self, key: PageKey) -> Option<&mut Queued<F>> {
        self.queue.get_mut(self.numbers.get(&key)?)
    }

    pub fn remove(&mut self, key: PageKey) -> Option<Queued<F>> {
        self.queue.remove(&self.numbers.remove(&key)?)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Queued<F>> + use<F> {
        self.numbers.clear();
        std::mem::take(&mut self.queue).into_values()
    }
}
