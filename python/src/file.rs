//! One version of a file, whoever serves it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use ringcache_client::blocks::Blocks;
use ringcache_client::{Buffer, ByteRange, Client, Code, Failure};
use ringcache_origin::{ErrorKind, FileVersion, HdfsVersion, LocatedBlocks, Origin, Reader};
use ringcache_protocol::Opened;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::block::Block;
use crate::error::Result;
use crate::hdfs;
use crate::lake::{HdfsResult, Lake, NodeResult, Target};

pub struct File {
    pub lake: Arc<Lake>,
    pub target: Target,
    pub version: FileVersion,
    on_node: OnceCell<ringcache_client::File>,
    /// The nodes no longer find the version, so they are not asked again.
    is_lost: AtomicBool,
    /// Whether that was for a truncation.
    after_loss: OnceCell<HdfsResult<()>>,
    on_hdfs: OnceCell<Arc<dyn Reader>>,
}

impl File {
    pub async fn open(lake: &Arc<Lake>, target: &Target) -> Result<Self> {
        let on_node = |node: Client, uri: String| async move {
            let opened = node.open(&uri).await?;
            let file = Self::of_version(lake.clone(), target.clone(), version_of(opened.opened()));
            Ok(Self { on_node: opened.into(), ..file })
        };
        let on_hdfs = |hdfs: Arc<dyn Origin>, user: String| async move {
            let version = hdfs.version(&user, &target.path).await?;
            let version = hdfs.readable(&user, &target.path, version).await?;
            let reader = hdfs.reader(&user, &target.path, &version).await?;
            let file = Self::of_version(lake.clone(), target.clone(), version);
            Ok(Self { on_hdfs: reader.into(), ..file })
        };
        lake.serve(target, on_node, on_hdfs).await
    }

    /// Sends nothing until it is read.
    pub fn of_version(lake: Arc<Lake>, target: Target, version: FileVersion) -> Self {
        let (on_node, is_lost, after_loss, on_hdfs) = Default::default();
        Self { lake, target, version, on_node, is_lost, after_loss, on_hdfs }
    }

    /// The ranges, back to back. They must lie in the file, and fit one request. The first attempt
    /// on a node receives into `buffer`.
    pub async fn read(
        self: Arc<Self>,
        ranges: Vec<ByteRange>,
        buffer: Option<Buffer>,
    ) -> Result<Block> {
        let (file, ranges, buffer) = (&*self, &ranges[..], Mutex::new(buffer));
        let on_node = |node: Client, uri: String| {
            let buffer = buffer.lock().take();
            file.read_node(node, uri, ranges, buffer)
        };
        let on_hdfs = |hdfs: Arc<dyn Origin>, user: String| file.read_hdfs(hdfs, user, ranges);
        self.lake.serve(&self.target, on_node, on_hdfs).await
    }

    async fn read_node(
        &self,
        node: Client,
        uri: String,
        ranges: &[ByteRange],
        buffer: Option<Buffer>,
    ) -> NodeResult<Block> {
        let Lake { pool, statistics, .. } = &*self.lake;
        let home = buffer.is_none().then(|| pool.clone());
        let lost = || {
            self.is_lost.store(true, Relaxed);
            Failure::new(Code::FileChanged, format!("{uri} changed after it was opened")).into()
        };
        if self.is_lost.load(Relaxed) {
            return Err(lost());
        }
        let read = async {
            let open = || async {
                let file = node.open(&uri).await?;
                is_same(&version_of(file.opened()), &self.version).then_some(file).ok_or_else(lost)
            };
            let file = self.on_node.get_or_try_init(open).await?;
            let bytes = ranges.iter().map(|range| range.length as usize).sum();
            file.read_ranges(ranges, buffer.unwrap_or_else(|| pool.take(bytes))).await
        };
        let buffer = read.await.map_err(|error: ringcache_client::Error| match error.code() {
            Some(
                Code::FileChanged
                | Code::NotFound
                | Code::IsDirectory
                | Code::NotDirectory
                | Code::PermissionDenied,
            ) => lost(),
            _ => error,
        })?;
        let (sources, mut counts) = (buffer.sources(), statistics.lock());
        counts.memory_bytes += sources.memory;
        counts.disk_bytes += sources.disk;
        counts.l2_bytes += sources.l2;
        counts.origin_bytes += sources.origin;
        Ok(Block::Node(buffer, home))
    }

    async fn read_hdfs(
        &self,
        hdfs: Arc<dyn Origin>,
        user: String,
        ranges: &[ByteRange],
    ) -> HdfsResult<Block> {
        let look = || self.version_in(&*hdfs, &user);
        if self.is_lost.load(Relaxed) {
            let answer = || async { look().await.map(|it| it.map(drop)).ok_or(()) };
            self.after_loss.get_or_try_init(answer).await.map_or(Ok(()), Clone::clone)?;
        }
        let take_over = || async {
            let version = look().await.unwrap_or_else(|| Ok(self.version.clone()))?;
            hdfs.reader(&user, &self.target.path, &version).await
        };
        let reader = self.on_hdfs.get_or_try_init(take_over).await?;
        let bytes = hdfs::read(reader, ranges).await?;
        self.lake.statistics.lock().fallback_bytes += bytes.len() as u64;
        Ok(Block::Hdfs(bytes))
    }

    /// Like HDFS's own stream, it goes on with the blocks that the open located, whatever has become
    /// of the path. Only a truncation puts other bytes in those, so the NameNode is asked about that.
    /// `None` if it does not answer.
    async fn version_in(&self, hdfs: &dyn Origin, user: &str) -> Option<HdfsResult<FileVersion>> {
        let asked = timeout(self.lake.settings.timeout, hdfs.version(user, &self.target.path));
        match asked.await.ok()? {
            // This one knows the inode, and so can follow a rename.
            Ok(now) if is_same(&now, &self.version) => Some(Ok(now)),
            Ok(now) if was_truncated(&self.version, &now) => {
                let message = "it was truncated after it was opened: open it again";
                Some(Err(ringcache_origin::Error::new(ErrorKind::Changed, message)))
            }
            Err(error) if error.kind == ErrorKind::Unavailable => None,
            _ => Some(Ok(self.version.clone())),
        }
    }
}

fn version_of(opened: &Opened) -> FileVersion {
    let hdfs = opened.hdfs.as_ref().map(|it| HdfsVersion {
        block_pool: it.block_pool.clone(),
        last_block_id: it.last_block_id,
        generation_stamp: it.generation_stamp,
        located_blocks: LocatedBlocks(opened.located_blocks.clone()),
        inode: None,
    });
    let (id, length) = (opened.version.0, opened.length);
    FileVersion { id, length, hdfs, uncacheable: None, links: Default::default() }
}

/// Ids will not do, since they depend on where a node's origin has its root.
fn is_same(one: &FileVersion, other: &FileVersion) -> bool {
    let last_block = |it: &FileVersion| it.hdfs.clone().map(|it| HdfsVersion { inode: None, ..it });
    one.length == other.length && last_block(one) == last_block(other)
}

/// Of two versions that are not the same.
fn was_truncated(before: &FileVersion, now: &FileVersion) -> bool {
    let [old, new] =
        [before, now].map(|it| Blocks::parse(it.hdfs.clone().unwrap_or_default().located_blocks.0));
    // The NameNode does not know how long a growing file is.
    let is_no_longer = now.length <= before.length && !now.is_being_written();
    new.begin_like(&old) && (is_no_longer || new.replace_any_of(&old))
}
