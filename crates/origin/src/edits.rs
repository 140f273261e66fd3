//! What a tailer asks of a nameservice. Transaction ids are HDFS's own.

use async_trait::async_trait;

use crate::{Error, OriginPath};

/// NameNodes are asked one by one, by their index, since two may both believe that they are
/// active. Calls have no deadline and are not retried.
#[async_trait]
pub trait EditLog: Send + Sync {
    /// Scheme and authority, as in `hdfs://lake`.
    fn file_system(&self) -> &str;

    /// The directory that the origin's URI names.
    fn root(&self) -> &OriginPath;

    /// As [`Origin::locate`](crate::Origin::locate).
    fn locate(&self, uri: &str) -> Option<Result<OriginPath, Error>>;

    /// Whether the cluster makes its users prove who they are. Known from the settings.
    fn uses_kerberos(&self) -> bool {
        false
    }

    /// Each is `host:port`.
    fn name_nodes(&self) -> &[String];

    /// The last transaction that this NameNode has made durable, which it does before it
    /// acknowledges one. `None` if it says that it is not the log's writer.
    async fn head(&self, name_node: usize) -> Result<Option<u64>, Error>;

    /// Some of the transactions that follow `after`. The inner error says why the very next ones
    /// cannot be had.
    async fn read(&self, name_node: usize, after: u64) -> Result<Result<Edits, String>, Error>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edits {
    /// The last transaction read. Many make no [`Edit`].
    pub last: u64,
    /// As [`EditLog::head`].
    pub synced: u64,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub txid: u64,
    /// Absolute in HDFS.
    pub path: String,
    pub kind: EditKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EditKind {
    Create { directory: bool },
    Append,
    Close { length: Option<u64> },
    Truncate { length: Option<u64> },
    Rename { to: String },
    Delete,
    Permission,
    Times,
}
