use std::sync::Arc;

use ringcache_protocol::Opened;

use crate::buffer::cut;
use crate::cluster::{Cluster, Striped};
use crate::node_file::NodeFile;
use crate::session::Session;
use crate::{Buffer, ByteRange, OpenOptions, Result, VersionId, Warmed};

/// One version of a file. Reads give that version's bytes or fail with `FileChanged`; only a block
/// that HDFS truncates and refills meanwhile can give its new bytes, as in HDFS's own stream.
/// Clones share the handle, and the last to go closes it.
///
/// Every range is cut at the end of the file; one that starts at or past the end is empty.
#[derive(Clone, Debug)]
pub struct File(Handles);

#[derive(Clone, Debug)]
enum Handles {
    One(Arc<NodeFile>),
    Striped(Arc<Striped>),
}

impl File {
    pub(crate) async fn open(
        session: &Session,
        cluster: Option<&Arc<Cluster>>,
        path: &str,
        options: OpenOptions,
    ) -> Result<Self> {
        Ok(Self(match cluster {
            None => Handles::One(NodeFile::open(session.clone(), path, options).await?),
            Some(cluster) => Handles::Striped(
                Box::pin(Striped::open(cluster, session, path, options)).await?.into(),
            ),
        }))
    }

    pub(crate) fn first(&self) -> &NodeFile {
        match &self.0 {
            Handles::One(only) => only,
            Handles::Striped(striped) => &striped.first,
        }
    }

    pub fn path(&self) -> &str {
        &self.first().path
    }

    pub fn length(&self) -> u64 {
        self.first().opened.length
    }

    pub fn version(&self) -> VersionId {
        self.first().opened.version
    }

    /// The server's answer to the open. In HDFS it locates the version's blocks.
    #[doc(hidden)]
    pub fn opened(&self) -> &Opened {
        &self.first().opened
    }

    /// False when the server only passes reads through to the origin.
    pub fn is_cached(&self) -> bool {
        self.first().opened.cached
    }

    pub async fn read_at(&self, offset: u64, length: u64) -> Result<Buffer> {
        self.read_ranges(&[ByteRange { offset, length }], Buffer::new()).await
    }

    /// Reads up to 4,096 ranges with one request, or in a cluster one for each stripe. Pass the
    /// buffer of an earlier read to reuse it.
    pub async fn read_ranges(&self, ranges: &[ByteRange], buffer: Buffer) -> Result<Buffer> {
        match &self.0 {
            Handles::One(only) => only.read(ranges, buffer).await,
            // Boxed to keep the future of a single server's read small.
            Handles::Striped(striped) => Box::pin(striped.read(ranges, buffer)).await,
        }
    }

    /// Returns once the pages under the range are on the server's disk. The server says nothing
    /// until then, so ask for no more than it can load within the progress timeout.
    pub async fn warm(&self, offset: u64, length: u64) -> Result<Warmed> {
        let range = cut(ByteRange { offset, length }, self.length());
        match &self.0 {
            Handles::One(only) => only.warm(range).await,
            Handles::Striped(striped) => Box::pin(striped.warm(range)).await,
        }
    }
}
