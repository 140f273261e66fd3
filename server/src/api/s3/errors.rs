//! The service's failures as S3's errors.

use ringcache_protocol::{Code, Failure};
use s3s::{S3Error, S3ErrorCode, S3Result, s3_error};

use super::auth::Requester;
use super::values::in_xml;
use crate::metrics::count_failure;
use crate::service::Service;

pub(super) fn of(failure: Failure) -> S3Error {
    count_failure(failure.code);
    let code = match failure.code {
        code if is_absent(code) => S3ErrorCode::NoSuchKey,
        Code::PermissionDenied | Code::Unauthenticated => S3ErrorCode::AccessDenied,
        // Listed but not readable, like an archived object.
        Code::BeingWritten | Code::Unsupported => S3ErrorCode::InvalidObjectState,
        Code::LimitExceeded => S3ErrorCode::InvalidRequest,
        // Clients try these again.
        Code::OriginUnavailable | Code::FileChanged => S3ErrorCode::ServiceUnavailable,
        _ => S3ErrorCode::InternalError,
    };
    S3Error::with_message(code, in_xml(&failure.message))
}

pub(super) async fn require_bucket(
    service: &Service,
    requester: &Requester,
    bucket: &str,
) -> S3Result {
    match service.stat(&requester.caller, requester.target(bucket, "")).await {
        Ok(entry) if entry.is_directory => Ok(()),
        Err(failure) if !is_absent(failure.code) => Err(of(failure)),
        _ => Err(s3_error!(NoSuchBucket, "the origin has no top-level directory {bucket:?}")),
    }
}

/// Whether a path that failed so is simply no key, or no prefix of any.
pub(super) fn is_absent(code: Code) -> bool {
    matches!(code, Code::NotFound | Code::NotDirectory | Code::IsDirectory | Code::InvalidPath)
}
