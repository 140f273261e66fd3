//! One version under one label, in 36 bytes.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::FileId;

/// The pages that a record keeps track of by itself.
pub(super) const FIRST_PAGES: u32 = 15;

/// Its shard's lock guards every change. Its id, hash and folder stay as they are while a page
/// refers to it, so whoever has the page's own lock may read them.
#[derive(Default)]
pub(super) struct Record {
    id: [AtomicU32; 4],
    path_hash: [AtomicU32; 2],
    pub folder: AtomicU32,
    /// Unix seconds.
    pub cached_at: AtomicU32,
    /// A [`FirstPages`], or in a free record the next free one.
    pub state: AtomicU32,
}

/// Bits 0 to 14 are the pages that it has had, bit 15 says that there are later ones, and the rest
/// count references.
#[derive(Clone, Copy, Default)]
pub(super) struct FirstPages(pub u32);

impl FirstPages {
    const HAS_LATER: u32 = 1 << FIRST_PAGES;
    const REFERENCE: u32 = 1 << 16;

    /// `None` past 65,535 references, which only a forged volume has.
    pub fn with(self, page: u32) -> Option<Self> {
        (self.0 | 1 << page).checked_add(Self::REFERENCE).map(Self)
    }

    pub fn with_one_less(self) -> Self {
        Self(self.0 - Self::REFERENCE)
    }

    pub fn with_later(self, has_later: bool) -> Self {
        Self(self.0 & !Self::HAS_LATER | if has_later { Self::HAS_LATER } else { 0 })
    }

    pub fn has_later(self) -> bool {
        self.0 & Self::HAS_LATER != 0
    }

    pub fn is_unused(self) -> bool {
        self.0 < Self::HAS_LATER
    }

    pub fn bits(self) -> u64 {
        (self.0 & (Self::HAS_LATER - 1)).into()
    }
}

impl Record {
    pub fn id(&self) -> FileId {
        let words = self.id.each_ref().map(|word| word.load(Relaxed).to_le_bytes());
        FileId(words.as_flattened().try_into().expect("four words"))
    }

    pub fn path_hash(&self) -> u64 {
        let [low, high] = self.path_hash.each_ref().map(|word| u64::from(word.load(Relaxed)));
        high << 32 | low
    }

    pub fn first_pages(&self) -> FirstPages {
        FirstPages(self.state.load(Relaxed))
    }

    pub fn set_first_pages(&self, pages: FirstPages) {
        self.state.store(pages.0, Relaxed);
    }

    pub fn name(&self, id: FileId, path_hash: u64) {
        for (word, bytes) in self.id.iter().zip(id.0.as_chunks().0) {
            word.store(u32::from_le_bytes(*bytes), Relaxed);
        }
        self.path_hash[0].store(path_hash as u32, Relaxed);
        self.path_hash[1].store((path_hash >> 32) as u32, Relaxed);
    }
}
