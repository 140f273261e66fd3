use std::mem;
use std::sync::Arc;

use ringcache_protocol::{Open, Opened, Read, Reply, Request};

use crate::connection::OpenHandle;
use crate::link::retry;
use crate::session::Session;
use crate::{Buffer, ByteRange, Error, OpenOptions, Result, Warmed};

/// A version that is open on one server, and is opened again after a reconnect.
#[derive(Debug)]
pub(crate) struct NodeFile {
    pub session: Session,
    pub path: String,
    pub opened: Opened,
    options: OpenOptions,
    handle: parking_lot::Mutex<Arc<OpenHandle>>,
    reopening: tokio::sync::Mutex<()>,
}

impl NodeFile {
    pub async fn open(session: Session, path: &str, options: OpenOptions) -> Result<Arc<Self>> {
        // They tell a later open whether the file has only grown.
        let options = OpenOptions { flags: options.flags | Open::LOCATIONS, ..options };
        let handle = retry(|| session.open(path, options)).await?;
        Ok(Self::new(session, path, options, handle.opened.clone(), handle))
    }

    /// The same stream on another server.
    pub async fn on(&self, session: Session) -> Result<Arc<Self>> {
        let handle = retry(|| session.resume(&self.path, self.options, &self.opened)).await?;
        Ok(Self::new(session, &self.path, self.options, self.opened.clone(), handle))
    }

    fn new(
        session: Session,
        path: &str,
        options: OpenOptions,
        opened: Opened,
        handle: OpenHandle,
    ) -> Arc<Self> {
        let (path, handle) = (path.into(), Arc::new(handle).into());
        Arc::new(Self { session, path, opened, options, handle, reopening: Default::default() })
    }

    pub async fn read(&self, ranges: &[ByteRange], mut buffer: Buffer) -> Result<Buffer> {
        retry(|| self.read_once(ranges, mem::take(&mut buffer))).await
    }

    pub async fn warm(&self, range: ByteRange) -> Result<Warmed> {
        let reply = retry(|| async {
            let handle = self.handle().await?;
            let pages = Read { handle: handle.id(), ranges: vec![range] };
            handle.connection.call(Request::Warm(pages)).await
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
        let handle = self.handle().await?;
        handle.connection.read(Read { handle: handle.id(), ranges }, buffer).await
    }

    async fn handle(&self) -> Result<Arc<OpenHandle>> {
        match self.live_handle() {
            Some(handle) => Ok(handle),
            // Boxed to keep the future of every ordinary read small.
            None => Box::pin(self.reopen()).await,
        }
    }

    fn live_handle(&self) -> Option<Arc<OpenHandle>> {
        Some(self.handle.lock().clone()).filter(|handle| handle.connection.is_alive())
    }

    async fn reopen(&self) -> Result<Arc<OpenHandle>> {
        // Reconnect first: behind the lock, each reader would wait out a dead server in turn.
        self.session.link.connection().await?;
        let _one_at_a_time = self.reopening.lock().await;
        if let Some(handle) = self.live_handle() {
            return Ok(handle);
        }
        let handle = Arc::new(self.session.resume(&self.path, self.options, &self.opened).await?);
        *self.handle.lock() = handle.clone();
        Ok(handle)
    }
}
