//! Block checksums of recently used pages, so that a disk read need not fetch the entry's header.
//! A key never changes its meaning, so nothing here is ever out of date.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{BLOCK_BYTES, PageKey};

const WAYS: usize = 8;

type Slot = Option<(PageKey, Arc<[u32]>)>;

pub(crate) struct CrcCache {
    /// Each set is in order of last use.
    sets: Box<[Mutex<[Slot; WAYS]>]>,
}

impl CrcCache {
    pub fn bytes_per_page(page_bytes: usize) -> usize {
        size_of::<Slot>() + 2 * size_of::<usize>() + page_bytes / BLOCK_BYTES * size_of::<u32>()
    }

    pub fn new(pages: usize) -> Self {
        Self { sets: (0..(pages / WAYS).max(1)).map(|_| Mutex::default()).collect() }
    }

    pub fn get(&self, key: PageKey) -> Option<Arc<[u32]>> {
        let mut set = self.set(key).lock();
        let way = way_of(key, &*set)?;
        set[..=way].rotate_right(1);
        set[0].as_ref().map(|(_, crcs)| crcs.clone())
    }

    pub fn put(&self, key: PageKey, crcs: Arc<[u32]>) {
        let mut set = self.set(key).lock();
        let way = way_of(key, &*set).unwrap_or(WAYS - 1);
        set[..=way].rotate_right(1);
        set[0] = Some((key, crcs));
    }

    fn set(&self, key: PageKey) -> &Mutex<[Slot; WAYS]> {
        &self.sets[key.digest() as usize % self.sets.len()]
    }
}

fn way_of(key: PageKey, set: &[Slot]) -> Option<usize> {
    set.iter().position(|slot| slot.as_ref().is_some_and(|(held, _)| *held == key))
}
