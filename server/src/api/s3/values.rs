//! Tags, times and query parameters, as S3 writes them.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hyper::Uri;

/// The last second of the year 9999, past which HTTP has no dates.
const LAST_SECOND: u64 = 253_402_300_799;

/// Without quotes. It has the form of a multipart upload's, or clients would take it for an MD5.
pub(super) fn etag(version: [u8; 16]) -> String {
    format!("{}-1", hex::encode(version))
}

/// In whole seconds, so that a listing and a header agree.
pub(super) fn modified(milliseconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(LAST_SECOND.min(milliseconds / 1000))
}

pub(super) fn parameters(uri: &Uri) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}

pub(super) fn parameter<'a>(uri: &'a Uri, name: &str) -> Option<Cow<'a, str>> {
    parameters(uri).find_map(|(key, value)| (key == name).then_some(value))
}
