//! The index is only a hint. No byte leaves here unless it matches a checksum that was computed
//! from the origin's bytes, or taken from an intact header of this very entry.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::{UserShare, Volume};
use crate::format::EntryAddress;
use crate::io::Backend;
use crate::memory::{Buffer, Page, Slice};
use crate::{BLOCK_BYTES, checksum};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadFailure {
    Checksum,
    Device,
    /// The page may well be intact.
    Late,
}

impl From<io::Error> for ReadFailure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::TimedOut { Self::Late } else { Self::Device }
    }
}

/// Some blocks of a page.
pub(crate) struct Verified {
    buffer: Arc<Buffer>,
    /// Where the buffer lies in the page.
    span: Range<usize>,
    /// Of the whole page.
    pub crcs: Arc<[u32]>,
}

impl Verified {
    fn check(
        mut buffer: Buffer,
        span: Range<usize>,
        crcs: Arc<[u32]>,
    ) -> Result<Self, ReadFailure> {
        let expected = crcs.get(span.start / BLOCK_BYTES..span.end.div_ceil(BLOCK_BYTES));
        if !expected.is_some_and(|expected| checksum::matches(&buffer[..span.len()], expected)) {
            return Err(ReadFailure::Checksum);
        }
        // No checksum covers the padding, where a power cut may have left another file's bytes.
        buffer[span.len()..].fill(0);
        Ok(Self { buffer: Arc::new(buffer), span, crcs })
    }

    /// The whole blocks around `range`, cut at the end of the page.
    pub fn span_of(range: &Range<usize>, page_bytes: usize) -> Range<usize> {
        range.start / BLOCK_BYTES * BLOCK_BYTES
            ..range.end.next_multiple_of(BLOCK_BYTES).min(page_bytes)
    }

    pub fn slice(&self, range: Range<usize>) -> Slice {
        let within = range.start - self.span.start..range.end - self.span.start;
        Slice::new(self.buffer.clone(), &self.crcs[self.span.start / BLOCK_BYTES..], within)
    }

    /// The span must have been the whole page.
    pub fn into_page(self) -> Page {
        Page { buffer: self.buffer, crcs: self.crcs, bytes: self.span.end }
    }
}

impl Volume {
    /// Waits its turn, and only then for `buffer`, so that a queue holds no memory.
    pub async fn read_for_user(
        &self,
        backend: &dyn Backend,
        (user, core): (&UserShare, usize),
        address: &EntryAddress,
        span: Range<usize>,
        known_crcs: Option<Arc<[u32]>>,
        buffer: impl Future<Output = Buffer>,
    ) -> Result<Verified, ReadFailure> {
        let turn = async {
            (self.scheduler.acquire_read(user, self.number, core, span.len()).await, buffer.await)
        };
        // The memory may be held by fills that wait for the very region that this read holds.
        let turn = tokio::time::timeout(self.deadline, turn).await;
        let ((_user_share, share), buffer) = turn.map_err(|_| ReadFailure::Late)?;
        let data =
            self.read(backend, address.data_offset() + span.start as u64, buffer, Some(share));
        let (buffer, crcs) = match known_crcs {
            Some(crcs) => (data.await?, crcs),
            None => {
                let both = futures::future::join(data, self.read_header(backend, address));
                let (buffer, crcs) = Box::pin(both).await;
                (buffer?, crcs?)
            }
        };
        Verified::check(buffer, span, crcs)
    }

    pub async fn read_to_copy(
        &self,
        backend: &dyn Backend,
        address: &EntryAddress,
        known_crcs: Option<Arc<[u32]>>,
    ) -> Result<Page, ReadFailure> {
        let (buffer, crcs) = self.read_room(backend, address, known_crcs).await?;
        Verified::check(buffer, 0..address.bytes as usize, crcs).map(Verified::into_page)
    }

    /// Whether the entry's room holds its own bytes, and no others.
    pub async fn is_whole(&self, backend: &dyn Backend, address: &EntryAddress) -> bool {
        self.read_room(backend, address, None).await.is_ok_and(|(buffer, crcs)| {
            let bytes = address.bytes as usize;
            buffer[bytes..].iter().all(|byte| *byte == 0)
                && Verified::check(buffer, 0..bytes, crcs).is_ok()
        })
    }

    /// Unverified, and in the same pieces as a write.
    async fn read_room(
        &self,
        backend: &dyn Backend,
        address: &EntryAddress,
        known_crcs: Option<Arc<[u32]>>,
    ) -> Result<(Buffer, Arc<[u32]>), ReadFailure> {
        let mut buffer = self.copies.allocate(address.bytes as usize).await;
        let crcs = match known_crcs {
            Some(crcs) => crcs,
            None => self.read_header(backend, address).await?,
        };
        let (whole, mut start) = (buffer.len(), 0);
        while start < whole {
            let end = whole.min(start + self.scheduler.write_piece_bytes());
            buffer.show(start..end);
            buffer =
                self.read_behind(backend, address.data_offset() + start as u64, buffer).await?;
            start = end;
        }
        buffer.show(0..whole);
        Ok((buffer, crcs))
    }

    async fn read_header(
        &self,
        backend: &dyn Backend,
        address: &EntryAddress,
    ) -> Result<Arc<[u32]>, ReadFailure> {
        let block = tokio::time::timeout(self.deadline, self.metadata.allocate(BLOCK_BYTES)).await;
        let block = block.map_err(|_| ReadFailure::Late)?;
        let block = self.read(backend, address.offset, block, None).await?;
        address.verify_header(&block).ok_or(ReadFailure::Checksum)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::format::{Stamp, VolumeId};
    use crate::io::{Part, Request, Transfer};
    use crate::{FileId, PageKey};

    const PAGE_BYTES: usize = (600 << 10) + 17;
    const ADDRESS: EntryAddress = EntryAddress {
        volume: VolumeId(1),
        stamp: Stamp(1),
        key: PageKey { file: FileId([1; 16]), page: 0 },
        bytes: PAGE_BYTES as u32,
        offset: 0,
    };

    /// Notes the size of each read, in KiB.
    struct Disk {
        image: Vec<u8>,
        reads: RefCell<Vec<usize>>,
    }

    impl Backend for Disk {
        fn submit(&self, mut request: Request) {
            let Transfer::Read(buffer) = &mut request.transfer else { panic!("not a read") };
            let bytes = buffer.len();
            buffer.copy_from_slice(&self.image[request.offset as usize..][..bytes]);
            self.reads.borrow_mut().push(bytes >> 10);
            request.finish(Ok(bytes));
        }
    }

    /// Keeps its requests and never finishes one.
    #[derive(Default)]
    struct HungDisk(RefCell<Vec<Request>>);

    impl Backend for HungDisk {
        fn submit(&self, request: Request) {
            self.0.borrow_mut().push(request);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn one_hung_read_of_reclaim_takes_the_disk_offline() {
        let (volume, disk) = (Volume::for_test(), HungDisk::default());
        let copy = volume.read_to_copy(&disk, &ADDRESS, Some(Arc::new([]))).await;
        assert_eq!(copy.err(), Some(ReadFailure::Late));
        assert_eq!(volume.health.problem().unwrap(), "a read took longer than 10s");
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_write_and_a_slow_read_of_reclaim_leave_the_disk_in_service() {
        let (volume, disk) = (Volume::for_test(), HungDisk::default());
        let block = async || volume.metadata.allocate(BLOCK_BYTES).await;
        let finish_late = async {
            tokio::time::sleep(volume.deadline * 5).await;
            disk.0.take().into_iter().for_each(|request| request.finish(Ok(BLOCK_BYTES)));
        };
        let write = volume.write(&disk, 0, vec![Part::whole(block().await)]);
        let read = volume.read_behind(&disk, 0, block().await);
        let (written, read, ()) = tokio::join!(write, read, finish_late);
        assert!(written.is_ok() && read.is_ok());
        assert_eq!((volume.health.problem(), volume.health.errors()), (None, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn reclaim_reads_in_pieces_while_anyone_else_reads() {
        let mut image = vec![0; 1 << 20];
        fastrand::Rng::with_seed(1).fill(&mut image);
        let page = image[BLOCK_BYTES..][..PAGE_BYTES].to_vec();
        ADDRESS.encode_header(&checksum::per_block(&page), &mut image[..BLOCK_BYTES]);
        let mut disk = Disk { image, reads: RefCell::default() };
        let volume = Volume::for_test();

        for reads in [&[4, 604][..], &[4, 256, 256, 92]] {
            let copy = volume.read_to_copy(&disk, &ADDRESS, None).await.unwrap();
            assert!(*copy.slice(0..usize::MAX) == page[..]);
            assert_eq!(disk.reads.take(), reads);
            drop(volume.scheduler.acquire_read(&UserShare::new(0, 1), 0, 0, BLOCK_BYTES).await);
        }
        disk.image[BLOCK_BYTES + PAGE_BYTES - 1] ^= 1;
        let damaged = volume.read_to_copy(&disk, &ADDRESS, None).await;
        assert_eq!(damaged.err(), Some(ReadFailure::Checksum));
    }
}
