//! The ringcache client, for Tokio. Requests from any number of tasks share one pipelined
//! connection, every byte is checked against its CRC, and a [`File`] keeps to one version even
//! over a reconnect. Any future here may be dropped at any time.
//!
//! ```no_run
//! # async fn example() -> ringcache_client::Result<()> {
//! let client = ringcache_client::Client::connect("127.0.0.1:7460").await?;
//! let file = client.open("/warehouse/trips/part-0.parquet").await?;
//! let footer = file.read_at(file.length().saturating_sub(8), 8).await?;
//! println!("{:?} came from {:?}", &footer[..], footer.sources());
//! # Ok(()) }
//! ```
//!
//! - [`Client`] looks at paths and nodes, and opens files. If its server is a member of a
//!   cluster, it reads each stripe from the node that the ring gives, and fails over.
//! - [`File`] reads ranges into a reusable [`Buffer`], or a long range as [`Chunks`].
//!   [`Buffer::batch`] makes the fastest buffers for many large reads.
//! - [`Watcher`] hears of changes in HDFS from a tailer.

mod address;
#[doc(hidden)]
pub mod blocks;
mod buffer;
mod chunks;
mod client;
mod cluster;
mod connection;
mod credentials;
mod discover;
mod error;
mod file;
mod huge_pages;
mod link;
mod members;
mod node_file;
mod options;
mod rules;
mod session;
#[doc(hidden)]
pub mod sockets;
mod watch;
mod why;
#[doc(hidden)]
pub mod zookeeper;

pub use address::Servers;
pub use buffer::{Buffer, MAX_READ_BYTES, Sources};
pub use chunks::Chunks;
pub use client::Client;
pub use credentials::{Credentials, TOKEN_PREFIX, read_secret_file};
pub use error::{Error, Result};
pub use file::File;
pub use options::{OpenOptions, Options};
pub use ringcache_protocol::cluster::{DrainAction, DrainProgress, Member, MemberState, Ring};
pub use ringcache_protocol::status::Status;
pub use ringcache_protocol::{
    ByteRange, Code, Entry, Failure, HdfsVersion, OriginInfo, PurgeDetails, Purged, ServerInfo,
    Source, VersionId, Warmed, Welcome,
};
pub use ringcache_protocol::{Event, EventKind, Resync, TxId};
pub use watch::{Heartbeat, Notice, Prefixes, WatchOptions, Watcher};
