//! A reader bound to one version of an HDFS file.
//!
//! The file is opened by inode id, which no rename can redirect. `hdfs-native` does not say which
//! blocks it located, so it opens the file between two looks at that inode's version.
//!
//! That is not enough for ever. Truncate and append rewrite a block in place, and a DataNode
//! serves the new bytes to a reader that asks with the old generation stamp. So a read counts
//! only if the version was seen no more than [`TRUSTED_FOR`] before the read ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::Shared;
use super::data::Blocks;
use super::direct::Replicas;
use super::retry::{Failure, Retries};
use super::stripes::ReaderId;
use crate::{Error, ErrorKind, FileVersion, Reader};

/// To rewrite a block takes a truncate, a DataNode heartbeat (every 3 s), a block recovery and a
/// new write pipeline. Asking after every read would cost the NameNode a call per page.
const TRUSTED_FOR: Duration = Duration::from_millis(100);
/// However many reads fail, blocks are not located again sooner than this.
const RELOCATE_AFTER: Duration = Duration::from_millis(500);

/// One version of a file, as one user reaches it.
pub(super) struct Target {
    pub shared: Arc<Shared>,
    pub user: String,
    /// Absolute in HDFS.
    pub path: String,
    pub version: FileVersion,
}

struct Located {
    source: Source,
    at: Instant,
}

enum Source {
    Direct(Replicas),
    Library(Blocks),
    /// With the data in one row of cells.
    Striped(Blocks, u64),
}

impl Target {
    fn expect(&self, found: &FileVersion) -> Result<(), Failure> {
        if found.id == self.version.id { Ok(()) } else { Err(Failure::changed()) }
    }

    async fn inode(&self) -> Result<u64, Failure> {
        let found = self.shared.metadata.identify(&self.user, &self.path).await;
        let (inode, version) = found.map_err(gone_is_changed)?;
        self.expect(&version).map(|()| inode)
    }

    /// Checks the version and the user's permission. Gives the file's stripe size.
    async fn check(&self) -> Result<Option<u64>, Failure> {
        let found = self.shared.metadata.content(&self.user, &self.path).await;
        let content = found.map_err(gone_is_changed)?;
        self.expect(&content.version).map(|()| content.stripe_bytes)
    }

    async fn locate(&self) -> Result<Located, Failure> {
        let Shared { clients, metadata, .. } = &*self.shared;
        if !metadata.name_nodes.use_kerberos() {
            let at = Instant::now();
            let found = metadata.replicas(&self.user, &self.path, self.version.length).await;
            let (content, replicas) = found.map_err(gone_is_changed)?;
            self.expect(&content.version)?;
            if let Some(replicas) = replicas {
                return Ok(Located { source: Source::Direct(replicas), at });
            }
        }
        let opened = clients.open(metadata.name_nodes.active(), &self.user, &self.path).await;
        let at = Instant::now();
        // Also after a failure: it finds the active NameNode, and knows the cause better.
        let stripe_bytes = self.check().await?;
        let blocks = opened.map_err(gone_is_changed)?;
        // While a file is open for append, its last block is left out.
        if blocks.length() != self.version.length {
            return Err(Failure::changed());
        }
        let source = match stripe_bytes {
            Some(bytes) => Source::Striped(blocks, bytes),
            None => Source::Library(blocks),
        };
        Ok(Located { source, at })
    }

    fn at(&self, path: String) -> Self {
        let (shared, user) = (self.shared.clone(), self.user.clone());
        Self { shared, user, path, version: self.version.clone() }
    }

    /// The path by which to reach the file from now on, and its blocks.
    async fn pin(&self) -> Result<(Self, Located), Failure> {
        // A snapshot's file has the live file's inode id, but its path cannot be renamed over.
        if !self.path.contains("/.snapshot/") {
            let inode = self.inode().await?;
            let by_inode = self.at(format!("/.reserved/.inodes/{inode}"));
            match by_inode.locate().await {
                Ok(located) => return Ok((by_inode, located)),
                Err(failure) if failure.kind == ErrorKind::Unavailable => return Err(failure),
                Err(failure) if self.inode().await? != inode => return Err(failure),
                // The file is still there, so it may be inode paths that fail, as on a router.
                Err(_) => {}
            }
        }
        Ok((self.at(self.path.clone()), self.locate().await?))
    }

    pub async fn bind(&self, name: &str) -> Result<Arc<dyn Reader>, Failure> {
        static READERS: AtomicU64 = AtomicU64::new(0);
        let (target, located) = if self.version.length == 0 {
            (self.at(self.path.clone()), None)
        } else {
            self.pin().await.map(|(target, located)| (target, Some(Arc::new(located))))?
        };
        Ok(Arc::new(FileReader {
            id: ReaderId(READERS.fetch_add(1, Relaxed)),
            name: name.into(),
            target,
            seen: Mutex::new(located.as_ref().map(|located| located.at)),
            located: Mutex::new(located),
        }))
    }
}

fn gone_is_changed(failure: Failure) -> Failure {
    use ErrorKind::{BeingWritten, IsDirectory, NotDirectory, NotFound};
    match failure.kind {
        NotFound | IsDirectory | NotDirectory | BeingWritten => Failure::changed(),
        _ => failure,
    }
}

struct FileReader {
    id: ReaderId,
    name: String,
    target: Target,
    /// Both locks are held across NameNode calls, so that concurrent reads share them.
    located: Mutex<Option<Arc<Located>>>,
    /// When the last successful check of the version began.
    seen: Mutex<Option<Instant>>,
}

impl FileReader {
    async fn attempt(&self, offset: u64, into: &mut [u8]) -> Result<(), Failure> {
        let located = self.located().await?;
        let (Located { source, at }, shared) = (&*located, &self.target.shared);
        let read = match source {
            Source::Direct(replicas) => replicas.read(&shared.data_nodes, offset, into).await,
            Source::Striped(blocks, bytes) => {
                shared.stripes.read(self.id, blocks, *bytes, offset, into).await
            }
            Source::Library(blocks) => {
                let length = into.len();
                let copy = |at: usize, piece: bytes::Bytes| {
                    into[at..at + piece.len()].copy_from_slice(&piece);
                };
                blocks.read(offset, length, copy).await
            }
        };
        // Replicas move and tokens expire.
        if read.is_err() && at.elapsed() >= RELOCATE_AFTER {
            self.located.lock().await.take_if(|current| Arc::ptr_eq(current, &located));
        }
        self.confirm(Instant::now()).await.and(read)
    }

    async fn located(&self) -> Result<Arc<Located>, Failure> {
        let mut current = self.located.lock().await;
        if let Some(located) = &*current {
            return Ok(located.clone());
        }
        Ok(current.insert(Arc::new(self.target.locate().await?)).clone())
    }

    async fn confirm(&self, read_ended: Instant) -> Result<(), Failure> {
        let mut seen = self.seen.lock().await;
        if seen.is_none_or(|seen| read_ended > seen + TRUSTED_FOR) {
            let asked = Instant::now();
            self.target.check().await?;
            *seen = Some(asked);
        }
        Ok(())
    }
}

#[async_trait]
impl Reader for FileReader {
    async fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Error> {
        self.target.version.check_range(&self.name, offset, into.len())?;
        if into.is_empty() {
            return Ok(());
        }
        let mut retries = Retries::new(&self.name, self.target.shared.deadline);
        loop {
            match retries.attempt(self.attempt(offset, into)).await {
                None => {}
                // It was moved to a trash folder, say. Or this reader is shared, and another
                // user, who may still read the file, needs to be told to open it again.
                Some(Err(error)) if error.kind == ErrorKind::PermissionDenied => {
                    return Err(Error::changed(&self.name));
                }
                Some(result) => return result,
            }
        }
    }
}

impl Drop for FileReader {
    fn drop(&mut self) {
        self.target.shared.stripes.forget(self.id);
    }
}
