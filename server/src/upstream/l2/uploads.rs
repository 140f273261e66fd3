//! Pages on their way to the bucket. Each is a copy, so a slow bucket holds none of the arena.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use metrics::counter;
use parking_lot::Mutex;
use ringcache_origin::Bucket;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::breaker::Breaker;
use super::format::Object;
use super::index::Index;
use super::recent::{Recent, Seen};

const MAX_WAITING_BYTES: usize = 32 << 20;
/// What a waiting upload takes beside its bytes.
const TASK_BYTES: usize = 4 << 10;
const AT_ONCE: usize = 16;

/// Gives the URI of the page's file, or `None` once the page must not be uploaded.
pub(crate) trait Uploader: Fn() -> Option<String> + Send + Sync + 'static {}

impl<T: Fn() -> Option<String> + Send + Sync + 'static> Uploader for T {}

pub(crate) struct Uploads {
    pub(super) index: Index,
    bucket: Arc<Bucket>,
    recent: Arc<Recent>,
    runtime: Handle,
    room: Arc<Semaphore>,
    turns: Semaphore,
    breaker: Breaker,
    /// Each channel closes when its upload ends.
    pending: Mutex<HashMap<Object, watch::Receiver<()>>>,
}

impl Uploads {
    pub(super) fn new(bucket: Arc<Bucket>, recent: Arc<Recent>, runtime: Handle) -> Self {
        for result in ["stored", "failed", "dropped"] {
            counter!("ringcache_l2_uploads_total", "result" => result).absolute(0);
        }
        counter!("ringcache_l2_uploaded_bytes_total").absolute(0);
        Self {
            index: Index::new(bucket.clone()),
            bucket,
            recent,
            runtime,
            room: Arc::new(Semaphore::new(MAX_WAITING_BYTES)),
            turns: Semaphore::new(AT_ONCE),
            breaker: Breaker::new("upload"),
            pending: Mutex::default(),
        }
    }

    /// Returns once those that have begun have ended, and holds up no later one.
    pub async fn wait_for_pending(&self) {
        let pending: Vec<_> = self.pending.lock().values().cloned().collect();
        for mut upload in pending {
            let _closed = upload.changed().await;
        }
    }

    pub fn are_accepted(&self) -> bool {
        !self.breaker.is_open(Instant::now())
    }

    /// Uploads the page in the background if there is room.
    pub fn offer(self: &Arc<Self>, object: Object, page: &[u8], by: impl Uploader) {
        match self.room.clone().try_acquire_many_owned(cost(&object)) {
            Ok(room) => self.upload(object, page, by, room),
            Err(_) => count("dropped"),
        }
    }

    /// As [`Self::offer`], but waits for room.
    pub async fn offer_waiting(self: &Arc<Self>, object: Object, page: &[u8], by: impl Uploader) {
        if let Ok(room) = self.room.clone().acquire_many_owned(cost(&object)).await {
            self.upload(object, page, by, room);
        }
    }

    pub fn is_pending(&self, object: &Object) -> bool {
        self.pending.lock().contains_key(object)
    }

    fn upload(
        self: &Arc<Self>,
        object: Object,
        page: &[u8],
        by: impl Uploader,
        room: OwnedSemaphorePermit,
    ) {
        let (ongoing, ended) = watch::channel(());
        let mut pending = self.pending.lock();
        if pending.contains_key(&object) {
            return;
        }
        pending.insert(object.clone(), ended);
        drop(pending);
        let (uploads, bytes) = (self.clone(), object.encode(page));
        self.runtime.spawn(async move {
            count(uploads.put(&object, bytes, by).await);
            uploads.pending.lock().remove(&object);
            drop((ongoing, room));
        });
    }

    /// Gives a metric's label.
    async fn put(&self, object: &Object, bytes: Vec<u8>, by: impl Uploader) -> &'static str {
        let Self { turns, breaker, .. } = self;
        let _turn = turns.acquire().await;
        // A purge either is seen here, or finds this upload pending and waits for it.
        let Some(uri) = by().filter(|_| breaker.admits(Instant::now())) else { return "dropped" };
        let stored = async {
            self.index.add(&uri, object.version).await?;
            self.bucket.put(&object.name, bytes).await
        };
        if let Err(error) = stored.await {
            breaker.failed(Instant::now(), &error.message);
            return "failed";
        }
        breaker.succeeded();
        self.recent.set(object, Seen::Uploaded);
        counter!("ringcache_l2_uploaded_bytes_total").increment(object.length() as u64);
        "stored"
    }

    /// Returns once the object's upload, if it has one, has ended.
    pub async fn wait_for(&self, object: &Object) {
        let pending = self.pending.lock().get(object).cloned();
        if let Some(mut upload) = pending {
            let _closed = upload.changed().await;
        }
    }

    /// Returns once every upload so far has ended.
    pub async fn drain(&self) {
        let _all = self.room.acquire_many(MAX_WAITING_BYTES as u32).await;
    }
}

fn cost(object: &Object) -> u32 {
    (object.length() + TASK_BYTES) as u32
}

fn count(result: &'static str) {
    counter!("ringcache_l2_uploads_total", "result" => result).increment(1);
}
