//! Failures of a node or of HDFS, as Python's own exceptions.

use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use ringcache_client::Code;
use ringcache_origin::ErrorKind;

pub type Result<T> = std::result::Result<T, Error>;

pub enum Error {
    Os {
        errno: i32,
        message: String,
    },
    /// An exception from a signal's handler.
    Python(PyErr),
}

impl Error {
    /// HDFS's answer, or if it gave none, why neither it nor a node did.
    pub fn of_both(node: &ringcache_client::Error, hdfs: ringcache_origin::Error) -> Self {
        if is_answer(&hdfs) {
            return hdfs.into();
        }
        let message = format!("{node}. Reading HDFS directly failed too: {hdfs}");
        Self::Os { errno: errno_of(node), message }
    }

    pub fn raise(self, py: Python<'_>, path: &str) -> PyErr {
        match self {
            Self::Python(error) => error,
            Self::Os { errno: libc::EINVAL, message } => PyValueError::new_err(message),
            // The constructor picks the subclass.
            Self::Os { errno, message } => py
                .get_type::<PyOSError>()
                .call1((errno, message, path))
                .map_or_else(|error| error, PyErr::from_value),
        }
    }
}

/// Whether it is about the file, and not about the way to HDFS.
pub fn is_answer(error: &ringcache_origin::Error) -> bool {
    !matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Misconfigured)
}

fn errno_of(error: &ringcache_client::Error) -> i32 {
    match error.code() {
        Some(Code::NotFound) => libc::ENOENT,
        Some(Code::PermissionDenied | Code::Unauthenticated) => libc::EACCES,
        Some(Code::IsDirectory) => libc::EISDIR,
        Some(Code::NotDirectory) => libc::ENOTDIR,
        Some(Code::InvalidPath) => libc::EINVAL,
        Some(Code::FileChanged) => libc::ESTALE,
        Some(Code::Unsupported) => libc::ENOTSUP,
        _ => libc::EIO,
    }
}

impl From<ringcache_client::Error> for Error {
    fn from(error: ringcache_client::Error) -> Self {
        Self::Os { errno: errno_of(&error), message: error.to_string() }
    }
}

impl From<ringcache_origin::Error> for Error {
    fn from(error: ringcache_origin::Error) -> Self {
        let errno = match error.kind {
            ErrorKind::NotFound => libc::ENOENT,
            ErrorKind::PermissionDenied => libc::EACCES,
            ErrorKind::IsDirectory => libc::EISDIR,
            ErrorKind::NotDirectory => libc::ENOTDIR,
            ErrorKind::InvalidPath => libc::EINVAL,
            ErrorKind::Changed => libc::ESTALE,
            ErrorKind::Unsupported => libc::ENOTSUP,
            _ => libc::EIO,
        };
        Self::Os { errno, message: error.message }
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}
