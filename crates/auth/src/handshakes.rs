//! Connections that have yet to prove themselves are few and get little time, so that they can
//! neither take much memory nor keep known callers out for long.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

const MAX_HANDSHAKES: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT_WHEN_FULL: Duration = Duration::from_secs(2);
const CHECK: Duration = Duration::from_millis(250);

pub(crate) struct HandshakeLimiter(Arc<Semaphore>);

impl Default for HandshakeLimiter {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_HANDSHAKES)))
    }
}

impl HandshakeLimiter {
    pub async fn acquire(&self) -> HandshakePermit {
        let permit = self.0.clone().acquire_owned().await.ok();
        HandshakePermit { permit, since: Instant::now() }
    }
}

/// One connection's permit. Drop it once the caller is known.
pub struct HandshakePermit {
    permit: Option<OwnedSemaphorePermit>,
    since: Instant,
}

/// Takes no room, and has only the deadline.
impl Default for HandshakePermit {
    fn default() -> Self {
        Self { permit: None, since: Instant::now() }
    }
}

impl HandshakePermit {
    /// `None` if the connection's time runs out first.
    pub async fn within<T>(&self, step: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = step => Some(done),
            () = self.expired() => None,
        }
    }

    pub async fn expired(&self) {
        let is_full =
            || self.permit.as_ref().is_some_and(|it| it.semaphore().available_permits() == 0);
        tokio::time::sleep_until(self.since + TIMEOUT_WHEN_FULL).await;
        while self.since.elapsed() < TIMEOUT && !is_full() {
            tokio::time::sleep(CHECK).await;
        }
    }
}
