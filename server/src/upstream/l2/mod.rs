//! A bucket that nodes share, between their disks and the origins. Nothing depends on it: a page
//! that is missing, damaged or late there comes from the origin.

mod breaker;
mod format;
mod index;
mod recent;
mod uploads;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics::{counter, describe_counter, describe_gauge};
use ringcache_origin::{Bucket, Credentials, Error, ErrorKind};
use tokio::runtime::Handle;

use self::breaker::Breaker;
pub(crate) use self::format::Object;
use self::format::Version;
use self::recent::{Recent, Seen};
use self::uploads::Uploads;

/// Nobody's query waits for an upload, so one may take this many times as long as a read.
const UPLOAD_TIMEOUT_FACTOR: u32 = 5;

pub(crate) struct L2 {
    pub uploads: Arc<Uploads>,
    bucket: Arc<Bucket>,
    deadline: Duration,
    reads: Breaker,
    recent: Arc<Recent>,
}

impl L2 {
    /// Sends nothing.
    pub fn open(
        uri: &str,
        deadline: Duration,
        credentials: &Credentials,
        runtime: Handle,
    ) -> Result<Arc<Self>, Error> {
        describe_counter!("ringcache_l2_reads_total", "Pages looked for in the L2 bucket");
        describe_counter!("ringcache_l2_uploads_total", "Pages offered to the L2 bucket");
        describe_counter!("ringcache_l2_uploaded_bytes_total", "Bytes written to the L2 bucket");
        describe_gauge!("ringcache_l2_healthy", "0 while the L2 bucket is passed over");
        for result in ["hit", "miss", "damaged", "failed", "skipped"] {
            counter!("ringcache_l2_reads_total", "result" => result).absolute(0);
        }
        let bucket = Arc::new(Bucket::open(uri, deadline * UPLOAD_TIMEOUT_FACTOR, credentials)?);
        let recent = Arc::new(Recent::new());
        let uploads = Arc::new(Uploads::new(bucket.clone(), recent.clone(), runtime));
        Ok(Arc::new(Self { uploads, bucket, deadline, reads: Breaker::new("read"), recent }))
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
            let found = self.call(self.bucket.get(&it.name, it.span(within))).await?;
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
        self.recent.set(object, if found.is_some() { Seen::Read } else { Seen::NotRead });
        found
    }

    /// Whether the bucket, after any upload in progress, lacks the page and would take it.
    pub async fn wants(&self, object: &Object) -> bool {
        self.uploads.wait_for(object).await;
        self.uploads.are_accepted()
            && (self.call(self.bucket.length(&object.name)).await)
                .is_ok_and(|length| length != Some(object.length() as u64))
    }

    /// Whether the page's last fetch missed here, and its upload was not taken up.
    pub fn passed_over(&self, object: &Object) -> bool {
        !self.uploads.is_pending(object) && self.recent.is(object, Seen::NotRead)
    }

    /// Deletes the pages of these versions, and of all that any node uploaded under these URIs.
    /// Returns how many there were. The store must have purged them, which stops new uploads.
    pub async fn purge(&self, uris: &[String], versions: HashSet<Version>) -> Result<u64, Error> {
        self.uploads.wait_for_pending().await;
        self.uploads.index.purge(uris, versions).await
    }

    /// `None` if there is no such object. The error is a metric's label.
    async fn call<T>(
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
}
