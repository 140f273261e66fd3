//! Errors as clients are told them.

use ringcache_origin::{Error, ErrorKind};
use ringcache_protocol::{Code, Failure};

pub(crate) trait IntoFailure: Send + 'static {
    fn into_failure(self) -> Failure;
}

impl IntoFailure for Failure {
    fn into_failure(self) -> Failure {
        self
    }
}

impl IntoFailure for Error {
    fn into_failure(self) -> Failure {
        let code = match self.kind {
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::PermissionDenied => Code::PermissionDenied,
            ErrorKind::IsDirectory => Code::IsDirectory,
            ErrorKind::NotDirectory => Code::NotDirectory,
            ErrorKind::InvalidPath => Code::InvalidPath,
            ErrorKind::Changed => Code::FileChanged,
            ErrorKind::Unsupported => Code::Unsupported,
            ErrorKind::Unavailable => Code::OriginUnavailable,
            ErrorKind::Misconfigured => Code::Internal,
        };
        Failure::new(code, self.message)
    }
}

pub(crate) fn being_written(uri: &str) -> Failure {
    Failure::new(Code::BeingWritten, format!("{uri:?} is still being written, so it is not cached"))
}

/// Whether the file has changed or gone, or is no longer to be cached. Background work skips it.
pub(crate) fn is_obsolete(code: Code) -> bool {
    matches!(code, Code::NotFound | Code::FileChanged | Code::BeingWritten | Code::NotCached)
}
