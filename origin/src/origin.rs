//! What the server asks of an origin. Every call has a deadline.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};

use crate::{Error, ErrorKind, OriginPath};

/// The most entries in one [`Listing`].
pub(crate) const LISTING_ENTRIES: usize = 1000;
const VERSIONS_AT_ONCE: usize = 16;

#[async_trait]
pub trait Origin: Send + Sync {
    /// The canonical root, with no trailing slash: `hdfs://lake`, `file:///data`.
    fn uri(&self) -> &str;

    /// The path that a full URI names under this origin, or `None` if it lies elsewhere.
    /// The URI is literal text, with no percent-decoding.
    fn locate(&self, uri: &str) -> Option<Result<OriginPath, Error>>;

    /// What lies behind the URI, where the same one can mean other files on another host. No I/O.
    fn backends(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether it demands Kerberos of its own clients. No I/O.
    fn uses_kerberos(&self) -> bool {
        false
    }

    /// From now on, follows no symbolic link: one could lead out of a prefix that a user was granted.
    fn refuse_links(&self) {}

    /// The file's current version, if `user` may read it. One call to the origin.
    async fn version(&self, user: &str, path: &OriginPath) -> Result<FileVersion, Error>;

    /// A reader bound to `version`, or [`ErrorKind::Changed`].
    async fn reader(
        &self,
        user: &str,
        path: &OriginPath,
        version: &FileVersion,
    ) -> Result<Arc<dyn Reader>, Error>;

    async fn status(&self, user: &str, path: &OriginPath) -> Result<Entry, Error>;

    /// Up to 1,000 entries whose names sort after `after`, in byte order. HDFS compares bytes
    /// as signed, so there a non-ASCII letter sorts before an ASCII one.
    async fn list(&self, user: &str, path: &OriginPath, after: &str) -> Result<Listing, Error>;

    /// Whether [`Self::list`] has HDFS's order.
    fn sorts_bytes_as_signed(&self) -> bool {
        false
    }

    /// A listing, and its files' versions. The default asks for each file's.
    async fn list_versions(
        &self,
        user: &str,
        path: &OriginPath,
        after: &str,
    ) -> Result<(Listing, Versions), Error> {
        let listing = self.list(user, path, after).await?;
        let files = listing.entries.iter().filter(|entry| entry.kind == EntryKind::File);
        let names: Vec<_> = files.map(|entry| entry.name.clone()).collect();
        let asked = stream::iter(names).map(|name| async move {
            let file = OriginPath::parse(&format!("{path}/{name}")).ok()?;
            Some((name, self.version(user, &file).await.ok()?.id))
        });
        let answers = asked.buffer_unordered(VERSIONS_AT_ONCE);
        Ok((listing, answers.filter_map(std::future::ready).collect().await))
    }
}

/// Reads one version of one file. Calls may overlap.
#[async_trait]
pub trait Reader: Send + Sync {
    /// Fills all of `into` with bytes of the bound version, or fails.
    async fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Error>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileVersion {
    /// Changes whenever the content does, and differs between origins.
    pub id: [u8; 16],
    pub length: u64,
    pub hdfs: Option<HdfsVersion>,
    pub uncacheable: Option<Uncacheable>,
}

impl FileVersion {
    /// Pages on disk are keyed by this, so changing it makes every cache start cold.
    pub(crate) fn id_of(names: &[&str], numbers: &[u64]) -> [u8; 16] {
        let mut hash = xxhash_rust::xxh3::Xxh3::new();
        for name in names {
            hash.update(name.as_bytes());
            hash.update(&[0]);
        }
        for number in numbers {
            hash.update(&number.to_le_bytes());
        }
        hash.digest128().to_le_bytes()
    }

    pub(crate) fn check_range(&self, name: &str, offset: u64, bytes: usize) -> Result<(), Error> {
        let length = self.length;
        if offset.checked_add(bytes as u64).is_some_and(|end| end <= length) {
            return Ok(());
        }
        let message = format!("{name}: {bytes} bytes at {offset} lie past its end at {length}");
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}

/// What a client that falls back to HDFS compares to stay on the same version.
/// An empty file has no block: its fields are empty and zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HdfsVersion {
    pub block_pool: String,
    pub last_block_id: u64,
    pub generation_stamp: u64,
    pub located_blocks: LocatedBlocks,
}

/// The NameNode's `LocatedBlocksProto` as it came, with one user's block tokens. Replicas and tokens
/// are no part of a version, so any two are equal.
#[derive(Clone, Default)]
pub struct LocatedBlocks(pub Bytes);

impl PartialEq for LocatedBlocks {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for LocatedBlocks {}

impl std::fmt::Debug for LocatedBlocks {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} bytes", self.0.len())
    }
}

/// Why a readable file's bytes must not be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uncacheable {
    /// A local file with a writer, or one that changed within this tick of its clock.
    Changing { inode: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Directory,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The last path component; empty for the root.
    pub name: String,
    pub kind: EntryKind,
    pub length: u64,
    pub modified_ms: u64,
    pub mode: u16,
    pub owner: String,
    pub group: String,
    /// The inode number.
    pub file_id: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub entries: Vec<Entry>,
    pub more: bool,
}

/// Each file's [`FileVersion::id`], by its name in a [`Listing`]. One that is not served has none.
pub type Versions = HashMap<String, [u8; 16]>;
