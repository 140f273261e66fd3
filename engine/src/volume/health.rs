use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

/// This many errors or missed deadlines within the window take a disk out. Successes between them
/// do not excuse it: a frozen file system still reads. Bad checksums do not count, as each
/// costs only a refetch.
const MAX_FAILURES: usize = 3;
const WINDOW: Duration = Duration::from_secs(30);

pub(crate) struct Health {
    name: String,
    recent_failures: Mutex<VecDeque<Instant>>,
    /// Why the disk is out.
    problem: watch::Sender<Option<String>>,
    errors: AtomicU64,
}

impl Health {
    pub fn new(name: String) -> Self {
        let problem = watch::Sender::default();
        Self { name, recent_failures: Mutex::default(), problem, errors: AtomicU64::new(0) }
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.borrow().clone()
    }

    pub fn is_out(&self) -> bool {
        self.problem.borrow().is_some()
    }

    pub fn errors(&self) -> u64 {
        self.errors.load(Relaxed)
    }

    pub fn record_failure(&self, problem: &str, at_once: bool) {
        self.errors.fetch_add(1, Relaxed);
        let mut recent = self.recent_failures.lock();
        recent.retain(|failure| failure.elapsed() < WINDOW);
        recent.push_back(Instant::now());
        if at_once || recent.len() >= MAX_FAILURES {
            recent.clear();
            self.take_out(problem);
        }
    }

    pub fn take_out(&self, problem: &str) {
        let first = self
            .problem
            .send_if_modified(|held| held.is_none() && held.replace(problem.to_owned()).is_none());
        if first {
            tracing::error!(
                "cache disk {:?} is out: {problem}. Its reads go to the origin until it recovers",
                self.name
            );
        }
    }

    pub fn bring_back(&self) {
        self.recent_failures.lock().clear();
        self.problem.send_replace(None);
        tracing::info!("cache disk {:?} is back", self.name);
    }

    pub async fn until_out(&self) {
        let _ = self.problem.subscribe().wait_for(Option::is_some).await;
    }

    /// Abandons `work` if the disk goes out, since what it waits for may then never come.
    pub async fn unless_out<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        if self.is_out() {
            return None;
        }
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.until_out() => None,
        }
    }
}
