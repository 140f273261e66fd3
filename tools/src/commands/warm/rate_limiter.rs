use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

/// A refund may bring the next turn forward, so a waiter looks again this often.
const RECHECK_INTERVAL: Duration = Duration::from_millis(5);

/// Spaces requests out so that they load no more than a rate.
pub struct RateLimiter {
    bytes_per_second: f64,
    next_turn: Cell<Instant>,
    queue: Mutex<()>,
}

impl RateLimiter {
    pub fn new(bytes_per_second: u64) -> Self {
        let next_turn = Cell::new(Instant::now());
        Self { bytes_per_second: bytes_per_second as f64, next_turn, queue: Mutex::new(()) }
    }

    /// A tenth of a second's worth, so that bursts are short.
    pub fn request_bytes(&self) -> u64 {
        (self.bytes_per_second / 10.0) as u64
    }

    pub async fn take(&self, bytes: u64) {
        let _first = self.queue.lock().await;
        while let Some(wait) = self.next_turn.get().checked_duration_since(Instant::now()) {
            tokio::time::sleep(wait.min(RECHECK_INTERVAL)).await;
        }
        // Timers are coarse: a turn that was overslept by a little is not lost.
        let start = self.next_turn.get().max(Instant::now() - RECHECK_INTERVAL);
        self.next_turn.set(start + self.time_for(bytes));
    }

    /// For bytes that turned out to be on disk already.
    pub fn refund(&self, bytes: u64) {
        self.next_turn.update(|turn| turn.checked_sub(self.time_for(bytes)).unwrap_or(turn));
    }

    fn time_for(&self, bytes: u64) -> Duration {
        Duration::from_secs_f64(bytes as f64 / self.bytes_per_second)
    }
}
