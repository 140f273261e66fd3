//! One stream of an HDFS file. Like HDFS's own it reads the blocks that its open located, so nothing
//! that happens to the file's path or permissions ends it.
//!
//! Truncate and append rewrite a block in place, and a DataNode serves the new bytes to a reader that
//! asks with the old generation stamp. The NameNode has a new version before that can happen, so
//! bytes are the version's if the NameNode still has it after they were read.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::layout::{Layout, decode};
use super::retry::{Failure, Retries, retry};
use super::rpc::messages::LocatedBlocks;
use super::run::BlockRun;
use super::shared::Shared;
use super::sources::Sources;
use crate::{Error, ErrorKind, FileVersion, Reader, Run};

/// However many reads fail, blocks are not located again sooner than this.
const RELOCATE_AFTER: Duration = Duration::from_millis(500);

pub(super) struct FileReader {
    shared: Arc<Shared>,
    /// What messages call the file.
    name: String,
    user: String,
    /// Absolute in HDFS.
    path: String,
    version: FileVersion,
    sources: Mutex<Arc<Sources>>,
    /// When the blocks were last located again. Held meanwhile, so that reads share the call.
    relocated: tokio::sync::Mutex<Option<Instant>>,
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
        let layout = Layout::new(blocks_of(version)?, version.length)?;
        Ok(Self {
            sources: Mutex::new(Sources::new(&shared, user, layout.into())),
            shared,
            name: name.into(),
            user: user.into(),
            path: path.into(),
            version: version.clone(),
            relocated: Default::default(),
        })
    }

    /// One [`BlockRun::step`].
    async fn attempt(&self, run: &mut BlockRun, into: &mut [u8]) -> Result<usize, Failure> {
        let mut sources = self.sources.lock().clone();
        if sources.layout.covered_bytes <= run.rest.start {
            sources = self.relocate(&sources, Duration::ZERO).await?;
        }
        if sources.layout.covered_bytes <= run.rest.start {
            return Err(Failure::unavailable("the NameNode does not list all of its blocks"));
        }
        let read = run.step(&self.shared, &sources, into).await;
        if read.is_err() {
            // Replicas move and tokens expire.
            run.restart();
            self.relocate(&sources, RELOCATE_AFTER).await?;
        }
        read
    }

    /// Replaces `stale` with all of the version's blocks, unless that was tried within `pause`.
    async fn relocate(
        &self,
        stale: &Arc<Sources>,
        pause: Duration,
    ) -> Result<Arc<Sources>, Failure> {
        let mut relocated = self.relocated.lock().await;
        let current = self.sources.lock().clone();
        let is_shorter = current.layout.covered_bytes < self.version.length;
        let is_replaced = !Arc::ptr_eq(&current, stale) && !is_shorter;
        if is_replaced || relocated.is_some_and(|at| at.elapsed() < pause) {
            return Ok(current);
        }
        // Whatever the NameNode says, the blocks that are held may still be readable.
        *self.sources.lock() = Sources::new(&self.shared, &self.user, current.layout.clone());
        let (length, own) = (self.version.length, blocks_of(&self.version)?);
        let layout = self.find(length + 1, |found| {
            let blocks = blocks_of(found).ok()?;
            let is_open = blocks.under_construction && !blocks.last_is_complete;
            let has_grown = blocks.grew_from(&own) && (is_open || found.length >= length);
            has_grown.then(|| Layout::new(blocks, length))
        });
        let sources = Sources::new(&self.shared, &self.user, layout.await??.into());
        (*self.sources.lock(), *relocated) = (sources.clone(), Some(Instant::now()));
        Ok(sources)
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
    fn run(self: Arc<Self>, range: Range<u64>) -> Result<Box<dyn Run>, Error> {
        self.version.check_range(&self.name, &range)?;
        Ok(Box::new(FileRun { reader: self, blocks: BlockRun::new(range) }))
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

struct FileRun {
    reader: Arc<FileReader>,
    blocks: BlockRun,
}

#[async_trait]
impl Run for FileRun {
    async fn ready(&mut self) -> Result<(), Error> {
        self.read(&mut []).await
    }

    async fn read(&mut self, into: &mut [u8]) -> Result<(), Error> {
        let Self { reader, blocks } = self;
        let (mut retries, mut filled) = (Retries::new(&reader.name, reader.shared.deadline), 0);
        while !blocks.rest.is_empty() {
            let attempt = reader.attempt(blocks, &mut into[filled..]);
            let Some(bytes) = retries.attempt(attempt).await else { continue };
            filled += bytes?;
            if filled == into.len() {
                break;
            }
        }
        assert_eq!(filled, into.len(), "a read within its run");
        Ok(())
    }
}
