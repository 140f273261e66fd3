//! Rebuilding a partition from its regions' summaries.
//!
//! Whatever is on disk but not taken into the index is overwritten. Otherwise a later boot could
//! find a page that this one never knew, and so never purged.

use std::ops::Range;

use super::index::Index;
use crate::files::Slot;
use crate::format::{EntryAddress, Geometry, Record, Stamp, SummaryBlock, Superblock};
use crate::{BLOCK_BYTES, Folders};

const MAX_READ_BLOCKS: usize = 64;
/// A summary ends at this many unusable blocks in a row.
const GAP_BLOCKS: usize = 2;

/// Reads one region's summary back from its end: ask [`wanted`](Self::wanted), then
/// [`feed`](Self::feed), until it wants nothing.
pub struct RegionScan {
    volume: Superblock,
    partition: u32,
    pub(super) region: u32,
    blocks: Vec<Option<SummaryBlock>>,
    /// The first block holds something, or could not be read.
    pub(super) used: bool,
}

impl RegionScan {
    pub(super) const FIRST_READ_BLOCKS: usize = Geometry::SUMMARY_ALLOWANCE_BYTES / BLOCK_BYTES;

    pub fn new(volume: Superblock, partition: u32, region: u32) -> Self {
        Self { volume, partition, region, blocks: Vec::new(), used: false }
    }

    /// The bytes of the volume to read next.
    pub fn wanted(&self) -> Option<Range<u64>> {
        let read = self.blocks.len();
        let goes_on = read == 0 || self.blocks.iter().rev().take(GAP_BLOCKS).any(Option::is_some);
        let more = (3 * read).clamp(Self::FIRST_READ_BLOCKS, MAX_READ_BLOCKS);
        let end = (read + more).min(self.volume.geometry.region_blocks() as usize);
        (goes_on && end > read)
            .then(|| self.offset(end - 1)..self.offset(read) + BLOCK_BYTES as u64)
    }

    /// `None` if the wanted bytes could not be read.
    pub fn feed(&mut self, bytes: Option<&[u8]>, folders: &Folders) {
        let Some(bytes) = bytes else {
            // The unread blocks may be readable next time. Only erasing the rest cuts them off.
            self.blocks.clear();
            self.used = true;
            return self.blocks.extend([const { None }; GAP_BLOCKS]);
        };
        for block in bytes.rchunks(BLOCK_BYTES) {
            self.used |= self.blocks.is_empty() && block != [0; BLOCK_BYTES];
            let offset = self.offset(self.blocks.len());
            self.blocks.push(SummaryBlock::decode(block, self.volume.id, offset, folders));
        }
    }

    /// Up to the last usable one, whatever its stamp.
    pub(crate) fn summary_blocks(&self) -> usize {
        self.blocks.iter().rposition(Option::is_some).map_or(0, |last| last + 1)
    }

    /// Those of the region's latest use.
    pub(crate) fn records(&self) -> impl Iterator<Item = &Record> {
        self.current_blocks().flatten().flat_map(SummaryBlock::records)
    }

    /// An earlier use's blocks come as `None`. They count, or they would resurface once this use is erased.
    fn current_blocks(&self) -> impl Iterator<Item = Option<&SummaryBlock>> {
        let (stamp, blocks) = (self.stamp(), &self.blocks[..self.summary_blocks()]);
        blocks.iter().map(move |block| block.as_ref().filter(|it| Some(it.stamp) == stamp))
    }

    fn offset(&self, block: usize) -> u64 {
        self.volume.geometry.summary_offset(self.partition, self.region, block)
    }

    pub(super) fn stamp(&self) -> Option<Stamp> {
        self.blocks.iter().flatten().map(|block| block.stamp).max()
    }

    /// Takes one of the `slots` for each of its [`records`](Self::records).
    pub(super) fn adopt(
        self,
        index: &mut Index,
        stamp: Stamp,
        slots: &mut impl Iterator<Item = Option<Slot>>,
    ) {
        let (number, summary_blocks) = (self.region, self.summary_blocks());
        index.regions[number as usize].stamp = stamp;
        index.regions[number as usize].entries.reserve_exact(self.records().count());
        for (position, block) in self.current_blocks().enumerate() {
            index.regions[number as usize].start_summary_block();
            let records = block.map(SummaryBlock::records);
            let mut as_on_disk = records.is_some();
            for Record { file, page, .. } in records.into_iter().flatten() {
                index.prefetch(file.key(*page));
            }
            for record in records.into_iter().flatten() {
                let adopt =
                    |slot| Self::adopt_record(index, number, summary_blocks as u32, record, slot);
                as_on_disk &= slots.next().flatten().is_some_and(adopt);
            }
            if !as_on_disk {
                index.dirty.insert((number, position as u16));
            }
        }
        index.regions[number as usize].entries.shrink_to_fit();
    }

    /// False if the record was refused, or displaced another.
    fn adopt_record(
        index: &mut Index,
        number: u32,
        summary_blocks: u32,
        record: &Record,
        slot: Slot,
    ) -> bool {
        let geometry = index.volume.geometry;
        let key = record.file.key(record.page);
        let region = &mut index.regions[number as usize];
        let end_block = u32::from(record.block) + EntryAddress::blocks_for(record.bytes);
        if !(1..=geometry.page_bytes).contains(&record.bytes)
            || u32::from(record.block) < region.end_block
            || end_block + summary_blocks > geometry.region_blocks()
            || geometry.partition_of(key.digest()) != index.partition as usize
        {
            index.files.release(slot, record.page);
            return false;
        }
        region.end_block = end_block;
        let entry = index.push(number, record.page, record.bytes, record.block);
        let older = index.find(key).inspect(|older| index.kill(*older));
        index.add_as(key, entry, slot);
        index.make_live(entry);
        index.files.count_disk_bytes(record.file.label.folder(), record.bytes.into());
        older.is_none()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::format::VolumeId;
    use crate::log::{Command, Partition};

    /// A power cut can lose the erasing of one block, and keep the next use's first block.
    #[test]
    fn a_block_left_from_a_regions_earlier_use_is_overwritten() {
        let geometry = Geometry::plan(64 << 20, 1 << 20).unwrap();
        let volume = Superblock::new(VolumeId(1), 2, geometry);
        let mut scans: Vec<_> =
            (0..geometry.regions).map(|it| RegionScan::new(volume, 0, it)).collect();
        scans[0].blocks = [2, 1].map(|stamp| Some(SummaryBlock::new(Stamp(stamp)))).into();
        let mut partition = Partition::<()>::recover(volume, 0, scans, Default::default());

        partition.request_flush();
        let Some((_, Command::Summaries(written))) = partition.poll(Duration::ZERO) else {
            panic!("no summary is written");
        };
        let [(offset, Some(block))] = &written[..] else { panic!("{written:?}") };
        assert_eq!((*offset, block.stamp), (geometry.summary_offset(0, 0, 1), Stamp(2)));
    }
}
