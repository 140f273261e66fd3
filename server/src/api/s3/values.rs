//! Tags, times, text and query parameters, as S3 writes them.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use hyper::Uri;
use s3s::dto::{Timestamp, TimestampFormat};

/// The years 1 to 9999, outside which clients have no dates.
const FIRST_SECOND: i64 = -62_135_596_800;
const LAST_SECOND: i64 = 253_402_300_799;

/// Without quotes. It has the form of a multipart upload's, or clients would take it for an MD5.
pub(super) fn etag(version: [u8; 16]) -> String {
    format!("{}-1", hex::encode(version))
}

/// In whole seconds, so that a listing and a header agree. `name` is for the log.
pub(super) fn modified(name: &str, milliseconds: u64) -> Timestamp {
    let exact = milliseconds.cast_signed().div_euclid(1000);
    let seconds = exact.clamp(FIRST_SECOND, LAST_SECOND);
    if seconds != exact {
        tracing::warn!("S3 has no date for the time of {name:?}, @{exact}, and gives the nearest");
    }
    let distance = Duration::from_secs(seconds.unsigned_abs());
    Timestamp::from(if seconds < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance })
}

pub(super) fn http_date(time: &Timestamp) -> String {
    let mut text = Vec::new();
    time.format(TimestampFormat::HttpDate, &mut text).expect("a year of four digits");
    String::from_utf8(text).expect("a date is text")
}

/// s3s knows the years before 1970, and `httpdate` the older forms.
pub(super) fn parse_http_date(text: &str) -> Option<Timestamp> {
    let older = || httpdate::parse_http_date(text).ok().map(Timestamp::from);
    Timestamp::parse(TimestampFormat::HttpDate, text).ok().or_else(older)
}

/// XML has no way to write most control characters, and a parser refuses the whole document.
pub(super) fn fits_xml(text: &str) -> bool {
    !text.contains(is_not_xml)
}

pub(super) fn in_xml(text: &str) -> String {
    text.replace(is_not_xml, "\u{fffd}")
}

fn is_not_xml(letter: char) -> bool {
    matches!(letter, '\0'..'\t' | '\x0b' | '\x0c' | '\x0e'..' ' | '\u{fffe}' | '\u{ffff}')
}

pub(super) fn parameters(uri: &Uri) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}

pub(super) fn parameter<'a>(uri: &'a Uri, name: &str) -> Option<Cow<'a, str>> {
    parameters(uri).find_map(|(key, value)| (key == name).then_some(value))
}
