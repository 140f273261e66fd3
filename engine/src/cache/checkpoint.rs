//! What the policy has learnt, as bytes to keep beside each disk's volume. It is advice: pages are
//! found and verified without it.

use serde::{Deserialize, Serialize};

use super::catalog::Catalog;
use super::tier::Resident;
use crate::log::SavedRegion;
use crate::policy::SavedPolicy;

/// For lengths, the clock and the budget.
const FIXED_BYTES: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    volume: u128,
    policy: SavedPolicy,
    partitions: Vec<Vec<SavedRegion>>,
}

impl<P: Resident, F> Catalog<P, F> {
    /// Where `max_bytes` is short, the pages' uses get half of it and are sampled, and the history
    /// loses its oldest part.
    pub fn checkpoint(&self, number: usize, max_bytes: usize) -> Vec<u8> {
        let (disk, room) = (&self.disks[number], max_bytes.saturating_sub(FIXED_BYTES));
        let geometry = disk.superblock.geometry;
        let regions = (geometry.partitions * geometry.regions) as usize;
        let region_bytes = regions * (SavedRegion::BYTES + SavedRegion::USE_BYTES);
        let pages: u64 = disk.partitions.iter().map(|it| it.lock().page_count()).sum();
        let use_bytes = pages as usize * SavedRegion::USE_BYTES;
        let (mut partitions, mut left) = (Vec::new(), room);
        if room / 2 > region_bytes {
            let stride = use_bytes.div_ceil(room / 2 - region_bytes).max(1);
            partitions = disk.partitions.iter().map(|it| it.lock().save_uses(stride)).collect();
            left -= region_bytes + use_bytes / stride;
        }
        let online =
            |disks: usize| self.disks.iter().take(disks).filter(|it| it.is_online()).count();
        let policy = self.policy.save(online(number), online(usize::MAX).max(1), left);
        let checkpoint = Checkpoint { volume: disk.superblock.id.0, policy, partitions };
        postcard::to_stdvec(&checkpoint).expect("plain data")
    }

    /// Before the first read. One that is of no disk here, or cannot be read, is passed over.
    pub fn restore(&self, checkpoints: &[&[u8]]) {
        let is_ours =
            |it: &Checkpoint| self.disks.iter().any(|disk| disk.superblock.id.0 == it.volume);
        let (policies, uses): (_, Vec<_>) = (checkpoints.iter())
            .filter_map(|bytes| postcard::from_bytes(bytes).ok().filter(is_ours))
            .map(|it| (it.policy, (it.volume, it.partitions)))
            .unzip();
        self.policy.restore(policies);
        for disk in self.disks.iter() {
            let own = uses.iter().find(|(volume, _)| *volume == disk.superblock.id.0);
            for (number, partition) in disk.partitions.iter().enumerate() {
                let saved = own.and_then(|(_, partitions)| partitions.get(number));
                partition.lock().join(self.policy.clone(), saved.map_or(&[], |it| it));
            }
        }
    }
}
