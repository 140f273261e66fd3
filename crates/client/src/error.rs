use std::time::Duration;

use ringcache_protocol::{Code, DecodeError, Failure};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server's answer to this one request. The connection is still good.
    #[error(transparent)]
    Server(#[from] Failure),
    #[error("cannot use {address:?} as a server: {reason}")]
    Address { address: String, reason: &'static str },
    #[error("no server answered ({attempts}); check the address and that `ringcache serve` runs")]
    Unreachable { attempts: String },
    /// A token or a certificate is missing, unusable or not accepted.
    #[error("cannot connect to {attempts}")]
    Untrusted { attempts: String },
    #[error("no tailer serves this watch ({attempts})")]
    NoTailer { attempts: String },
    #[error("lost the connection to {server}: {reason}")]
    Disconnected { server: String, reason: String },
    #[error("{server} made no progress on a request for {after:?}; check its log and its origin")]
    TimedOut { server: String, after: Duration },
    #[error("the bytes at offset {offset} were damaged on their way from the server; read again")]
    Checksum { offset: u64 },
    #[error("the server's reply breaks the ringcache protocol: {0}")]
    Protocol(String),
    /// A request to every member of a cluster.
    #[error("{done} nodes did it, and {} did not; run it again once they can\n{}", failures.len(), failures.join("\n"))]
    Incomplete { done: usize, failures: Vec<String> },
    /// Refused before anything was sent.
    #[error("{what} is {size}, over the limit of {limit}")]
    TooLarge { what: &'static str, size: u64, limit: u64 },
}

impl Error {
    /// Why the server refused, if it did.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Server(failure) => Some(failure.code),
            Self::Untrusted { .. } => Some(Code::Unauthenticated),
            _ => None,
        }
    }

    /// Whether the server or the way to it is at fault, rather than the request.
    pub fn blames_server(&self) -> bool {
        !matches!(self, Self::Server(_) | Self::TooLarge { .. })
    }

    pub(crate) fn wrong_reply() -> Self {
        Self::Protocol("it is not the kind that the request calls for".into())
    }

    pub(crate) fn check_limit(what: &'static str, size: u64, limit: u64) -> Result<()> {
        if size > limit { Err(Self::TooLarge { what, size, limit }) } else { Ok(()) }
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::Protocol(error.to_string())
    }
}

/// Why there is no connection, in a few words.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotConnected {
    #[error("{0}")]
    Unreachable(String),
    /// A token or a certificate is at fault.
    #[error("{0}")]
    Untrusted(String),
}

impl From<std::io::Error> for NotConnected {
    fn from(error: std::io::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}
