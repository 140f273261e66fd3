use std::ops::Range;

use super::Purges;
use crate::{BLOCK_BYTES, MAX_PAGE_BYTES};

const BLOCK: u64 = BLOCK_BYTES as u64;
const FIRST_REGION: u64 = 128 << 10;
const MAX_REGION_BYTES: u64 = 64 << 20;
const MAX_PARTITIONS: u64 = 16;
const MIN_PARTITION_BYTES: u64 = 1 << 30;
/// One is open and one is spare, so fewer would leave too little.
const MIN_REGIONS: u32 = 4;
/// The index packs a region's number and an entry's into 32 bits.
const MAX_REGIONS: u32 = 1 << 18;
/// A volume aims for at least this many regions a partition, so that reclaim takes small bites.
const WANTED_REGIONS: u64 = 128;
const MIN_PAGES_PER_REGION: u64 = 4;
/// Past this, a volume's regions would be too small and its partitions too few.
const MAX_GROWTH: u32 = 16;

/// Where everything lies in a volume. It is stored, so a new core count changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub volume_bytes: u64,
    pub page_bytes: u32,
    pub partitions: u32,
    /// In each partition.
    pub regions: u32,
    pub region_bytes: u32,
    /// Those that each partition had before the volume grew.
    pub first_regions: u32,
}

impl Geometry {
    /// Room for the summary in a region of full pages.
    pub const SUMMARY_ALLOWANCE_BYTES: usize = 16 << 10;

    /// `None` if the volume is too small or too large for such pages.
    pub fn plan(volume_bytes: u64, page_bytes: u32) -> Option<Self> {
        let partitions = (volume_bytes / MIN_PARTITION_BYTES).clamp(1, MAX_PARTITIONS);
        let partition_bytes = volume_bytes.checked_sub(FIRST_REGION + BLOCK)? / partitions;
        let allowance = Self::SUMMARY_ALLOWANCE_BYTES as u64;
        let entry_bytes = u64::from(page_bytes) + BLOCK;
        let wanted_bytes = (partition_bytes / WANTED_REGIONS).min(MAX_REGION_BYTES - allowance);
        let pages = (wanted_bytes / entry_bytes).max(MIN_PAGES_PER_REGION);
        let region_bytes = pages * entry_bytes + allowance;
        let regions = (partition_bytes / region_bytes).try_into().ok()?;
        let geometry = Self {
            volume_bytes,
            page_bytes,
            partitions: partitions as u32,
            regions,
            first_regions: regions,
            region_bytes: region_bytes.try_into().ok()?,
        };
        geometry.is_sound().then_some(geometry)
    }

    /// One partition with room for about so many full pages, for a simulation.
    pub fn holding(pages: u32, page_bytes: u32) -> Self {
        let per_region = (pages / WANTED_REGIONS as u32).max(MIN_PAGES_PER_REGION as u32);
        let region_bytes =
            per_region * (page_bytes + BLOCK as u32) + Self::SUMMARY_ALLOWANCE_BYTES as u32;
        let regions = (pages / per_region).max(1) + 2;
        let volume_bytes = FIRST_REGION + u64::from(regions) * u64::from(region_bytes) + BLOCK;
        Self {
            volume_bytes,
            page_bytes,
            partitions: 1,
            regions,
            region_bytes,
            first_regions: regions,
        }
    }

    /// The same volume with more bytes, and every region where it was. `None` if it cannot be.
    pub fn grown(&self, volume_bytes: u64) -> Option<Self> {
        let room = volume_bytes.checked_sub(FIRST_REGION + BLOCK)? / u64::from(self.partitions);
        let regions = (room / u64::from(self.region_bytes)).try_into().ok()?;
        let grown = Self { volume_bytes, regions, ..*self };
        let may_grow =
            volume_bytes > self.volume_bytes && regions <= MAX_GROWTH * self.first_regions;
        (may_grow && grown.is_sound()).then_some(grown)
    }

    pub fn is_sound(&self) -> bool {
        let (page_bytes, region_bytes) = (u64::from(self.page_bytes), u64::from(self.region_bytes));
        let smallest_region = page_bytes + BLOCK + Self::SUMMARY_ALLOWANCE_BYTES as u64;
        [self.volume_bytes, page_bytes, region_bytes].iter().all(|bytes| bytes % BLOCK == 0)
            && (BLOCK..=MAX_PAGE_BYTES as u64).contains(&page_bytes)
            && (smallest_region..=MAX_REGION_BYTES).contains(&region_bytes)
            && (1..=MAX_PARTITIONS).contains(&self.partitions.into())
            && (MIN_REGIONS..=MAX_REGIONS).contains(&self.regions)
            && (MIN_REGIONS..=self.regions).contains(&self.first_regions)
            && self.regions_end() + BLOCK <= self.volume_bytes
    }

    /// The full pages that a volume always has room for: all but its open and spare regions.
    pub fn capacity_bytes(&self) -> u64 {
        let pages =
            u64::from(self.region_bytes - BLOCK as u32) / (u64::from(self.page_bytes) + BLOCK);
        u64::from(self.partitions * (self.regions - 2)) * pages * u64::from(self.page_bytes)
    }

    /// At opposite ends, so that one damaged stretch spares the other.
    pub fn superblock_offsets(volume_bytes: u64) -> [u64; 2] {
        [0, volume_bytes - BLOCK]
    }

    pub fn purge_table_offsets() -> [u64; 2] {
        [BLOCK, BLOCK + Purges::BYTES as u64]
    }

    pub fn region_start(&self, partition: u32, region: u32) -> u64 {
        // Regions that were added take turns among the partitions, behind all the first ones.
        let number = match region < self.first_regions {
            true => u64::from(partition) * u64::from(self.first_regions) + u64::from(region),
            false => u64::from(region) * u64::from(self.partitions) + u64::from(partition),
        };
        FIRST_REGION + number * u64::from(self.region_bytes)
    }

    pub fn regions_end(&self) -> u64 {
        self.region_start(0, self.regions)
    }

    /// Between the last region and the second superblock. An earlier geometry may have used it.
    pub fn slack(&self) -> Range<u64> {
        self.regions_end()..self.volume_bytes - BLOCK
    }

    /// Summary blocks are numbered back from the region's end.
    pub fn summary_offset(&self, partition: u32, region: u32, block: usize) -> u64 {
        self.region_start(partition, region) + u64::from(self.region_bytes)
            - (block as u64 + 1) * BLOCK
    }

    pub fn region_blocks(&self) -> u32 {
        self.region_bytes / BLOCK as u32
    }

    /// The high bits, since tables in memory use the low ones.
    pub fn partition_of(&self, key_digest: u64) -> usize {
        ((key_digest >> 32) as u32 % self.partitions) as usize
    }
}
