use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Bytes that work in progress may hold. Whoever wants more waits, in order.
#[derive(Clone)]
pub(crate) struct Budget {
    free: Arc<Semaphore>,
    bytes: usize,
}

/// Given back when it is dropped.
pub(crate) type Permit = OwnedSemaphorePermit;

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(bytes)), bytes }
    }

    /// More than the whole budget takes just all of it. `None` once it is closed.
    pub async fn acquire(&self, bytes: usize) -> Option<Permit> {
        self.free.clone().acquire_many_owned(bytes.min(self.bytes) as u32).await.ok()
    }

    pub fn close(&self) {
        self.free.close();
    }

    pub fn is_unused(&self) -> bool {
        self.free.available_permits() == self.bytes
    }

    /// A waiter takes whatever comes free, so nothing is left while there is one.
    pub fn is_spent(&self) -> bool {
        self.free.available_permits() == 0
    }
}
