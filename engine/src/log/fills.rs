//! Pages that wait for room in the log, and those being written. Each is numbered, so that a flush
//! can wait for the earlier ones alone.

use std::collections::{BTreeSet, HashSet, VecDeque};

use crate::{File, FileId, Label, PageKey};

pub(super) struct Queued<F> {
    pub file: File,
    pub page: u32,
    pub bytes: u32,
    pub number: u64,
    pub fill: F,
}

pub(super) struct FillQueue<F> {
    /// The caller bounds this, by the memory that its fills hold.
    queue: VecDeque<Queued<F>>,
    keys: HashSet<PageKey>,
    in_flight: BTreeSet<u64>,
    pub next_number: u64,
}

impl<F> FillQueue<F> {
    pub fn new() -> Self {
        let (queue, keys, in_flight) = Default::default();
        Self { queue, keys, in_flight, next_number: 0 }
    }

    pub fn contains(&self, key: PageKey) -> bool {
        self.keys.contains(&key)
    }

    /// False if the page is queued already.
    pub fn push(&mut self, file: &File, page: u32, bytes: u32, fill: F) -> bool {
        if !self.keys.insert(file.key(page)) {
            return false;
        }
        let number = self.next_number;
        self.next_number += 1;
        self.queue.push_back(Queued { file: file.clone(), page, bytes, number, fill });
        true
    }

    pub fn front(&self) -> Option<&Queued<F>> {
        self.queue.front()
    }

    /// Takes the front fill, which is then in flight until it is [`complete`](Self::complete).
    pub fn start(&mut self) -> Option<Queued<F>> {
        let next = self.queue.pop_front()?;
        self.keys.remove(&next.file.key(next.page));
        self.in_flight.insert(next.number);
        Some(next)
    }

    pub fn complete(&mut self, number: u64) {
        self.in_flight.remove(&number);
    }

    pub fn oldest_unfinished(&self) -> Option<u64> {
        self.in_flight.first().copied().or(self.front().map(|it| it.number))
    }

    pub fn label_of(&self, id: FileId) -> Option<&Label> {
        self.queue.iter().find(|it| it.file.id == id).map(|it| &it.file.label)
    }

    pub fn claim(&mut self, file: &File) {
        self.remove(|queued| queued.label == file.label && queued.id != file.id);
        for queued in self.queue.iter_mut().filter(|queued| queued.file.id == file.id) {
            queued.file.label = file.label.clone();
        }
    }

    pub fn remove(&mut self, selects: impl Fn(&File) -> bool) {
        self.queue.retain(|it| !(selects(&it.file) && self.keys.remove(&it.file.key(it.page))));
    }

    pub fn abandon(&mut self) -> usize {
        self.keys.clear();
        self.queue.drain(..).count()
    }
}
