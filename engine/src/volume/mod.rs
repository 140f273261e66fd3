//! One disk's I/O: every transfer has a share, a deadline, and an effect on the disk's health.

pub(crate) mod file;
mod health;
mod mount;
mod mount_point;
mod read;
mod scheduler;
mod write;
mod zero;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use self::health::Health;
pub(crate) use self::health::LEAVING;
pub(crate) use self::mount::Mounted;
pub(crate) use self::read::{ReadFailure, Verified};
pub(crate) use self::scheduler::ReadShare;
use self::scheduler::Scheduler;
pub use self::scheduler::UserShare;
pub(crate) use self::zero::Turns;
use crate::io::{Backend, Request, Transfer};
use crate::memory::{Arena, Buffer, MAX_SEGMENT_BYTES};

/// No reader waits for a write, so a slow one only slows the fills until it has taken so many deadlines.
pub(crate) const WRITE_DEADLINES: u32 = 10;

/// A volume's storage. Its position among the devices is [`Request::device`].
#[derive(Clone, Debug)]
pub struct Device {
    pub name: String,
    /// A multiple of 4 KiB.
    pub bytes: u64,
    pub direct_io: bool,
    /// Just made, so a missing superblock is no damage.
    pub blank: bool,
    /// Stretches that had never been written when it was opened, in order. Need not be all.
    pub holes: Vec<Range<u64>>,
    /// For the ring and the thread pool. Its owner closes it by letting go.
    pub file: Weak<File>,
}

impl Device {
    pub(crate) fn is_hole(&self, bytes: Range<u64>) -> bool {
        let next = self.holes.get(self.holes.partition_point(|hole| hole.end < bytes.end));
        next.is_some_and(|hole| hole.start <= bytes.start)
    }
}

pub(crate) struct Volume {
    pub device: Device,
    pub number: usize,
    deadline: Duration,
    pub health: Health,
    scheduler: Scheduler,
    /// Headers, summaries and tables. Taken last and held only during I/O, so it cannot deadlock.
    metadata: Arc<Arena>,
    /// Pages that reclaim is copying, which must not wait for the fills that wait for it.
    copies: Arc<Arena>,
    pub written_bytes: AtomicU64,
    /// The copy of the purge table to write next. The other may be the only whole one.
    spare_table: AtomicUsize,
}

impl Volume {
    pub const OWN_MEMORY_BYTES: usize = 2 * MAX_SEGMENT_BYTES;

    pub fn new(
        number: usize,
        device: Device,
        deadline: Duration,
        read_share: ReadShare,
    ) -> io::Result<Self> {
        Ok(Self {
            health: Health::new(device.name.clone()),
            device,
            number,
            deadline,
            scheduler: Scheduler::new(read_share),
            metadata: Arena::new(MAX_SEGMENT_BYTES)?,
            copies: Arena::new(MAX_SEGMENT_BYTES)?,
            written_bytes: AtomicU64::new(0),
            spare_table: AtomicUsize::new(0),
        })
    }

    pub fn own_memory_in_use(&self) -> usize {
        self.metadata.used_bytes() + self.copies.used_bytes()
    }

    pub async fn release_own_memory(&self) {
        self.metadata.release().await;
        self.copies.release().await;
    }

    async fn read(
        &self,
        backend: &dyn Backend,
        offset: u64,
        buffer: Buffer,
        share: Option<OwnedSemaphorePermit>,
    ) -> io::Result<Buffer> {
        let read = self.transfer(backend, offset, Transfer::Read(buffer), share, self.deadline);
        read.await.map(into_buffer)
    }

    /// For reclaim and erasing. They delay readers as writes do, so they have the writes' share and deadline.
    async fn read_behind(
        &self,
        backend: &dyn Backend,
        offset: u64,
        buffer: Buffer,
    ) -> io::Result<Buffer> {
        self.transfer_behind(backend, offset, Transfer::Read(buffer)).await.map(into_buffer)
    }

    async fn transfer_behind(
        &self,
        backend: &dyn Backend,
        offset: u64,
        transfer: Transfer,
    ) -> io::Result<Transfer> {
        let share = Some(self.scheduler.acquire_write(transfer.bytes()).await);
        let is_sync = matches!(transfer, Transfer::Sync);
        let done = self.transfer(backend, offset, transfer, share, self.deadline * WRITE_DEADLINES);
        done.await.inspect_err(|error| {
            // A late write could land on a region's next use, and a late read keeps the share.
            if error.kind() == io::ErrorKind::TimedOut && !is_sync {
                self.health.take_offline(&error.to_string());
            }
        })
    }

    async fn transfer(
        &self,
        backend: &dyn Backend,
        offset: u64,
        transfer: Transfer,
        share: Option<OwnedSemaphorePermit>,
        deadline: Duration,
    ) -> io::Result<Transfer> {
        let verb = match transfer {
            Transfer::Read(_) => "read",
            Transfer::Write(_) => "write",
            Transfer::Sync => "sync",
        };
        let writing = matches!(transfer, Transfer::Write(_));
        let (reply, completion) = oneshot::channel();
        let file = self.device.file.upgrade();
        backend.submit(Request {
            device: self.number,
            file,
            offset,
            transfer,
            _share: share,
            reply,
        });
        let Ok(finished) = tokio::time::timeout(deadline, completion).await else {
            let problem = format!("a {verb} took longer than {deadline:?}");
            self.health.record_failure(&problem);
            return Err(io::Error::new(io::ErrorKind::TimedOut, problem));
        };
        let result = finished.unwrap_or_else(|gone| Err(io::Error::other(gone)));
        match &result {
            Ok(done) if writing => _ = self.written_bytes.fetch_add(done.bytes() as u64, Relaxed),
            Ok(_) => {}
            Err(error) => self.health.record_failure(&format!("a {verb} failed: {error}")),
        }
        result
    }
}

fn into_buffer(read: Transfer) -> Buffer {
    match read {
        Transfer::Read(buffer) => buffer,
        _ => unreachable!("a backend returns the transfer that it was given"),
    }
}

#[cfg(test)]
impl Volume {
    fn for_test() -> Self {
        let device = Device {
            name: "disk".into(),
            bytes: 64 << 20,
            direct_io: true,
            blank: true,
            holes: Vec::new(),
            file: Weak::new(),
        };
        Self::new(0, device, Duration::from_secs(1), ReadShare { bytes: 1 << 20, cores: 1 })
            .unwrap()
    }
}
