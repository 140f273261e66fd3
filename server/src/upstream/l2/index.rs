//! Deleting a tree's pages from the bucket. Objects are named by version, so an index of empty
//! objects says which versions were uploaded under which path.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use lru::LruCache;
use parking_lot::Mutex;
use ringcache_origin::{Bucket, Error, ErrorKind, OriginPath};
use tokio::sync::OnceCell;

use super::format::{self, Version};

const LISTINGS_AT_ONCE: usize = 16;
/// For more versions, one pass over the whole bucket costs less than a listing for each.
const MAX_VERSIONS_LISTED_APART: usize = 10_000;
const MAX_INDEXED_VERSIONS: usize = 2_000_000;
const REMEMBERED_ENTRIES: usize = 4096;
/// An entry is then written again, so that a lifecycle rule takes it about when it takes the pages.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

pub(super) struct Index {
    bucket: Arc<Bucket>,
    /// The entries that this node has written lately, or is writing.
    written: Mutex<LruCache<OriginPath, (Instant, Written)>>,
}

type Written = Arc<OnceCell<()>>;

impl Index {
    pub fn new(bucket: Arc<Bucket>) -> Self {
        let written = LruCache::new(REMEMBERED_ENTRIES.try_into().expect("not zero"));
        Self { bucket, written: Mutex::new(written) }
    }

    /// Comes before a page's upload, so that no page is in the bucket that a purge cannot find.
    pub async fn add(&self, uri: &str, version: Version) -> Result<(), Error> {
        let entry = format::index_entry(uri, version);
        let written = {
            let (mut written, fresh) = (self.written.lock(), || (Instant::now(), Arc::default()));
            let known = written.get_or_insert_mut(entry.clone(), fresh);
            if known.0.elapsed() > REMEMBERED_FOR {
                *known = fresh();
            }
            known.1.clone()
        };
        written.get_or_try_init(|| self.bucket.put(&entry, Vec::new())).await.map(drop)
    }

    /// Returns how many pages it deleted.
    pub async fn purge(
        &self,
        uris: &[String],
        mut versions: HashSet<Version>,
    ) -> Result<u64, Error> {
        let mut entries = Vec::new();
        for uri in uris {
            let mut pages = std::pin::pin!(self.bucket.objects_under(format::index_folder(uri)));
            while let Some(page) = pages.try_next().await? {
                entries.extend(page);
                if entries.len() > MAX_INDEXED_VERSIONS {
                    let message = format!(
                        "it has over {MAX_INDEXED_VERSIONS} files there; purge the subfolders one by one"
                    );
                    return Err(Error::new(ErrorKind::Unsupported, message));
                }
            }
        }
        versions.extend(entries.iter().filter_map(format::version_of_entry));
        let folders = match versions.len() > MAX_VERSIONS_LISTED_APART {
            true => vec![format::root_folder()],
            false => versions.iter().copied().map(format::version_folder).collect(),
        };
        let deletions = stream::iter(folders).map(|folder| self.delete_pages(folder, &versions));
        let deletions = deletions.buffer_unordered(LISTINGS_AT_ONCE);
        let deleted =
            deletions.try_fold(0, |sum, count| std::future::ready(Ok(sum + count))).await?;
        // Last, so that a purge which failed can be run again.
        let unindexed = self.bucket.delete(&entries).await;
        self.written.lock().clear();
        unindexed.map(|()| deleted)
    }

    async fn delete_pages(
        &self,
        folder: OriginPath,
        versions: &HashSet<Version>,
    ) -> Result<u64, Error> {
        let (mut pages, mut deleted) = (std::pin::pin!(self.bucket.objects_under(folder)), 0);
        while let Some(mut objects) = pages.try_next().await? {
            objects
                .retain(|it| format::version_of_page(it).is_some_and(|it| versions.contains(&it)));
            self.bucket.delete(&objects).await?;
            deleted += objects.len() as u64;
        }
        Ok(deleted)
    }
}
