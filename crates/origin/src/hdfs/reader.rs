//! One stream of an HDFS file. Like HDFS's own it reads the blocks that its open located, so nothing
//! that happens to the file's path or permissions ends it.
//!
//! Truncate and append rewrite a block in place, and a DataNode serves the new bytes to a reader that
//! asks with the old generation stamp. The NameNode has a new version before that can happen, so
//! bytes are the version's if the NameNode still has it after they were read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::data::Blocks;
use super::direct::Replicas;
use super::layout::{Layout, decode};
use super::retry::{Failure, Retries, retry};
use super::rpc::messages::LocatedBlocks;
use super::shared::Shared;
use super::stripes::ReaderId;
use crate::{Error, ErrorKind, FileVersion, Reader};

/// However many reads fail, blocks are not located again sooner than this.
const RELOCATE_AFTER: Duration = Duration::from_millis(500);

pub(super) struct FileReader {
    id: ReaderId,
    shared: Arc<Shared>,
    /// What messages call the file.
    name: String,
    user: String,
    /// Absolute in HDFS.
    path: String,
    version: FileVersion,
    source: Mutex<Arc<Source>>,
    /// When the blocks were last located again. Held meanwhile, so that reads share the call.
    relocated: tokio::sync::Mutex<Option<Instant>>,
}

/// Blocks, and what has been learnt of their DataNodes.
struct Source {
    layout: Arc<Layout>,
    direct: Replicas,
    library: OnceCell<Blocks>,
}

impl Source {
    fn new(layout: Arc<Layout>) -> Arc<Self> {
        Arc::new(Self { layout, direct: Replicas::default(), library: OnceCell::new() })
    }
}

impl FileReader {
    /// Sends nothing.
    pub fn new(
        shared: Arc<Shared>,
        name: &str,
        user: &str,
        path: &str,
        version: &FileVersion,
    ) -> Result<Self, Failure> {
        static READERS: AtomicU64 = AtomicU64::new(0);
        let layout = Layout::new(blocks_of(version)?, version.length)?;
        Ok(Self {
            id: ReaderId(READERS.fetch_add(1, Relaxed)),
            shared,
            name: name.into(),
            user: user.into(),
            path: path.into(),
            version: version.clone(),
            source: Mutex::new(Source::new(layout.into())),
            relocated: Default::default(),
        })
    }

    async fn attempt(&self, offset: u64, into: &mut [u8]) -> Result<(), Failure> {
        let mut source = self.source.lock().clone();
        let end = offset + into.len() as u64;
        if source.layout.covered_bytes < end {
            source = self.relocate(&source, Duration::ZERO).await?;
        }
        if source.layout.covered_bytes < end {
            return Err(Failure::unavailable("the NameNode does not list all of its blocks"));
        }
        let read = self.read_from(&source, offset, into).await;
        if read.is_err() {
            // Replicas move and tokens expire.
            self.relocate(&source, RELOCATE_AFTER).await?;
        }
        read
    }

    async fn read_from(
        &self,
        source: &Source,
        offset: u64,
        into: &mut [u8],
    ) -> Result<(), Failure> {
        let (Shared { data_nodes, library, stripes, .. }, layout) = (&*self.shared, &source.layout);
        if layout.is_plain() {
            return source.direct.read(data_nodes, &layout.blocks, offset, into).await;
        }
        let blocks = source.library.get_or_try_init(|| library.open(&self.user, layout)).await?;
        if let Some(stripe_bytes) = layout.stripe_bytes {
            return stripes.read(self.id, blocks, stripe_bytes, offset, into).await;
        }
        let length = into.len();
        let copy =
            |at: usize, piece: bytes::Bytes| into[at..at + piece.len()].copy_from_slice(&piece);
        blocks.read(offset, length, copy).await
    }

    /// Replaces `stale` with all of the version's blocks, unless that was tried within `pause`.
    async fn relocate(&self, stale: &Arc<Source>, pause: Duration) -> Result<Arc<Source>, Failure> {
        let mut relocated = self.relocated.lock().await;
        let current = self.source.lock().clone();
        let is_shorter = current.layout.covered_bytes < self.version.length;
        let is_replaced = !Arc::ptr_eq(&current, stale) && !is_shorter;
        if is_replaced || relocated.is_some_and(|at| at.elapsed() < pause) {
            return Ok(current);
        }
        // Whatever the NameNode says, the blocks that are held may still be readable.
        *self.source.lock() = Source::new(current.layout.clone());
        let (length, own) = (self.version.length, blocks_of(&self.version)?);
        let layout = self.find(length + 1, |found| {
            let blocks = blocks_of(found).ok()?;
            let is_open = blocks.under_construction && !blocks.last_is_complete;
            let has_grown = blocks.grew_from(&own) && (is_open || found.length >= length);
            has_grown.then(|| Layout::new(blocks, length))
        });
        let source = Source::new(layout.await??.into());
        (*self.source.lock(), *relocated) = (source.clone(), Some(Instant::now()));
        Ok(source)
    }

    /// Looks for a version that `accept` takes: at the path, and then wherever the inode has gone.
    async fn find<T>(
        &self,
        bytes: u64,
        accept: impl Fn(&FileVersion) -> Option<T>,
    ) -> Result<T, Failure> {
        let metadata = &self.shared.metadata;
        let check = |found: Result<FileVersion, Failure>| {
            accept(&found.map_err(gone_is_changed)?).ok_or_else(Failure::changed)
        };
        let failure = match check(metadata.locate(&self.user, &self.path, bytes).await) {
            Err(failure) if failure.kind != ErrorKind::Unavailable => failure,
            outcome => return outcome,
        };
        let Some(inode) = self.version.inode() else { return Err(failure) };
        let by_inode = format!("/.reserved/.inodes/{}", inode.id);
        // A Router may know no such paths.
        check(metadata.locate(&self.user, &by_inode, bytes).await)
            .map_err(|it| if it.passing { it } else { failure })
    }
}

fn blocks_of(version: &FileVersion) -> Result<LocatedBlocks, Failure> {
    decode(version.hdfs.as_ref().map_or(&[], |hdfs| &hdfs.located_blocks.0))
}

fn gone_is_changed(failure: Failure) -> Failure {
    use ErrorKind::{IsDirectory, NotDirectory, NotFound, Unsupported};
    match failure.kind {
        NotFound | IsDirectory | NotDirectory | Unsupported => Failure::changed(),
        _ => failure,
    }
}

#[async_trait]
impl Reader for FileReader {
    async fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Error> {
        self.version.check_range(&self.name, offset, into.len())?;
        if into.is_empty() {
            return Ok(());
        }
        let mut retries = Retries::new(&self.name, self.shared.deadline);
        loop {
            if let Some(result) = retries.attempt(self.attempt(offset, into)).await {
                return result;
            }
        }
    }

    fn needs_confirmation(&self) -> bool {
        true
    }

    async fn confirm(&self) -> Result<(), Error> {
        let is_same = |found: &FileVersion| {
            (found.id == self.version.id && !found.is_being_written()).then_some(())
        };
        // The last block comes with any range, so ask for the smallest.
        retry(&self.name, self.shared.deadline, || self.find(1, is_same)).await
    }
}

impl Drop for FileReader {
    fn drop(&mut self) {
        self.shared.stripes.forget(self.id);
    }
}
