use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use ringcache_origin::{FileVersion, OriginPath};
use ringcache_protocol::ByteRange;

use super::read_ahead::ReadAhead;
use super::stream::Stream;
use super::users::User;
use crate::rules::FilePolicy;
use crate::upstream::Upstream;

/// One user's handle on one version.
pub(crate) struct OpenFile {
    pub version: FileVersion,
    /// False when its bytes only pass through.
    pub cached: bool,
    pub page_bytes: u64,
    pub file: ringcache_engine::File,
    pub(super) policy: FilePolicy,
    pub(super) upstream: Arc<Upstream>,
    pub(super) path: OriginPath,
    pub(super) user: Arc<User>,
    pub(super) ahead: ReadAhead,
    pub(super) stream: Stream,
    pub(super) plain_id_misses: AtomicU32,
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

    /// Each range is cut at the end of the file.
    pub fn pieces<'a>(
        &self,
        ranges: &'a [ByteRange],
    ) -> impl Iterator<Item = Piece> + Clone + use<'a> {
        let (length, page_bytes) = (self.version.length, self.page_bytes);
        ranges.iter().zip(0..).flat_map(move |(range, range_number)| {
            let (start, end) =
                (range.offset, range.offset.saturating_add(range.length).min(length));
            let pages =
                if start < end { start / page_bytes..end.div_ceil(page_bytes) } else { 0..0 };
            pages.map(move |page| {
                let page_start = page * page_bytes;
                let offset = start.max(page_start);
                let within =
                    (offset - page_start) as usize..(end - page_start).min(page_bytes) as usize;
                Piece { range_number, offset, page: page as u32, within }
            })
        })
    }
}
