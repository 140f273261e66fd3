//! The one way to a disk. A [`Request`] owns its buffers until the disk has finished with them,
//! also when its caller has gone.

mod mode;
mod pool;
mod read_queue;
mod ring;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

pub use mode::IoMode;
pub(crate) use pool::Pool;
pub(crate) use ring::Ring;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::memory::Buffer;

/// A small read occupies the device, and the ring, for longer than its size suggests.
const MIN_READ_COST_BYTES: usize = 16 << 10;

/// What a read counts for wherever reads in flight are limited.
pub(crate) fn read_cost(bytes: usize) -> usize {
    bytes.max(MIN_READ_COST_BYTES)
}

/// A core's access to the disks: a ring, a thread pool, or a simulator's fake.
pub trait Backend {
    /// Must lead to [`Request::finish`].
    fn submit(&self, request: Request);
}

pub enum Transfer {
    Read(Buffer),
    /// The parts are written one after the other.
    Write(Vec<Part>),
    Sync,
}

pub struct Part(pub(crate) Arc<Buffer>, pub(crate) Range<usize>);

impl Part {
    pub(crate) fn whole(buffer: Buffer) -> Self {
        let range = 0..buffer.len();
        Self(Arc::new(buffer), range)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

impl Transfer {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Read(buffer) => buffer.len(),
            Self::Write(parts) => parts.iter().map(|part| part.1.len()).sum(),
            Self::Sync => 0,
        }
    }
}

pub struct Request {
    pub device: usize,
    /// `None` once the disk is removed, and in a simulation.
    pub(crate) file: Option<Arc<File>>,
    pub offset: u64,
    pub transfer: Transfer,
    /// The request's share of the disk, which lasts as long as the disk holds the request.
    pub(crate) _share: Option<OwnedSemaphorePermit>,
    pub(crate) reply: oneshot::Sender<io::Result<Transfer>>,
}

impl Request {
    /// Takes the number of bytes moved. Direct I/O falls short only at a fault, so that is one.
    pub fn finish(self, result: io::Result<usize>) {
        let wanted = self.transfer.bytes();
        let result = result.and_then(|moved| match moved == wanted {
            true => Ok(self.transfer),
            false => Err(io::Error::other(format!("only {moved} of {wanted} bytes were moved"))),
        });
        // A caller that is past its deadline no longer listens.
        let _ = self.reply.send(result);
    }
}
