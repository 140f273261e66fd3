use std::time::Duration;

/// Start from the default and set fields.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The pause between reads of a log that had nothing more.
    pub poll_interval: Duration,
    /// Memory for recent events, over all nameservices.
    pub backlog_bytes: usize,
    /// A watcher behind the backlog is served from the NameNode, up to this many transactions back.
    pub catch_up_transactions: u64,
    pub watchers: usize,
    /// Watched prefixes and the directories above them, over all watchers.
    pub watched_paths: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_millis(50),
            backlog_bytes: 64 << 20,
            catch_up_transactions: 1_000_000,
            watchers: 1024,
            watched_paths: 4_000_000,
        }
    }
}
