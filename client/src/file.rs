use std::mem;
use std::sync::Arc;

use ringcache_protocol::{Opened, Read, Reply, Request};

use crate::buffer::cut;
use crate::connection::Lease;
use crate::link::retry;
use crate::{
    Buffer, ByteRange, Chunks, Client, Error, HdfsVersion, OpenOptions, Result, VersionId, Warmed,
};

/// One version of a file. Reads give that version's bytes or fail with `FileChanged`.
/// Clones share the handle, and the last to go closes it.
///
/// Every range is cut at the end of the file; one that starts at or past the end is empty.
#[derive(Clone, Debug)]
pub struct File(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    client: Client,
    path: String,
    opened: Opened,
    reopen_with: OpenOptions,
    lease: parking_lot::Mutex<Arc<Lease>>,
    reopening: tokio::sync::Mutex<()>,
}

impl File {
    pub(crate) fn new(client: Client, path: &str, options: OpenOptions, lease: Lease) -> Self {
        Self(Arc::new(Shared {
            client,
            path: path.into(),
            opened: lease.opened.clone(),
            reopen_with: options.version(lease.opened.version),
            lease: Arc::new(lease).into(),
            reopening: Default::default(),
        }))
    }

    pub fn path(&self) -> &str {
        &self.0.path
    }

    pub fn length(&self) -> u64 {
        self.0.opened.length
    }

    pub fn version(&self) -> VersionId {
        self.0.opened.version
    }

    /// False when the server only passes reads through to the origin.
    pub fn is_cached(&self) -> bool {
        self.0.opened.cached
    }

    pub fn hdfs_version(&self) -> Option<&HdfsVersion> {
        self.0.opened.hdfs.as_ref()
    }

    pub async fn read_at(&self, offset: u64, length: u64) -> Result<Buffer> {
        self.read_ranges(&[ByteRange { offset, length }], Buffer::new()).await
    }

    /// Reads up to 4,096 ranges with one request. Pass the buffer of an earlier read to reuse it.
    pub async fn read_ranges(&self, ranges: &[ByteRange], mut buffer: Buffer) -> Result<Buffer> {
        retry(|| self.read_once(ranges, mem::take(&mut buffer))).await
    }

    /// Reads a range of any length in order, a few megabytes ahead of the caller.
    pub fn chunks(&self, offset: u64, length: u64) -> Chunks {
        let range = cut(ByteRange { offset, length }, self.length());
        Chunks::new(self.clone(), range, self.0.client.server().page_bytes.into())
    }

    /// Returns once the pages under the range are on the server's disk. The server says nothing
    /// until then, so ask for no more than it can load within the progress timeout.
    pub async fn warm(&self, offset: u64, length: u64) -> Result<Warmed> {
        let range = cut(ByteRange { offset, length }, self.length());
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
        let ranges = buffer.lay_out(ranges, self.length())?;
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
        Some(self.0.lease.lock().clone()).filter(|lease| lease.connection.is_alive())
    }

    async fn reopen(&self) -> Result<Arc<Lease>> {
        // Reconnect first: behind the lock, each reader would wait out a dead server in turn.
        self.0.client.reconnect().await?;
        let _one_at_a_time = self.0.reopening.lock().await;
        if let Some(lease) = self.live_lease() {
            return Ok(lease);
        }
        let lease = Arc::new(self.0.client.lease(&self.0.path, self.0.reopen_with).await?);
        *self.0.lease.lock() = lease.clone();
        Ok(lease)
    }
}
