//! A bucket that nodes share, between their disks and the origins. Nothing depends on it: a page
//! that is missing, damaged or late there comes from the origin.

mod breaker;
mod format;
mod purge;
mod uploads;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics::{counter, describe_counter, describe_gauge};
use parking_lot::Mutex;
use ringcache_origin::{Bucket, Credentials, Error, ErrorKind};

use self::breaker::Breaker;
pub(crate) use self::format::Object;
use self::purge::Indexed;
use self::uploads::Uploads;

/// Nobody's query waits for an upload, so one may take this many times as long as a read.
const UPLOAD_PATIENCE: u32 = 5;
/// Far more than are fetched ahead of readers and not yet read.
const REMEMBERED_PAGES: usize = 4096;

pub(crate) struct L2 {
    bucket: Bucket,
    deadline: Duration,
    reads: Breaker,
    uploads: Uploads,
    indexed: Indexed,
    /// The newer generation comes first.
    recent: Mutex<[HashMap<Object, Lately>; 2]>,
}

/// What was last seen of an object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lately {
    Read,
    NotRead,
    Uploaded,
}

impl L2 {
    /// Sends nothing.
    pub fn open(
        uri: &str,
        deadline: Duration,
        credentials: &Credentials,
    ) -> Result<Arc<Self>, Error> {
        describe_counter!("ringcache_l2_reads_total", "Pages looked for in the L2 bucket");
        describe_counter!("ringcache_l2_uploads_total", "Pages offered to the L2 bucket");
        describe_counter!("ringcache_l2_uploaded_bytes_total", "Bytes written to the L2 bucket");
        describe_gauge!("ringcache_l2_healthy", "0 while the L2 bucket is passed over");
        for result in ["hit", "miss", "damaged", "failed", "skipped"] {
            counter!("ringcache_l2_reads_total", "result" => result).absolute(0);
        }
        Ok(Arc::new(Self {
            bucket: Bucket::open(uri, deadline * UPLOAD_PATIENCE, credentials)?,
            deadline,
            reads: Breaker::new("read"),
            uploads: Uploads::new(),
            indexed: Indexed::default(),
            recent: Mutex::default(),
        }))
    }

    /// Fills `into` with this part of the page, verified, and says from which object. `older` is its
    /// name in earlier releases, which counts if `is_own` accepts the Unix second of its upload.
    pub async fn read<'a>(
        &self,
        object: &'a Object,
        older: Option<&'a Object>,
        is_own: impl Fn(u64) -> bool,
        within: &Range<usize>,
        into: &mut [u8],
    ) -> Option<&'a Object> {
        let get = |it: &'a Object| async move {
            let found = self.ask(self.bucket.get(&it.name, it.span(within))).await?;
            Ok(found.map(|(fetched, written)| (it, fetched, written)))
        };
        let get_older = async { get(older?).await.ok()? };
        let found = match tokio::join!(biased; get(object), get_older) {
            (Ok(None), older) => Ok(older.filter(|(.., written)| is_own(*written))),
            (found, _) => found,
        };
        let (result, found) = match found {
            Ok(Some((it, fetched, _))) if it.decode(within, &fetched, into) => ("hit", Some(it)),
            Ok(Some((it, ..))) => {
                let (bucket, name) = (self.bucket.uri(), &it.name);
                tracing::warn!("{bucket}{name} is damaged, so the origin is read");
                ("damaged", None)
            }
            Ok(None) => ("miss", None),
            Err(result) => (result, None),
        };
        counter!("ringcache_l2_reads_total", "result" => result).increment(1);
        self.remember(object, if found.is_some() { Lately::Read } else { Lately::NotRead });
        found
    }

    /// Whether the page's last fetch was answered from here.
    pub fn supplied(&self, object: &Object) -> bool {
        self.recall(object) == Some(Lately::Read)
    }

    /// Whether the bucket, after any upload in progress, lacks the page and would take it.
    pub async fn wants(&self, object: &Object) -> bool {
        self.uploaded(object).await;
        self.uploads.are_open()
            && (self.ask(self.bucket.length(&object.name)).await)
                .is_ok_and(|length| length != Some(object.length() as u64))
    }

    /// `None` if there is no such object. The error is a metric's label.
    async fn ask<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, &'static str> {
        if !self.reads.admits(Instant::now()) {
            return Err("skipped");
        }
        let cause = match tokio::time::timeout(self.deadline, call).await {
            // "Changed" is an object that ends before the part that was asked for.
            Ok(Err(error)) if !matches!(error.kind, ErrorKind::NotFound | ErrorKind::Changed) => {
                error.message
            }
            Ok(answer) => {
                self.reads.succeeded();
                return Ok(answer.ok());
            }
            Err(_) => format!("{} did not answer within {:?}", self.bucket.uri(), self.deadline),
        };
        self.reads.failed(Instant::now(), &cause);
        Err("failed")
    }

    fn remember(&self, object: &Object, lately: Lately) {
        let [newer, older] = &mut *self.recent.lock();
        if newer.len() == REMEMBERED_PAGES {
            *older = std::mem::take(newer);
        }
        newer.insert(object.clone(), lately);
    }

    fn recall(&self, object: &Object) -> Option<Lately> {
        self.recent.lock().iter().find_map(|generation| generation.get(object).copied())
    }
}
