use std::mem;
use std::sync::Arc;

use ringcache_protocol::{Open, Opened, Read, Reply, Request};

use crate::buffer::cut;
use crate::cluster::Striped;
use crate::connection::Lease;
use crate::link::retry;
use crate::{
    Buffer, ByteRange, Chunks, Client, Error, HdfsVersion, OpenOptions, Result, VersionId, Warmed,
};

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

/// A version that is open on one server, and is opened again after a reconnect.
#[derive(Debug)]
pub(crate) struct NodeFile {
    pub client: Client,
    pub path: String,
    pub opened: Opened,
    options: OpenOptions,
    lease: parking_lot::Mutex<Arc<Lease>>,
    reopening: tokio::sync::Mutex<()>,
}

impl File {
    pub(crate) async fn open(client: &Client, path: &str, options: OpenOptions) -> Result<Self> {
        Ok(Self(match &client.cluster {
            None => Handles::One(NodeFile::open(client.clone(), path, options).await?),
            Some(cluster) => Handles::Striped(
                Box::pin(Striped::open(cluster, client, path, options)).await?.into(),
            ),
        }))
    }

    fn first(&self) -> &NodeFile {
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

    /// False when the server only passes reads through to the origin.
    pub fn is_cached(&self) -> bool {
        self.first().opened.cached
    }

    pub fn hdfs_version(&self) -> Option<&HdfsVersion> {
        self.first().opened.hdfs.as_ref()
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

    /// Reads a range of any length in order, a few megabytes ahead of the caller.
    pub fn chunks(&self, offset: u64, length: u64) -> Chunks {
        let range = cut(ByteRange { offset, length }, self.length());
        Chunks::new(self.clone(), range, self.first().client.server().page_bytes.into())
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

impl NodeFile {
    pub async fn open(client: Client, path: &str, options: OpenOptions) -> Result<Arc<Self>> {
        // They tell a later open whether the file has only grown.
        let options = OpenOptions { flags: options.flags | Open::LOCATIONS, ..options };
        let lease = retry(|| client.lease(path, options)).await?;
        Ok(Self::new(client, path, options, lease.opened.clone(), lease))
    }

    /// The same stream on another server.
    pub async fn on(&self, client: Client) -> Result<Arc<Self>> {
        let lease = retry(|| client.resume(&self.path, self.options, &self.opened)).await?;
        Ok(Self::new(client, &self.path, self.options, self.opened.clone(), lease))
    }

    fn new(
        client: Client,
        path: &str,
        options: OpenOptions,
        opened: Opened,
        lease: Lease,
    ) -> Arc<Self> {
        let (path, lease) = (path.into(), Arc::new(lease).into());
        Arc::new(Self { client, path, opened, options, lease, reopening: Default::default() })
    }

    pub async fn read(&self, ranges: &[ByteRange], mut buffer: Buffer) -> Result<Buffer> {
        retry(|| self.read_once(ranges, mem::take(&mut buffer))).await
    }

    pub async fn warm(&self, range: ByteRange) -> Result<Warmed> {
        let reply = retry(|| async {
            let lease = self.lease().await?;
            let pages = Read { handle: lease.handle(), ranges: vec![range] };
            lease.connection.call(Request::Warm(pages)).await
        });
        match reply.await? {
            Reply::Warmed(warmed) => Ok(warmed),
            _ => Err(Error::wrong_reply()),
        }
    }

    async fn read_once(&self, ranges: &[ByteRange], mut buffer: Buffer) -> Result<Buffer> {
        let ranges = buffer.lay_out(ranges, self.opened.length)?;
        if buffer.is_empty() {
            return Ok(buffer);
        }
        let lease = self.lease().await?;
        lease.connection.read(Read { handle: lease.handle(), ranges }, buffer).await
    }

    async fn lease(&self) -> Result<Arc<Lease>> {
        match self.live_lease() {
            Some(lease) => Ok(lease),
            // Boxed to keep the future of every ordinary read small.
            None => Box::pin(self.reopen()).await,
        }
    }

    fn live_lease(&self) -> Option<Arc<Lease>> {
        Some(self.lease.lock().clone()).filter(|lease| lease.connection.is_alive())
    }

    async fn reopen(&self) -> Result<Arc<Lease>> {
        // Reconnect first: behind the lock, each reader would wait out a dead server in turn.
        self.client.reconnect().await?;
        let _one_at_a_time = self.reopening.lock().await;
        if let Some(lease) = self.live_lease() {
            return Ok(lease);
        }
        let lease = Arc::new(self.client.resume(&self.path, self.options, &self.opened).await?);
        *self.lease.lock() = lease.clone();
        Ok(lease)
    }
}
