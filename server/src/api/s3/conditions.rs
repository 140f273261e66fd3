//! What a request's conditional and range headers select, by RFC 9110 and S3's reference.

use std::ops::Range;

use hyper::HeaderMap;
use hyper::header::{
    HeaderName, IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, IF_UNMODIFIED_SINCE, RANGE,
};
use s3s::dto::Timestamp;

use super::values::parse_http_date;

pub(super) struct Facts<'a> {
    /// Without quotes.
    pub etag: &'a str,
    /// In whole seconds, as clients were told it.
    pub modified: Timestamp,
    pub length: u64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Selected {
    Whole,
    Part(Range<u64>),
    NotModified,
    /// With the header that did not hold.
    Failed(&'static str),
    Unsatisfiable,
}

/// A date or a range that cannot be read is ignored, as are several ranges at once.
pub(super) fn select(headers: &HeaderMap, facts: &Facts) -> Selected {
    let text = |name: HeaderName| headers.get(name)?.to_str().ok();
    let date = |name| parse_http_date(text(name)?);
    let is_ours = |tag: &str| tag.trim_matches('"') == facts.etag;
    // `None` without the header.
    let matches = |name: HeaderName, weak_too: bool| {
        let lists = headers.get_all(&name).iter().filter_map(|value| value.to_str().ok());
        let mut tags = lists.flat_map(|list| list.split(',')).map(str::trim);
        let is_weakly_ours = |tag: &str| weak_too && tag.strip_prefix("W/").is_some_and(is_ours);
        let any = tags.any(|tag| tag == "*" || is_ours(tag) || is_weakly_ours(tag));
        headers.contains_key(name).then_some(any)
    };
    match (matches(IF_MATCH, false), date(IF_UNMODIFIED_SINCE)) {
        (Some(false), _) => return Selected::Failed("If-Match"),
        (None, Some(since)) if facts.modified > since => {
            return Selected::Failed("If-Unmodified-Since");
        }
        _ => {}
    }
    let unchanged = || date(IF_MODIFIED_SINCE).is_some_and(|since| facts.modified <= since);
    if matches(IF_NONE_MATCH, true).unwrap_or_else(unchanged) {
        return Selected::NotModified;
    }
    let same =
        text(IF_RANGE).is_none_or(is_ours) || date(IF_RANGE).as_ref() == Some(&facts.modified);
    let range = text(RANGE).filter(|_| same).and_then(|text| s3s::dto::Range::parse(text).ok());
    match range.map(|range| range.check(facts.length)) {
        Some(Ok(range)) if !range.is_empty() => Selected::Part(range),
        Some(Err(_)) => Selected::Unsatisfiable,
        _ => Selected::Whole,
    }
}

#[cfg(test)]
mod tests {
    use super::Selected::*;
    use super::*;

    const BEFORE: &str = "Sun, 06 Nov 1994 08:49:36 GMT";
    const THEN: &str = "Sun, 06 Nov 1994 08:49:37 GMT";

    fn select_of(length: u64, headers: &[(HeaderName, &str)]) -> Selected {
        let headers = headers.iter().map(|(name, value)| (name.clone(), value.parse().unwrap()));
        let modified = parse_http_date(THEN).unwrap();
        select(&headers.collect(), &Facts { etag: "v-1", modified, length })
    }

    #[test]
    fn every_form_of_range() {
        for (length, range, expected) in [
            (10, "bytes=0-0", Part(0..1)),
            (10, "bytes=3-", Part(3..10)),
            (10, "bytes=3-99", Part(3..10)),
            (10, "bytes=-4", Part(6..10)),
            (10, "bytes=-99", Part(0..10)),
            (10, "bytes=10-", Unsatisfiable),
            (10, "bytes=-0", Unsatisfiable),
            (10, "bytes=5-2", Whole),
            (10, "bytes=0-1,4-5", Whole),
            (10, "lines=1-2", Whole),
            (0, "bytes=0-", Unsatisfiable),
            (0, "bytes=-4", Whole),
        ] {
            assert_eq!(select_of(length, &[(RANGE, range)]), expected, "{range} of {length}");
        }
    }

    #[test]
    fn a_tag_overrules_a_date() {
        for (headers, expected) in [
            (&[(IF_MATCH, "\"x\", \"v-1\""), (IF_UNMODIFIED_SINCE, BEFORE)][..], Whole),
            (&[(IF_MATCH, "*")], Whole),
            (&[(IF_MATCH, "v-1")], Whole),
            (&[(IF_MATCH, "W/\"v-1\"")], Failed("If-Match")),
            (&[(IF_MATCH, "\"x\""), (IF_NONE_MATCH, "\"v-1\"")], Failed("If-Match")),
            (&[(IF_UNMODIFIED_SINCE, BEFORE)], Failed("If-Unmodified-Since")),
            (&[(IF_UNMODIFIED_SINCE, THEN)], Whole),
            (&[(IF_NONE_MATCH, "W/\"v-1\""), (IF_MODIFIED_SINCE, BEFORE)], NotModified),
            (&[(IF_NONE_MATCH, "\"x\""), (IF_MODIFIED_SINCE, THEN)], Whole),
            (&[(IF_MODIFIED_SINCE, THEN), (RANGE, "bytes=99-")], NotModified),
            (&[(IF_MODIFIED_SINCE, BEFORE)], Whole),
            (&[(IF_MODIFIED_SINCE, "yesterday")], Whole),
            (&[(IF_RANGE, "\"v-1\""), (RANGE, "bytes=1-")], Part(1..10)),
            (&[(IF_RANGE, THEN), (RANGE, "bytes=1-")], Part(1..10)),
            (&[(IF_RANGE, "\"x\""), (RANGE, "bytes=1-")], Whole),
        ] {
            assert_eq!(select_of(10, headers), expected, "{headers:?}");
        }
    }
}
