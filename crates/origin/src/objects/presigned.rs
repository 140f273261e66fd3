//! Asks S3 whether a reader's own credentials let it read an object, with a GET that it has signed.
//!
//! Only the query is taken from the reader. The address is built here, and no message quotes the
//! request, which would let anyone read the object.

use std::collections::HashSet;
use std::error::Error as _;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::header::{CONTENT_RANGE, ETAG, RANGE};
use reqwest::{Client, Proxy, Response, StatusCode, Url, redirect};
use tokio::sync::Semaphore;

use crate::{Error, ErrorKind};

/// A session token takes up to some 8 KiB.
const MAX_URL_BYTES: usize = 16 << 10;
const REQUESTS_AT_ONCE: usize = 64;
/// Without one of these a store might take the request as anonymous.
const REQUIRED: [&str; 6] = [
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-SignedHeaders",
    "X-Amz-Signature",
];
/// Any other, such as `versionId` or `tagging`, could make it a request that needs other rights.
const OPTIONAL: [&str; 3] = ["X-Amz-Security-Token", "X-Amz-Content-Sha256", "x-id"];
/// As Signature Version 4 writes a path.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

pub(super) struct PresignedClient {
    client: Client,
    /// Each way to write the configured bucket's address, with no trailing slash.
    roots: Vec<String>,
    turns: Semaphore,
}

/// What the store said of an object that the reader may read.
pub(super) struct Accepted {
    pub etag: String,
    pub length: u64,
}

impl PresignedClient {
    pub fn new(roots: Vec<String>, proxy: Option<String>) -> Result<Self, String> {
        let mut client = Client::builder().redirect(redirect::Policy::none()).http1_only();
        if let Some(proxy) = proxy {
            client = client.proxy(Proxy::all(proxy).map_err(|_| "AWS_PROXY_URL is not a URL")?);
        }
        let client = client.build().map_err(|error| error.to_string())?;
        let roots = roots.iter().filter_map(|root| Url::parse(root).ok());
        let roots = roots.map(|root| root.as_str().trim_end_matches('/').into()).collect();
        Ok(Self { client, roots, turns: Semaphore::new(REQUESTS_AT_ONCE) })
    }

    /// It is a GET since a HEAD needs no right to the object's KMS key. `name` is for messages.
    pub async fn ask(&self, name: &str, key: &str, given: &str) -> Result<Accepted, Error> {
        let refuse = |kind, cause: &str| Error::new(kind, format!("{name}: {cause}"));
        let url = request_for(&self.roots, key, given).map_err(|(kind, it)| refuse(kind, &it))?;
        let failed = |error: reqwest::Error| {
            let error = error.without_url();
            let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
            refuse(ErrorKind::Unavailable, &root.unwrap_or(&error).to_string())
        };
        let _turn = self.turns.acquire().await;
        let first_byte = self.client.get(url.clone()).header(RANGE, "bytes=0-0");
        let mut reply = first_byte.send().await.map_err(failed)?;
        if reply.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            // The object is empty.
            reply = self.client.get(url).send().await.map_err(failed)?;
        }
        let (status, accepted) = (reply.status(), accepted(&reply));
        // A connection is used again only if its reply was read to the end.
        if reply.content_length().is_some_and(|bytes| bytes < MAX_URL_BYTES as u64) {
            drop(reply.bytes().await);
        }
        let answered = format!("the store answered the reader's own request with {status}");
        match status.as_u16() {
            200 | 206 => accepted.ok_or_else(|| {
                refuse(ErrorKind::Unsupported, "the store gives no ETag to tell versions by")
            }),
            // An expired session is a 400.
            400 | 401 | 403 => Err(refuse(ErrorKind::PermissionDenied, &answered)),
            404 => Err(refuse(ErrorKind::NotFound, "no such file or directory")),
            _ => Err(refuse(ErrorKind::Unavailable, &answered)),
        }
    }
}

fn accepted(reply: &Response) -> Option<Accepted> {
    let header = |name| reply.headers().get(name)?.to_str().ok();
    let length = match reply.status() {
        StatusCode::PARTIAL_CONTENT => header(CONTENT_RANGE)?.rsplit('/').next()?.parse().ok()?,
        _ => reply.content_length()?,
    };
    Some(Accepted { etag: header(ETAG)?.trim_matches('"').into(), length })
}

/// The object's address under the root that `given` has, with the query of `given`.
fn request_for(roots: &[String], key: &str, given: &str) -> Result<Url, (ErrorKind, String)> {
    let unsupported = |it: &str| (ErrorKind::Unsupported, format!("the presigned request {it}"));
    if given.len() > MAX_URL_BYTES {
        return Err(unsupported(&format!("is longer than {MAX_URL_BYTES} bytes")));
    }
    let mut given = Url::parse(given).map_err(|_| unsupported("is not a URL"))?;
    if given.fragment().is_some() {
        return Err(unsupported("has a fragment"));
    }
    let query = given.query().map(str::to_owned);
    if query.as_deref().is_some_and(|query| !is_plain_signature(query)) {
        return Err(unsupported("must have the parameters of Signature Version 4, and no other"));
    }
    given.set_query(None);
    let names_key = |root: &&String| {
        let path = given.as_str().strip_prefix(*root).and_then(|rest| rest.strip_prefix('/'));
        path.is_some_and(|path| percent_decode_str(path).eq(key.bytes()))
    };
    let own = |root| format!("{root}/{}", utf8_percent_encode(key, ESCAPED));
    let root = roots.iter().find(names_key).ok_or_else(|| {
        let expected = roots.first().map(own).unwrap_or_default();
        (ErrorKind::InvalidPath, format!("the presigned request is not for {expected}"))
    })?;
    let mut url = Url::parse(&own(root)).map_err(|_| unsupported("is not a URL"))?;
    url.set_query(query.as_deref());
    Ok(url)
}

fn is_plain_signature(query: &str) -> bool {
    let mut seen = HashSet::new();
    let is_allowed = |pair| match str::split_once(pair, '=') {
        Some((_, "")) | None => false,
        Some(("x-id", operation)) if operation != "GetObject" => false,
        Some(("X-Amz-Algorithm", algorithm)) if algorithm != "AWS4-HMAC-SHA256" => false,
        // One that is signed for a range would otherwise open the whole object.
        Some(("X-Amz-SignedHeaders", headers)) if headers != "host" => false,
        Some((name, _)) => {
            (REQUIRED.contains(&name) || OPTIONAL.contains(&name)) && seen.insert(name)
        }
    };
    // Some servers split at a semicolon too.
    !query.contains(';')
        && query.split('&').all(is_allowed)
        && REQUIRED.iter().all(|name| seen.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &str = "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=a%2Fb&X-Amz-Date=1&\
                         X-Amz-Expires=60&X-Amz-SignedHeaders=host&X-Amz-Signature=5ec2e7";

    fn sent(given: &str) -> Result<String, (ErrorKind, String)> {
        request_for(&["https://store.test/b".into()], "d=1/a+b c", given).map(String::from)
    }

    #[test]
    fn what_is_sent_is_the_configured_address_of_that_key() {
        for address in [
            "https://store.test/b/d%3D1/a%2Bb%20c",
            "HTTPS://Store.Test:443/b/d=1/a+b c",
            "https://store.test/b/x/../d%3d1%2Fa%2bb%20c",
        ] {
            let own = format!("https://store.test/b/d%3D1/a%2Bb%20c?{QUERY}");
            assert_eq!(sent(&format!("{address}?{QUERY}")), Ok(own));
        }
        for root in [
            "http://store.test/b",
            "https://store.test:8443/b",
            "https://store.test.other.test/b",
            "https://store.test@other.test/b",
            "https://b.store.test",
            "https://store.test/bb",
            "https://store.test/b/other",
        ] {
            let (kind, message) = sent(&format!("{root}/d=1/a+b c?{QUERY}")).unwrap_err();
            assert!(kind == ErrorKind::InvalidPath && !message.contains("5ec2e7"), "{root}");
        }
    }

    #[test]
    fn only_a_whole_signature_of_a_plain_get_passes() {
        let more = ["&versionId=1", "&tagging", "&x-id=GetObjectAcl", "&X-Amz-Date=2", ";acl", "&"];
        let unsigned = QUERY.rsplit_once('&').unwrap().0.to_owned();
        let long = format!("{QUERY}{}", "0".repeat(MAX_URL_BYTES));
        let ranged = QUERY.replace("=host", "=host%3Brange");
        let others = [unsigned, long, ranged, format!("{QUERY}#")];
        for query in more.map(|it| format!("{QUERY}{it}")).into_iter().chain(others) {
            let outcome = sent(&format!("https://store.test/b/d=1/a+b c?{query}"));
            assert_eq!(outcome.unwrap_err().0, ErrorKind::Unsupported, "{query}");
        }
    }
}
