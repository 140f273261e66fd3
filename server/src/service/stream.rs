//! A handle's way to the origin: its reader, and the checks that what it read is the version's.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_origin::{Error, ErrorKind, Reader};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

/// Of origins other than HDFS. Each may hold a descriptor, so further handles open one for each fetch.
pub(super) const MAX_KEPT_READERS: usize = 512;
/// Between a stream's checks, while nobody waits for one.
const CHECK_EVERY: Duration = Duration::from_millis(100);
/// Pages hold memory while they wait for a check, and HDFS's own stream needs no NameNode.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// For so long after a check that failed, a stream keeps nothing.
const RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Stream {
    reader: tokio::sync::Mutex<Option<KeptReader>>,
    /// When the last check that passed began. Held during a check, so that fetches share it.
    confirmed: tokio::sync::Mutex<Option<Instant>>,
    failed: Mutex<Option<(Instant, Error)>>,
    hurry: Notify,
}

struct KeptReader {
    reader: Arc<dyn Reader>,
    _room: Option<OwnedSemaphorePermit>,
}

impl Stream {
    /// The reader that `bind` gave at first, if there was `room` to keep it.
    pub async fn reader(
        &self,
        room: &Arc<Semaphore>,
        bind: impl Future<Output = Result<Arc<dyn Reader>, Error>>,
    ) -> Result<Arc<dyn Reader>, Error> {
        let mut kept = self.reader.lock().await;
        if let Some(kept) = &*kept {
            return Ok(kept.reader.clone());
        }
        let reader = bind.await?;
        let _room = match reader.needs_confirmation() {
            true => None,
            false => match room.clone().try_acquire_owned() {
                Ok(room) => Some(room),
                Err(_) => return Ok(reader),
            },
        };
        Ok(kept.insert(KeptReader { reader, _room }).reader.clone())
    }

    /// Whether a page that is fetched now is likely to be confirmed.
    pub fn may_keep(&self) -> bool {
        self.failure().is_none()
    }

    /// Somebody waits for the next check.
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    /// Succeeds if all that `reader` has given so far is the version's.
    pub async fn confirm(&self, reader: &dyn Reader) -> Result<(), Error> {
        let read_ended = Instant::now();
        let mut confirmed = self.confirmed.lock().await;
        if confirmed.is_some_and(|began| began > read_ended) {
            return Ok(());
        }
        self.failure().map_or(Ok(()), Err)?;
        if let Some(began) = *confirmed {
            let _ = timeout_at(began + CHECK_EVERY, self.hurry.notified()).await;
        }
        let began = Instant::now();
        let outcome = timeout(CHECK_TIMEOUT, reader.confirm()).await.unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::Unavailable,
                "the origin did not confirm the version in time",
            ))
        });
        match &outcome {
            Ok(()) => *confirmed = Some(began),
            Err(error) => *self.failed.lock() = Some((Instant::now(), error.clone())),
        }
        outcome
    }

    /// Checks again after a failure, with all of the origin's deadline.
    pub async fn recover(&self, reader: &dyn Reader) -> Result<(), Error> {
        reader.confirm().await?;
        *self.failed.lock() = None;
        Ok(())
    }

    fn failure(&self) -> Option<Error> {
        let failed = self.failed.lock();
        let (at, error) = failed.as_ref()?;
        (error.kind == ErrorKind::Changed || at.elapsed() < RETRY_AFTER).then(|| error.clone())
    }
}
