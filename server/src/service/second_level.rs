//! Where the L2 bucket meets reading and warming. A file that is not cached never touches it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::{StreamExt, stream};
use ringcache_engine::Page;
use ringcache_protocol::Source;

use super::{OpenFile, Service};
use crate::l2::{L2, Object};

const CHECKS_AT_ONCE: usize = 16;
/// After so many misses in a row, a handle looks for no more objects under the version's plain id.
const PLAIN_ID_MISSES: u32 = 8;

impl Service {
    fn in_l2(&self, open: &OpenFile, page: u32) -> Option<(&Arc<L2>, Object)> {
        let l2 = self.l2.as_ref().filter(|_| open.cached && open.terms.may_use_l2())?;
        Some((
            l2,
            Object::new(open.version.cache_id(), open.page_start(page), open.page_length(page)),
        ))
    }

    /// False if the origin must fill `into`.
    pub(super) async fn read_from_l2(
        &self,
        open: &OpenFile,
        page: u32,
        within: &Range<usize>,
        into: &mut [u8],
    ) -> bool {
        let Some((l2, object)) = self.in_l2(open, page) else { return false };
        let (version, misses) = (&open.version, &open.plain_id_misses);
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
    pub(super) fn offer_to_l2(&self, open: &OpenFile, number: u32, page: &Page) {
        if let Some((l2, object)) = self.in_l2(open, number) {
            l2.offer(
                object,
                &page.slice(0..usize::MAX),
                open.terms.uploader(),
                &self.origin_runtime,
            );
        }
    }

    /// Where a page that was fetched for a reader came from.
    pub(super) fn fetched_from(&self, open: &OpenFile, page: u32) -> Source {
        match self.in_l2(open, page) {
            Some((l2, object)) if l2.supplied(&object) => Source::L2,
            _ => Source::Origin,
        }
    }

    /// Unlike a reader, a warm-up slows down to the pace of the uploads.
    pub(super) async fn pace_with_l2(&self, open: &OpenFile, number: u32, page: &Page) {
        if let Some((l2, object)) = self.in_l2(open, number)
            && l2.passed_over(&object)
        {
            let bytes = page.slice(0..usize::MAX);
            l2.insist(object, &bytes, open.terms.uploader(), &self.origin_runtime).await;
        }
    }

    /// Returns once the bucket has these pages too, as far as it will take them.
    pub(super) async fn warm_l2(
        self: &Arc<Self>,
        open: &Arc<OpenFile>,
        pages: impl Iterator<Item = u32>,
    ) {
        if self.l2.is_none() {
            return;
        }
        let share = |page| {
            let (service, open) = (self.clone(), open.clone());
            let task = self.origin_runtime.spawn(async move { service.share(&open, page).await });
            async move { drop(task.await) }
        };
        stream::iter(pages).for_each_concurrent(CHECKS_AT_ONCE, share).await;
    }

    async fn share(&self, open: &OpenFile, number: u32) -> Option<()> {
        let (l2, object) = self.in_l2(open, number)?;
        if !l2.wants(&object).await {
            return None;
        }
        let turn = self.warm_slots.acquire().await;
        // Only a core can read the disks, and this page is one that L2 has let expire.
        let page = match self.store.in_memory(open.file.key(number)) {
            Some(page) => page,
            None => {
                let all = 0..open.page_length(number);
                let page = self.pass_through(open, number, all).await.ok()?;
                self.confirm_now(open).await.ok()?;
                page
            }
        };
        let bytes = page.slice(0..usize::MAX);
        l2.insist(object.clone(), &bytes, open.terms.uploader(), &self.origin_runtime).await;
        drop((bytes, page, turn));
        l2.uploaded(&object).await;
        Some(())
    }
}
