use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// This many errors or missed deadlines within the window take a disk offline. Successes between them
/// do not excuse it: a frozen file system still reads. Bad checksums do not count, as each
/// costs only a refetch.
const MAX_FAILURES: usize = 3;
const WINDOW: Duration = Duration::from_secs(30);
pub(crate) const LEAVING: &str = "it is being removed or resized";

pub(crate) struct Health {
    name: String,
    recent_failures: Mutex<VecDeque<Instant>>,
    /// Why the disk is offline.
    problem: Mutex<Option<String>>,
    /// Not a `watch`, which wakes its waiters in random order: a simulation must repeat.
    went_offline: Notify,
    errors: AtomicU64,
    /// Offline for good. It changes under the lock of `problem`.
    removed: AtomicBool,
}

impl Health {
    pub fn new(name: String) -> Self {
        let (recent_failures, problem, went_offline, errors, removed) = Default::default();
        Self { name, recent_failures, problem, went_offline, errors, removed }
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    pub fn is_offline(&self) -> bool {
        self.problem.lock().is_some()
    }

    pub fn errors(&self) -> u64 {
        self.errors.load(Relaxed)
    }

    pub fn record_failure(&self, problem: &str) {
        self.errors.fetch_add(1, Relaxed);
        let mut recent = self.recent_failures.lock();
        recent.retain(|failure| failure.elapsed() < WINDOW);
        recent.push_back(Instant::now());
        if recent.len() >= MAX_FAILURES {
            recent.clear();
            self.take_offline(problem);
        }
    }

    pub fn take_offline(&self, problem: &str) {
        let mut held = self.problem.lock();
        if held.is_none() {
            *held = Some(problem.to_owned());
            drop(held);
            self.went_offline.notify_waiters();
            tracing::error!(
                "cache disk {:?} is offline: {problem}. Its reads go to the origin until it recovers",
                self.name
            );
        }
    }

    pub fn bring_online(&self) {
        self.recent_failures.lock().clear();
        if self.problem.lock().take_if(|_| !self.is_removed()).is_some() {
            tracing::info!("cache disk {:?} is back online", self.name);
        }
    }

    pub fn remove(&self) {
        let mut problem = self.problem.lock();
        self.removed.store(true, Relaxed);
        *problem = Some(LEAVING.into());
        self.went_offline.notify_waiters();
    }

    pub fn is_removed(&self) -> bool {
        self.removed.load(Relaxed)
    }

    pub async fn until_offline(&self) {
        let went_offline = self.went_offline.notified();
        if !self.is_offline() {
            went_offline.await;
        }
    }

    /// Abandons `work` if the disk goes offline, since what it waits for may then never come.
    pub async fn unless_offline<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        if self.is_offline() {
            return None;
        }
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.until_offline() => None,
        }
    }
}
