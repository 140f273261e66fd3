#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    NotFound,
    PermissionDenied,
    IsDirectory,
    NotDirectory,
    /// Malformed, too long, or leading out of the origin.
    InvalidPath,
    /// The bound version can no longer be read.
    Changed,
    /// An encryption-zone file, a device, a pipe.
    Unsupported,
    /// Down, late or cut short. The only kind that is worth a retry.
    Unavailable,
    /// The origin's URI or settings are wrong.
    Misconfigured,
}

/// The message names what failed and why; it is shown to users as it is.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn changed(name: &str) -> Self {
        Self::new(ErrorKind::Changed, format!("{name} changed after it was opened: open it again"))
    }

    pub(crate) fn misconfigured(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Misconfigured, message)
    }
}
