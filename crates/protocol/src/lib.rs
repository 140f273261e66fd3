//! The wire format of `docs/internals/protocol.md`. No I/O: bytes in, messages out, and back.
//!
//! - [`Header`] frames every message.
//! - [`Request`] goes to a server and [`Reply`] comes back.
//! - [`status`] is the JSON document inside [`Reply::Status`].
//! - [`cluster`] has the ring that places stripes on nodes.

pub mod cluster;
mod failure;
mod file;
mod frame;
mod presigned;
mod reply;
mod request;
mod rules;
pub mod sharing;
pub mod status;
mod watch;
pub mod why;
mod wire;

pub use failure::{Code, Failure};
pub use file::{ByteRange, Entry, Handle, Source, Target, VersionId};
pub use frame::{HEADER_BYTES, Header, RequestId};
pub use presigned::{FEATURE_PRESIGNED, PresignedUrl};
pub use reply::{
    DataHead, HdfsVersion, Listing, Opened, OriginInfo, PurgeDetails, Purged, Reply, ServerInfo,
    Warmed, Welcome,
};
pub use request::{Fallbacks, Hello, List, Open, Read, Report, Request};
pub use rules::{Advise, Bypass, FEATURE_RULES, GetPrefixes, Prefixes};
pub use watch::{
    DEFAULT_TAILER_ADDRESS, Event, EventKind, Events, FEATURE_WATCH, Poll, Resync, TxId, Watch,
    Watching,
};
pub use wire::DecodeError;

/// The oldest and newest protocol versions that this crate speaks.
pub const MIN_VERSION: u16 = 1;
pub const MAX_VERSION: u16 = 1;

pub const MAGIC: [u8; 8] = *b"RINGCACH";
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7460";

pub const MAX_REQUEST_BYTES: usize = 128 << 10;
pub const MAX_REPLY_BYTES: usize = 16 << 20;
pub const MAX_RANGES: usize = 4096;
/// A longer caller context is cut here. The NameNode itself logs 128 bytes by default.
pub const MAX_CALLER_CONTEXT_BYTES: usize = 1024;

/// The server may send large Data frames by reference, and the client sends [`Request::Received`]
/// after each frame that has at least [`MIN_LEASE_BYTES`] of a file.
pub const FEATURE_LEASES: u64 = 16;
pub const MIN_LEASE_BYTES: usize = 64 << 10;

/// The server takes [`Request::Cancel`].
pub const FEATURE_CANCEL: u64 = 32;

/// The users that this connection names are other users of the client's host, as on a shared
/// mount. The server gives each no more than it would on a connection of their own.
pub const FEATURE_RELAY: u64 = 256;
