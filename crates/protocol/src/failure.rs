use crate::wire::{numbered, records};

numbered! {
    #[non_exhaustive]
    pub enum Code: u16 else Internal {
        Internal = 1,
        Malformed = 2,
        Unsupported = 3,
        LimitExceeded = 4,
        Unauthenticated = 5,
        BadHandle = 6,
        InvalidPath = 7,
        UnknownOrigin = 8,
        NotFound = 9,
        PermissionDenied = 10,
        IsDirectory = 11,
        NotDirectory = 12,
        FileChanged = 13,
        BeingWritten = 14,
        OriginUnavailable = 15,
        /// The server does not keep this file.
        NotCached = 16,
        /// A warm or a purge could not be made durable.
        DiskUnavailable = 17,
        /// The client cancelled this read.
        Cancelled = 18,
    }
}

records! {
    #[derive(thiserror::Error)]
    #[error("{message}")]
    pub struct Failure {
        pub code: Code,
        pub message: String,
    }
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}
