//! GetObject and HeadObject. s3s checks the signature and then hands them over as they came:
//! its own parser refuses ranges that S3 ignores, takes one tag only, and cannot answer HEAD with 206.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use hyper::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_LANGUAGE,
    CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, EXPIRES, HeaderName, HeaderValue, IF_MATCH,
    IF_MODIFIED_SINCE, IF_RANGE, IF_UNMODIFIED_SINCE, LAST_MODIFIED, RANGE,
};
use hyper::http::Extensions;
use hyper::{HeaderMap, Method, StatusCode, Uri};
use ringcache_auth::Caller;
use ringcache_protocol::{Entry, Failure, Open, Target};
use s3s::route::S3Route;
use s3s::{Body, S3Error, S3ErrorCode, S3Request, S3Response, S3Result, s3_error};

use super::auth::Requester;
use super::conditions::{Facts, Selected, select};
use super::errors::{self, is_absent};
use super::hosts::ObjectName;
use super::listing::{MARKER_VERSION, marker};
use super::mtimes::{Mtime, Mtimes};
use super::values::{etag, http_date, in_xml, modified, parameter, parameters};
use super::walk::{is_directory_key, is_name};
use crate::service::{Service, Stream};

/// Each of these makes it another operation, which s3s then refuses.
const SUBRESOURCES: [&str; 7] =
    ["acl", "attributes", "legal-hold", "retention", "tagging", "torrent", "uploadId"];
/// The headers that a `response-…` parameter can set.
const OVERRIDABLE: [HeaderName; 6] =
    [CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_TYPE, EXPIRES];

pub(super) struct Objects {
    service: Arc<Service>,
    times: Mtimes,
}

/// Stands in a response for its body, which only the connection's core can read.
#[derive(Clone)]
pub(super) struct Download {
    pub user: String,
    pub open: Arc<Stream>,
    pub range: Range<u64>,
}

#[async_trait]
impl S3Route for Objects {
    fn is_match(&self, _: &Method, uri: &Uri, _: &HeaderMap, extensions: &mut Extensions) -> bool {
        extensions.get::<ObjectName>().is_some()
            && !parameters(uri).any(|(name, _)| SUBRESOURCES.contains(&&*name))
    }

    /// [`Requester::of`] does.
    async fn check_access(&self, _: &mut S3Request<Body>) -> S3Result {
        Ok(())
    }

    async fn call(&self, request: S3Request<Body>) -> S3Result<S3Response<Body>> {
        let ObjectName { bucket, key } = request.extensions.get().ok_or(S3ErrorCode::InvalidURI)?;
        let requester = Requester::of(&request)?;
        if parameter(&request.uri, "versionId").is_some_and(|id| id != "null") {
            return Err(s3_error!(InvalidArgument, "these buckets keep no versions"));
        }
        let mut cause = "it has an empty, `.` or `..` component, or a NUL byte".into();
        if key.split('/').all(is_name) {
            let (began, target) = (Instant::now(), requester.target(bucket, key));
            let opened = self.open(&requester.caller, target, wants_only_bytes(&request)).await;
            self.service.metrics.open_seconds.record(began.elapsed());
            match opened {
                Ok((open, time)) => return respond(&request, requester.user, open, time),
                Err(failure) if !is_absent(failure.code) => return Err(errors::of(failure)),
                Err(failure) => cause = in_xml(&failure.message),
            }
        } else if is_directory_key(key) {
            let found = marker(&self.service, &requester, bucket, key).await.map_err(errors::of)?;
            if let Some(entry) = found {
                let mut response = S3Response::new(Body::empty());
                response.headers.extend([
                    (ETAG, value(format!("\"{}\"", etag(MARKER_VERSION)))?),
                    (LAST_MODIFIED, value(http_date(&modified(key, entry.modified_ms)))?),
                    (CONTENT_LENGTH, 0.into()),
                    (CONTENT_TYPE, HeaderValue::from_static("application/x-directory")),
                ]);
                return Ok(response);
            }
            cause = "only a directory with no file under it is an object".into();
        }
        errors::require_bucket(&self.service, &requester, bucket).await?;
        Err(s3_error!(NoSuchKey, "the bucket {bucket:?} has no file {key:?}: {cause}"))
    }
}

impl Objects {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, times: Mtimes::new() }
    }

    /// Also returns when the file was modified.
    async fn open(
        &self,
        caller: &Caller,
        target: Target,
        may_be_cached: bool,
    ) -> Result<(Arc<Stream>, Mtime), Failure> {
        let (service, asked) = (&self.service, Instant::now());
        let open = service.open(caller, Open::new(target.clone(), 0));
        let stat = service.stat(caller, target.clone());
        let (open, entry) = match self.times.get(&target.path).filter(|_| may_be_cached) {
            Some(time) => match open.await? {
                open if open.version.id == time.version => return Ok((open, time)),
                open => (open, stat.await?),
            },
            None => {
                let (open, entry) = tokio::join!(biased; open, stat);
                (open?, entry?)
            }
        };
        let Entry { file_id, modified_ms, .. } = entry;
        let time = Mtime { version: open.version.id, file_id, modified_ms, asked };
        self.times.put(target.path, time);
        Ok((open, time))
    }
}

/// A ranged GET that no date decides.
fn wants_only_bytes(S3Request { method, headers, .. }: &S3Request<Body>) -> bool {
    let dated = [IF_MODIFIED_SINCE, IF_UNMODIFIED_SINCE, IF_RANGE];
    method == Method::GET
        && headers.contains_key(RANGE)
        && !dated.iter().any(|name| headers.contains_key(name))
}

fn respond(
    request: &S3Request<Body>,
    user: String,
    open: Arc<Stream>,
    Mtime { file_id, modified_ms, .. }: Mtime,
) -> S3Result<S3Response<Body>> {
    // A client that began while the file was being written goes on with the length that it saw.
    let earlier = demanded_tag(&request.headers)
        .and_then(|tag| Some((tag, open.version.length_when_tagged(file_id, tag)?)));
    let (tag, length) =
        earlier.unwrap_or((open.version.tag(file_id, modified_ms), open.version.length));
    let (etag, modified) = (etag(tag), modified(request.uri.path(), modified_ms));
    let mut response = S3Response::new(Body::empty());
    let headers = &mut response.headers;
    headers.insert(ETAG, value(format!("\"{etag}\""))?);
    headers.insert(LAST_MODIFIED, value(http_date(&modified))?);
    let in_parts = asks_for_only_part(request)?;
    let part = match select(&request.headers, &Facts { etag: &etag, modified, length }) {
        Selected::Whole => (in_parts && length > 0).then_some(0..length),
        Selected::Part(range) => Some(range),
        Selected::NotModified => {
            response.status = Some(StatusCode::NOT_MODIFIED);
            return Ok(response);
        }
        Selected::Failed(header) => {
            return Err(s3_error!(PreconditionFailed, "the {header} condition does not hold"));
        }
        Selected::Unsatisfiable => {
            let mut error = s3_error!(InvalidRange, "the object has only {length} bytes");
            error.set_headers(HeaderMap::from_iter([
                (CONTENT_RANGE, value(format!("bytes */{length}"))?),
                (CONTENT_TYPE, HeaderValue::from_static("application/xml")),
            ]));
            return Err(error);
        }
    };
    if let Some(Range { start, end }) = part {
        headers.insert(CONTENT_RANGE, value(format!("bytes {start}-{}/{length}", end - 1))?);
        response.status = Some(StatusCode::PARTIAL_CONTENT);
    }
    if in_parts {
        headers.insert(s3s::header::X_AMZ_MP_PARTS_COUNT, 1.into());
    }
    let range = part.unwrap_or(0..length);
    headers.insert(CONTENT_LENGTH, (range.end - range.start).into());
    headers.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    for (name, text) in parameters(&request.uri) {
        let wanted = name.strip_prefix("response-");
        if let Some(header) = OVERRIDABLE.into_iter().find(|it| Some(it.as_str()) == wanted) {
            headers.insert(header, value(text.into())?);
        }
    }
    if request.method == Method::GET {
        response.extensions.insert(Download { user, open, range });
    }
    Ok(response)
}

fn demanded_tag(headers: &HeaderMap) -> Option<[u8; 16]> {
    let text = headers.get(IF_MATCH)?.to_str().ok()?.trim_matches('"').strip_suffix("-1")?;
    hex::decode(text).ok()?.try_into().ok()
}

/// An object has one part, as its ETag says.
fn asks_for_only_part(request: &S3Request<Body>) -> S3Result<bool> {
    match parameter(&request.uri, "partNumber").map(|number| number.parse::<u16>()) {
        None => Ok(false),
        Some(_) if request.headers.contains_key(RANGE) => {
            Err(s3_error!(InvalidRequest, "give either a Range or a partNumber"))
        }
        Some(Ok(1)) => Ok(true),
        Some(Ok(2..=10_000)) => {
            let code = S3ErrorCode::Custom("InvalidPartNumber".into());
            let mut error = S3Error::with_message(code, "the object has only one part");
            error.set_status_code(StatusCode::RANGE_NOT_SATISFIABLE);
            Err(error)
        }
        Some(_) => Err(s3_error!(InvalidArgument, "partNumber must be 1 to 10000")),
    }
}

fn value(text: String) -> S3Result<HeaderValue> {
    text.try_into()
        .map_err(|_| s3_error!(InvalidArgument, "a header cannot hold control characters"))
}
