use std::io;
use std::sync::atomic::Ordering::Relaxed;

use futures::{StreamExt, stream};

use super::Volume;
use crate::BLOCK_BYTES;
use crate::format::{EntryAddress, Geometry, Purges, SummaryBlock, Superblock, VolumeId};
use crate::io::{Backend, Part, Transfer};
use crate::memory::Page;

const SUMMARY_WRITES_AT_ONCE: usize = 16;

impl Volume {
    pub async fn write_entry(
        &self,
        backend: &dyn Backend,
        to: &EntryAddress,
        page: &Page,
    ) -> io::Result<()> {
        let mut header = self.metadata.allocate(BLOCK_BYTES).await;
        to.encode_header(&page.crcs, &mut header);
        let mut parts = vec![Part::whole(header)];
        let (mut offset, mut written) = (to.offset, 0);
        while written < page.buffer.len() {
            let end = page.buffer.len().min(written + self.scheduler.write_piece_bytes());
            parts.push(Part(page.buffer.clone(), written..end));
            self.write(backend, offset, std::mem::take(&mut parts)).await?;
            (offset, written) = (to.data_offset() + end as u64, end);
        }
        Ok(())
    }

    pub async fn write_summaries(
        &self,
        backend: &dyn Backend,
        volume: VolumeId,
        blocks: Vec<(u64, Option<SummaryBlock>)>,
    ) -> bool {
        // A region that could not be read is erased past its summary, into its last pages. Going in
        // order, and no further than a failure, spares a page for as long as it is listed.
        let runs = blocks.chunk_by(|(at, block), (next_at, next)| {
            block.is_none() && next.is_none() && *at == next_at + BLOCK_BYTES as u64
        });
        let writes = stream::iter(runs).map(async |run| {
            for (offset, summary) in run {
                let encode = |block: &mut [u8]| match summary {
                    Some(summary) => summary.encode(volume, *offset, block),
                    None => block.fill(0),
                };
                self.write_metadata(backend, *offset, BLOCK_BYTES, encode).await?;
            }
            io::Result::Ok(())
        });
        // No write is abandoned on another's failure: it could land after the next batch.
        let results = writes.buffer_unordered(SUMMARY_WRITES_AT_ONCE);
        results.fold(true, async |all, result| all && result.is_ok()).await
    }

    /// One copy at a time, so that a crash tears at most one.
    pub async fn write_superblocks(
        &self,
        backend: &dyn Backend,
        superblock: &Superblock,
    ) -> io::Result<()> {
        for offset in Geometry::superblock_offsets(self.device.bytes) {
            self.write_metadata(backend, offset, BLOCK_BYTES, |it| superblock.encode(it)).await?;
            self.sync(backend).await?;
        }
        Ok(())
    }

    /// Nothing may be written afterwards.
    pub async fn close(&self, backend: &dyn Backend, superblock: &Superblock) -> io::Result<()> {
        self.sync(backend).await?;
        self.write_superblocks(backend, superblock).await
    }

    /// The first sync puts the summaries on disk before the table that declares them purged.
    pub async fn write_purges(
        &self,
        backend: &dyn Backend,
        volume: VolumeId,
        purges: &Purges,
    ) -> io::Result<()> {
        self.sync(backend).await?;
        let spare = self.spare_table.load(Relaxed);
        for copy in [spare, 1 - spare] {
            let offset = Geometry::purge_table_offsets()[copy];
            self.write_metadata(backend, offset, Purges::BYTES, |it| purges.encode(volume, it))
                .await?;
            self.sync(backend).await?;
            self.spare_table.store(1 - copy, Relaxed);
        }
        Ok(())
    }

    /// Whether a disk that is offline has finished all that it was given, and works at both its ends.
    pub async fn probe(&self, backend: &dyn Backend, superblock: &Superblock) -> bool {
        self.scheduler.drained().await;
        self.write_superblocks(backend, superblock).await.is_ok()
            && self.read_superblocks(backend).await.iter().all(|copy| {
                let read_back = |block| Superblock::examine([block, block]);
                copy.as_deref()
                    .is_ok_and(|it| read_back(it) == crate::format::Found::Valid(*superblock))
            })
    }

    async fn sync(&self, backend: &dyn Backend) -> io::Result<()> {
        self.transfer_behind(backend, 0, Transfer::Sync).await.map(drop)
    }

    async fn write_metadata(
        &self,
        backend: &dyn Backend,
        offset: u64,
        bytes: usize,
        encode: impl FnOnce(&mut [u8]),
    ) -> io::Result<()> {
        let mut buffer = self.metadata.allocate(bytes).await;
        encode(&mut buffer);
        self.write(backend, offset, vec![Part::whole(buffer)]).await
    }

    pub(super) async fn write(
        &self,
        backend: &dyn Backend,
        offset: u64,
        parts: Vec<Part>,
    ) -> io::Result<()> {
        self.transfer_behind(backend, offset, Transfer::Write(parts)).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::io::Request;

    /// Notes each write's offset, and `None` for a sync.
    #[derive(Default)]
    struct Recorder {
        seen: RefCell<Vec<Option<u64>>>,
        fails_at: Option<u64>,
    }

    impl Backend for Recorder {
        fn submit(&self, request: Request) {
            let written = matches!(request.transfer, Transfer::Write(_)).then_some(request.offset);
            self.seen.borrow_mut().push(written);
            let fails = self.fails_at == Some(request.offset);
            let moved = if fails { 0 } else { request.transfer.bytes() };
            request.finish(Ok(moved));
        }
    }

    #[tokio::test]
    async fn each_purge_table_is_written_between_two_syncs() {
        let disk = Recorder::default();
        Volume::for_test().write_purges(&disk, VolumeId(1), &Purges::default()).await.unwrap();
        let [first, second] = Geometry::purge_table_offsets().map(Some);
        assert_eq!(disk.seen.take(), [None, first, None, second, None]);
    }

    #[tokio::test]
    async fn a_clean_stop_is_recorded_only_after_a_sync() {
        let (disk, geometry) = (Recorder::default(), Geometry::plan(64 << 20, 1 << 20).unwrap());
        Volume::for_test().close(&disk, &Superblock::new(VolumeId(1), 1, geometry)).await.unwrap();
        assert_eq!(disk.seen.take()[..2], [None, Some(0)]);
    }

    #[tokio::test]
    async fn erasing_a_summary_stops_at_its_first_failure() {
        let at = |block: u64| block * BLOCK_BYTES as u64;
        let disk = Recorder { fails_at: Some(at(98)), ..Recorder::default() };
        let blocks = [99, 98, 97, 96, 199].map(|block| (at(block), None));
        assert!(!Volume::for_test().write_summaries(&disk, VolumeId(1), blocks.into()).await);
        let mut written = disk.seen.take();
        written.sort();
        assert_eq!(written, [98, 99, 199].map(|block| Some(at(block))));
    }
}
