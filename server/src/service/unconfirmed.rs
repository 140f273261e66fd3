//! A handle's pages that its readers have had, and that are kept only once the origin confirms that
//! it still has their version. This decides when to ask. No I/O.

use std::sync::Arc;
use std::time::Duration;

use ringcache_engine::Page;
use ringcache_origin::{Error, ErrorKind};
use tokio::time::Instant;

use super::fetch::Fetch;
use crate::budget::Permit;

/// A stream asks once for so many bytes, whatever its pace.
pub(super) const CONFIRM_BYTES: u64 = 32 << 20;
/// A stream that is not read for so long has stopped.
pub(super) const IDLE_AFTER: Duration = Duration::from_secs(30);
/// Pages that are used again are worth a call of their own, but not one each.
const REUSE_WAITS: Duration = Duration::from_secs(1);
/// For so long after a check that failed, a stream keeps nothing.
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Waiting {
    pub fetch: Arc<Fetch>,
    pub page: Page,
    pub _room: Permit,
}

#[derive(Default)]
pub(super) struct Unconfirmed {
    pub pages: Vec<Waiting>,
    /// When the first of them arrived.
    since: Option<Instant>,
    fetched_bytes: u64,
    /// Asked for, whatever else holds.
    is_due: bool,
    pub runs: usize,
    pub is_closed: bool,
    failure: Option<(Instant, Error)>,
}

impl Unconfirmed {
    /// `length` is the file's.
    pub fn add(&mut self, waiting: Waiting, length: u64) {
        let before = self.fetched_bytes;
        self.fetched_bytes += waiting.fetch.bytes() as u64;
        self.is_due |= self.fetched_bytes / CONFIRM_BYTES > before / CONFIRM_BYTES
            || (before < length && length <= self.fetched_bytes);
        self.since.get_or_insert_with(Instant::now);
        self.pages.push(waiting);
    }

    pub fn hurry(&mut self) {
        self.is_due = !self.pages.is_empty();
    }

    pub fn note_reuse(&mut self) {
        self.is_due |= self.age() >= REUSE_WAITS;
    }

    pub fn is_due(&self) -> bool {
        self.is_due || (self.is_closed && self.runs == 0)
    }

    pub fn age(&self) -> Duration {
        self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn take(&mut self) -> Vec<Waiting> {
        (self.is_due, self.since) = (false, None);
        std::mem::take(&mut self.pages)
    }

    pub fn note_check(&mut self, outcome: &Result<(), Error>) {
        self.failure = outcome.clone().err().map(|error| (Instant::now(), error));
    }

    /// Whether a page that is fetched now is likely to be confirmed.
    pub fn may_keep(&self) -> bool {
        let failure = self.failure.as_ref();
        failure.is_none_or(|(at, it)| it.kind != ErrorKind::Changed && at.elapsed() > RETRY_AFTER)
    }
}
