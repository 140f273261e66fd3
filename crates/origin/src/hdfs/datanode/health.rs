//! What all files' reads have learnt of each DataNode.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const AVOID_DEAD_FOR: Duration = Duration::from_secs(60);
const AVOID_SLOW_FOR: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Health {
    /// Until when.
    avoided: Mutex<HashMap<String, Instant>>,
}

impl Health {
    pub fn is_avoided(&self, address: &str) -> bool {
        self.avoided.lock().get(address).is_some_and(|&until| Instant::now() < until)
    }

    /// A refusal or a bad checksum is about one block, and says nothing against its DataNode.
    pub fn note<T>(&self, address: &str, outcome: io::Result<T>) -> io::Result<T> {
        use io::ErrorKind::{InvalidData, Other};
        if outcome.as_ref().is_err_and(|error| !matches!(error.kind(), InvalidData | Other)) {
            self.avoid(address, AVOID_DEAD_FOR);
        }
        outcome
    }

    pub fn note_slow(&self, address: &str) {
        self.avoid(address, AVOID_SLOW_FOR);
    }

    fn avoid(&self, address: &str, time: Duration) {
        let (mut avoided, now) = (self.avoided.lock(), Instant::now());
        avoided.retain(|_, until| now < *until);
        let until = avoided.entry(address.into()).or_insert(now);
        *until = (now + time).max(*until);
    }
}
