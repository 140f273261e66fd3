//! What the server asks of an origin. Every call has a deadline.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, stream};

use crate::{Error, ErrorKind, FileVersion, OriginPath};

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

    /// Whether it takes presigned requests. No I/O.
    fn takes_presigned(&self) -> bool {
        false
    }

    /// The object's current version and its ETag, if the store accepts `url`: a GET of that very
    /// object, signed by the reader. `InvalidPath` means that it is for another, or another store.
    async fn presigned_version(
        &self,
        path: &OriginPath,
        _url: &str,
    ) -> Result<(FileVersion, String), Error> {
        let message = format!("{}{path}: only S3 takes a presigned request", self.uri());
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// From now on, follows no symbolic link: one could lead out of a prefix that a user was granted.
    fn refuse_links(&self) {}

    /// The file's current version, if `user` may read it. One call to the origin, as a rule.
    async fn version(&self, user: &str, path: &OriginPath) -> Result<FileVersion, Error>;

    /// What [`Self::version`] would give any user now, if that is known without waiting for anything.
    fn version_at_once(&self, _path: &OriginPath) -> Option<FileVersion> {
        None
    }

    /// For a file that is being written: the same version with all that its writer has flushed.
    async fn readable(
        &self,
        _user: &str,
        _path: &OriginPath,
        version: FileVersion,
    ) -> Result<FileVersion, Error> {
        Ok(version)
    }

    /// Makes this NameNode the first to be asked, if it is one of the origin's.
    fn prefer_name_node(&self, _address: &str) {}

    /// Whether this is one of the origin's NameNodes, and the last answer came from another.
    fn passes_over_name_node(&self, _address: &str) -> bool {
        false
    }

    /// A reader bound to `version`, which is this user's answer for this path.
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

/// Reads one version of one file. Runs may overlap.
#[async_trait]
pub trait Reader: Send + Sync {
    /// Sends nothing yet.
    fn run(self: Arc<Self>, range: Range<u64>) -> Result<Box<dyn Run>, Error>;

    /// Whether a read may give bytes of a later version, so that they need [`Self::confirm`].
    fn needs_confirmation(&self) -> bool {
        false
    }

    /// Succeeds only if every read that had ended before the call gave the bound version's bytes.
    async fn confirm(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// One range of a file, taken from the origin in one operation and read in order. Each call has a
/// deadline of its own. Dropping it ends the operation.
#[async_trait]
pub trait Run: Send {
    /// Returns once the next bytes are on their way, so that no memory waits for an origin that hangs.
    async fn ready(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Fills all of `into` with the next bytes that the origin's own client would give, or fails.
    async fn read(&mut self, into: &mut [u8]) -> Result<(), Error>;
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
    /// In two's complement before 1970, as in HDFS.
    pub modified_ms: u64,
    pub mode: u16,
    pub owner: String,
    pub group: String,
    /// The inode number.
    pub file_id: u64,
    /// Its length may grow, and no edit log will tell.
    pub being_written: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    pub entries: Vec<Entry>,
    pub more: bool,
    /// The entries that cannot be served, and why, in words.
    pub left_out: Vec<String>,
}

/// Each file's [`FileVersion::tag`], by its name in a [`Listing`]. One that is not served has none.
pub type Versions = HashMap<String, [u8; 16]>;
