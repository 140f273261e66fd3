//! Whether pages fit the disks, with their headers and padding and the gaps that they leave.

use ringcache_engine::BLOCK_BYTES;
use ringcache_engine::format::{EntryAddress, Geometry};

/// A line of a region's summary, and its share of a folder's name.
const SUMMARY_BYTES: u64 = 64;
/// A hash spreads the pages, so the fullest partition lies about so many deviations above the mean.
const DEVIATIONS: f64 = 2.5;

pub(super) struct Room {
    pub capacity_bytes: u64,
    page_bytes: u64,
    /// Of the smallest disk.
    region_bytes: u64,
    regions: u64,
    /// Of the largest. A page takes any disk that has room, but on it only its own partition.
    partitions: u64,
    taken_regions: u64,
    left_in_region: u64,
    /// Of the room that each page takes: the sum, and that of the squares.
    sums: (f64, f64),
}

impl Room {
    /// `None` without a disk. Each of the `capacities` is a disk's room for whole pages.
    pub fn new(capacities: &[u64], page_bytes: u32) -> Option<Self> {
        // A volume is a little larger than its capacity, and small ones all have the same regions.
        let plan = |bytes: &u64| {
            Geometry::plan((bytes + bytes / 25).next_multiple_of(1 << 20).max(64 << 20), page_bytes)
        };
        let geometries: Vec<_> = capacities.iter().filter_map(plan).collect();
        let region_bytes = u64::from(geometries.iter().map(|it| it.region_bytes).min()?);
        let (capacity_bytes, page_bytes) = (capacities.iter().sum(), u64::from(page_bytes));
        let pages_per_region = region_bytes / (page_bytes + BLOCK_BYTES as u64);
        Some(Self {
            capacity_bytes,
            page_bytes,
            region_bytes,
            regions: capacity_bytes / page_bytes / pages_per_region,
            partitions: geometries.iter().map(|it| u64::from(it.partitions)).max()?,
            taken_regions: 0,
            left_in_region: 0,
            sums: (0.0, 0.0),
        })
    }

    /// Sets aside what is there to stay.
    pub fn reserve(&mut self, bytes: u64) {
        self.regions = self.regions.saturating_sub(bytes / self.region_bytes);
    }

    /// Takes room for so many bytes from the start of a page on. False once there is none.
    pub fn take(&mut self, bytes: u64) -> bool {
        let mut starts = (0..bytes).step_by(self.page_bytes as usize);
        bytes <= self.capacity_bytes
            && starts.all(|start| self.take_page((bytes - start).min(self.page_bytes)))
    }

    fn take_page(&mut self, bytes: u64) -> bool {
        let taken = EntryAddress::room_for(bytes as u32) + SUMMARY_BYTES;
        if taken > self.left_in_region {
            self.taken_regions += 1;
            self.left_in_region = self.region_bytes - BLOCK_BYTES as u64;
        }
        self.left_in_region -= taken;
        self.sums = (self.sums.0 + taken as f64, self.sums.1 + (taken as f64).powi(2));
        let spread = DEVIATIONS * ((self.partitions - 1) as f64 * self.sums.1).sqrt() / self.sums.0;
        self.taken_regions as f64 * (1.0 + spread.min(1.0)) <= self.regions as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn files_that_fit(capacities: &[u64], bytes: u64) -> usize {
        let mut room = Room::new(capacities, MIB as u32).unwrap();
        std::iter::repeat_with(|| room.take(bytes)).take_while(|fits| *fits).count()
    }

    #[test]
    fn whole_pages_fill_the_capacity_and_other_sizes_cost_more() {
        let files = [MIB, 900 << 10, 1000].map(|bytes| files_that_fit(&[20 * MIB], bytes));
        assert_eq!(files, [20, 20, 2555]);
    }

    #[test]
    fn the_smallest_cache_of_the_largest_pages_has_room() {
        assert!(Room::new(&[16 * MIB], 2 << 20).unwrap().take(16 * MIB));
    }

    #[test]
    fn many_partitions_leave_a_margin() {
        assert!((15_000..15_400).contains(&files_that_fit(&[16 << 30], MIB)));
    }
}
