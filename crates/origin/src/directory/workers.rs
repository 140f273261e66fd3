use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::{Error, ErrorKind};

/// Bounds the threads and buffers that a hung mount can hold.
const MAX_CALLS: usize = 32;

/// Runs blocking file calls off the runtime, under the deadline.
#[derive(Clone)]
pub(super) struct Workers {
    slots: Arc<Semaphore>,
    deadline: Duration,
}

impl Workers {
    pub fn new(deadline: Duration) -> Self {
        Self { slots: Arc::new(Semaphore::new(MAX_CALLS)), deadline }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let finished = tokio::time::timeout(self.deadline, async {
            let slot = self.slots.clone().acquire_owned().await;
            // The slot goes with the thread, which outlives a caller that gives up.
            tokio::task::spawn_blocking(move || (work(), slot).0).await
        });
        let cause = match finished.await {
            Ok(Ok(result)) => return result,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("the file system did not answer within {:?}", self.deadline),
        };
        Err(Error::new(ErrorKind::Unavailable, format!("{name}: {cause}")))
    }
}
