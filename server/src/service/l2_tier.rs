//! Where the L2 bucket meets reading and warming. A file that is not cached never touches it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_engine::Page;

use super::open_file::OpenFile;
use crate::upstream::l2::{L2, Object};

/// After so many misses in a row, a handle looks for no more objects under the version's plain id.
const PLAIN_ID_MISSES: u32 = 8;

pub(super) struct L2Tier(pub Option<Arc<L2>>);

impl L2Tier {
    pub fn serves(&self, open: &OpenFile) -> bool {
        self.0.is_some() && open.cached && open.policy.may_use_l2()
    }

    pub fn locate(&self, open: &OpenFile, page: u32) -> Option<(&Arc<L2>, Object)> {
        let l2 = self.0.as_ref().filter(|_| self.serves(open))?;
        Some((
            l2,
            Object::new(open.version.cache_id(), open.page_start(page), open.page_length(page)),
        ))
    }

    /// False if the origin must fill `into`.
    pub async fn read(
        &self,
        open: &OpenFile,
        page: u32,
        within: &Range<usize>,
        into: &mut [u8],
    ) -> bool {
        let Some((l2, object)) = self.locate(open, page) else { return false };
        let (version, misses) = (&open.version, &open.fetching().plain_id_misses);
        let look =
            version.cache_id() != version.id && misses.fetch_add(1, Relaxed) < PLAIN_ID_MISSES;
        let older =
            look.then(|| Object::new(version.id, open.page_start(page), open.page_length(page)));
        let is_own = |written| version.owns_pages_since(written);
        let found = l2.read(&object, older.as_ref(), is_own, within, into).await;
        if found.is_some_and(|found| *found != object) {
            misses.store(0, Relaxed);
        }
        found.is_some()
    }

    /// The page is from the origin, and confirmed.
    pub fn offer(&self, open: &OpenFile, number: u32, page: &Page) {
        if let Some((l2, object)) = self.locate(open, number) {
            l2.uploads.offer(object, &page.slice(0..usize::MAX), open.policy.uploader());
        }
    }

    /// Unlike a reader, a warm-up slows down to the pace of the uploads.
    pub async fn pace(&self, open: &OpenFile, number: u32, page: &Page) {
        if let Some((l2, object)) = self.locate(open, number)
            && l2.passed_over(&object)
        {
            let bytes = page.slice(0..usize::MAX);
            l2.uploads.offer_waiting(object, &bytes, open.policy.uploader()).await;
        }
    }
}
