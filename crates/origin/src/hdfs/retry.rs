//! The deadline and the retries around every HDFS call.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long failures that show no sign of passing are retried.
const BRIEF_PATIENCE: Duration = Duration::from_secs(2);

/// One attempt's error. Its message gives the cause; [`retry`] adds the file's name.
#[derive(Debug)]
pub(crate) struct Failure {
    pub kind: ErrorKind,
    pub cause: String,
    /// HDFS is there but cannot answer yet, as in a failover: worth the whole deadline.
    pub passing: bool,
}

impl Failure {
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), passing: false }
    }

    pub fn unavailable(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, cause)
    }

    pub fn passing(cause: impl Into<String>) -> Self {
        Self { passing: true, ..Self::unavailable(cause) }
    }

    pub fn changed() -> Self {
        Self::new(ErrorKind::Changed, "")
    }

    pub fn of(self, name: &str) -> Error {
        Error::new(self.kind, format!("{name}: {}", self.cause))
    }
}

/// The state of one call, for attempts that borrow a buffer and so cannot go through [`retry`].
pub(super) struct Retries<'a> {
    name: &'a str,
    deadline: Duration,
    ends: Instant,
    patience_ends: Instant,
    pause: Duration,
    last_cause: Option<String>,
}

impl<'a> Retries<'a> {
    pub fn new(name: &'a str, deadline: Duration) -> Self {
        let now = Instant::now();
        let (ends, patience_ends) = (now + deadline, now + BRIEF_PATIENCE);
        Self { name, deadline, ends, patience_ends, pause: FIRST_PAUSE, last_cause: None }
    }

    /// The call's result, or `None`, after a pause, if it should be attempted again.
    pub async fn attempt<T>(
        &mut self,
        attempt: impl Future<Output = Result<T, Failure>>,
    ) -> Option<Result<T, Error>> {
        let failure = match timeout_at(self.ends, attempt).await {
            Ok(Ok(value)) => return Some(Ok(value)),
            Ok(Err(failure)) => failure,
            Err(_) => return Some(Err(self.too_late())),
        };
        if failure.kind == ErrorKind::Changed {
            return Some(Err(Error::changed(self.name)));
        }
        let now = Instant::now();
        if failure.passing {
            self.patience_ends = now + BRIEF_PATIENCE;
        }
        if failure.kind != ErrorKind::Unavailable || now > self.patience_ends {
            return Some(Err(failure.of(self.name)));
        }
        tracing::debug!(file = self.name, cause = failure.cause, "retrying");
        self.last_cause = Some(failure.cause);
        let pause = self.pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        if now + pause >= self.ends {
            return Some(Err(self.too_late()));
        }
        sleep(pause).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        None
    }

    fn too_late(&self) -> Error {
        let Self { name, deadline, last_cause, .. } = self;
        let cause = last_cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
        let message = format!("{name}: HDFS did not answer within {deadline:?}{cause}");
        Error::new(ErrorKind::Unavailable, message)
    }
}

/// Repeats `attempt` while HDFS is unavailable. `name` is what errors call the file.
pub(super) async fn retry<T, F: Future<Output = Result<T, Failure>>>(
    name: &str,
    deadline: Duration,
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    let mut retries = Retries::new(name, deadline);
    loop {
        if let Some(result) = retries.attempt(attempt()).await {
            return result;
        }
    }
}

impl From<Failure> for std::io::Error {
    fn from(failure: Failure) -> Self {
        Self::other(failure.cause)
    }
}
