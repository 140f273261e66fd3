use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_origin::{FileVersion, OriginPath, Reader};
use ringcache_protocol::{ByteRange, Source};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::unconfirmed::Unconfirmed;
use super::users::User;
use crate::budget::Budget;
use crate::credits::Credit;
use crate::rules::FilePolicy;
use crate::upstream::Upstream;

/// With its place among the readers that may be kept, if it needs one.
type KeptReader = (Arc<dyn Reader>, Option<Credit>);

/// One user's binding to one version. Its fetches may outlive the handle's close.
pub(crate) struct OpenFile {
    pub version: FileVersion,
    /// Empty unless the open was presigned.
    pub etag: String,
    /// False when its bytes only pass through.
    pub cached: bool,
    /// Whether what is read goes to disk whatever admission says.
    pub(super) keeps_all: bool,
    pub page_bytes: u64,
    pub file: ringcache_engine::File,
    pub(super) policy: FilePolicy,
    pub(super) upstream: Arc<Upstream>,
    pub(super) path: OriginPath,
    pub(super) user: Arc<User>,
    pub(super) caller_context: Option<Arc<str>>,
    /// Made at its first miss.
    pub(super) fetching: OnceLock<Box<Fetching>>,
}

pub(super) struct Fetching {
    pub reader: tokio::sync::Mutex<Option<KeptReader>>,
    pub unconfirmed: Mutex<Unconfirmed>,
    pub unconfirmed_room: Budget,
    pub unconfirmed_changed: Notify,
    /// Held while its unconfirmed pages are checked.
    pub checking: tokio::sync::Mutex<()>,
    pub plain_id_misses: AtomicU32,
    /// When a reader last took bytes that were fetched for it.
    last_miss: Mutex<Instant>,
    /// Where they came from.
    pub last_source: Mutex<Source>,
}

/// The part of one range that lies in one page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub range_number: u32,
    /// In the file.
    pub offset: u64,
    pub page: u32,
    /// Within the page.
    pub within: Range<usize>,
}

impl Piece {
    /// In the file.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.within.len() as u64
    }

    /// What is left of it after its first `bytes`.
    pub fn skip(&mut self, bytes: usize) {
        self.offset += bytes as u64;
        self.within.start += bytes;
    }
}

/// Ranges, split at page boundaries and cut at the end of the file.
#[derive(Clone)]
pub(crate) struct Pieces<R> {
    ranges: R,
    length: u64,
    page_bytes: u64,
    range_number: usize,
    /// Of that range.
    done_bytes: u64,
}

impl<R: AsRef<[ByteRange]>> Iterator for Pieces<R> {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        loop {
            let range = self.ranges.as_ref().get(self.range_number)?;
            let offset = range.offset + self.done_bytes;
            let end = range.offset.saturating_add(range.length).min(self.length);
            if offset < end {
                let (page, start) = (offset / self.page_bytes, offset % self.page_bytes);
                let bytes = (end - offset).min(self.page_bytes - start);
                self.done_bytes += bytes;
                let (range_number, within) =
                    (self.range_number as u32, start as usize..(start + bytes) as usize);
                return Some(Piece { range_number, offset, page: page as u32, within });
            }
            (self.range_number, self.done_bytes) = (self.range_number + 1, 0);
        }
    }
}

impl OpenFile {
    pub fn uri(&self) -> String {
        self.upstream.uri_of(&self.path)
    }

    pub(super) fn page_start(&self, page: u32) -> u64 {
        u64::from(page) * self.page_bytes
    }

    /// The last page is short.
    pub fn page_length(&self, page: u32) -> usize {
        (self.version.length - self.page_start(page)).min(self.page_bytes) as usize
    }

    /// In the file.
    pub(super) fn page_range(&self, page: u32) -> Range<u64> {
        self.page_start(page)..self.page_start(page) + self.page_length(page) as u64
    }

    pub fn pieces<R>(&self, ranges: R) -> Pieces<R> {
        let (length, page_bytes) = (self.version.length, self.page_bytes);
        Pieces { ranges, length, page_bytes, range_number: 0, done_bytes: 0 }
    }

    pub(super) fn fetching(&self) -> &Fetching {
        self.fetching.get_or_init(|| {
            Box::new(Fetching {
                reader: Default::default(),
                unconfirmed: Default::default(),
                unconfirmed_room: self.upstream.unconfirmed.budget(usize::MAX),
                unconfirmed_changed: Default::default(),
                checking: Default::default(),
                plain_id_misses: Default::default(),
                last_miss: Instant::now().into(),
                last_source: Source::Origin.into(),
            })
        })
    }

    pub(super) fn update_unconfirmed(&self, change: impl FnOnce(&mut Unconfirmed)) {
        let Some(fetching) = self.fetching.get() else { return };
        let mut unconfirmed = fetching.unconfirmed.lock();
        change(&mut unconfirmed);
        if unconfirmed.is_due() {
            fetching.unconfirmed_changed.notify_one();
        }
    }

    pub(super) fn note_miss(&self) {
        *self.fetching().last_miss.lock() = Instant::now();
    }

    pub(super) fn idle_for(&self) -> Duration {
        self.fetching().last_miss.lock().elapsed()
    }
}
