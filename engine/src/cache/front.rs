//! Each thread's own references to the hottest pages of the memory tier. A hit on one of them writes
//! no memory that another core reads: no lock, no reference count, and nothing of the policy's.
//!
//! The tier adds and removes them under its own lock, so none outlasts its page.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::PageKey;
use crate::lock::Mutex;
use crate::policy::Use;
use crate::striped::{Striped, own_stripe};

/// For each thread. They take under 100 KiB.
const MAX_PAGES: usize = 896;
/// A full table starts anew after so many lookups that it could not answer.
const MAX_MISSES: u32 = 64 << 10;

/// The stripes that may refer to a page, a bit each.
#[derive(Default)]
pub(super) struct Holders(u64);

pub(super) struct FrontCache<P>(Striped<Mutex<Front<P>>>);

struct Front<P> {
    /// With each page's last use.
    pages: HashMap<PageKey, (Arc<P>, Use)>,
    misses: u32,
}

impl<P> Default for Front<P> {
    fn default() -> Self {
        Self { pages: HashMap::new(), misses: 0 }
    }
}

impl<P> FrontCache<P> {
    pub fn new() -> Self {
        Self(Striped::default())
    }

    /// Forgets a page whose last use no longer `stands`.
    pub fn get(&self, key: PageKey, stands: impl FnOnce(Use) -> bool) -> Option<Arc<P>> {
        let mut front = self.0.own().lock();
        match front.pages.get(&key) {
            Some((page, used)) if stands(*used) => return Some(page.clone()),
            Some(_) => drop(front.pages.remove(&key)),
            None if front.pages.len() < MAX_PAGES => {}
            None if front.misses < MAX_MISSES => front.misses += 1,
            None => *front = Front::default(),
        }
        None
    }

    pub fn has_room(&self) -> bool {
        self.0.own().lock().pages.len() < MAX_PAGES
    }

    pub fn insert(&self, key: PageKey, page: P, used: Use, holders: &mut Holders) {
        holders.0 |= 1 << own_stripe();
        self.0.own().lock().pages.insert(key, (Arc::new(page), used));
    }

    pub fn remove(&self, key: PageKey, holders: &mut Holders) {
        while holders.0 != 0 {
            self.0.get(holders.0.trailing_zeros() as usize).lock().pages.remove(&key);
            holders.0 &= holders.0 - 1;
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let page_bytes = size_of::<(usize, usize, P)>();
        let fronts = self.0.iter().map(Mutex::lock);
        fronts.map(|it| it.pages.allocation_size() + it.pages.len() * page_bytes).sum()
    }

    #[cfg(test)]
    pub fn has(&self, key: PageKey) -> bool {
        self.0.iter().any(|front| front.lock().pages.contains_key(&key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FileId;

    #[test]
    fn a_full_table_makes_way_for_pages_that_became_hot_later() {
        let (front, key) = (FrontCache::new(), |page| PageKey { file: FileId([1; 16]), page });
        for page in 0..MAX_PAGES as u32 {
            front.insert(key(page), (), Use::default(), &mut Holders::default());
        }
        let lookups = (0..).take_while(|_| !front.has_room());
        let misses = lookups.filter(|_| front.get(key(u32::MAX), |_| true).is_none()).count();
        assert_eq!(misses, MAX_MISSES as usize + 1);
    }
}
