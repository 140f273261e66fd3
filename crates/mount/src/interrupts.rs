//! Lets a signal end a wait for the server. Without an answer, not even SIGKILL ends the caller.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use fuser::{Errno, RequestId};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The kernel reports every signal, also one that a program handles, and few expect EINTR from a file.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Interrupts(Mutex<HashMap<u64, Arc<Notify>>>);

impl Interrupts {
    pub async fn allow<T>(
        &self,
        request: RequestId,
        work: impl Future<Output = Result<T, Errno>>,
    ) -> Result<T, Errno> {
        let mut is_listed = false;
        let interrupted = async {
            let signal = self.0.lock().entry(request.0).or_default().clone();
            is_listed = true;
            signal.notified().await;
            tokio::time::sleep(GRACE).await;
        };
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            () = interrupted => Err(Errno::EINTR),
        };
        if is_listed {
            self.0.lock().remove(&request.0);
        }
        outcome
    }

    /// With EAGAIN it is called again, if the request is still unanswered.
    pub fn interrupt(&self, request: RequestId) -> Result<(), Errno> {
        self.0.lock().get(&request.0).map(|signal| signal.notify_one()).ok_or(Errno::EAGAIN)
    }
}
