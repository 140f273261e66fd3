//! The purge tables, at rest. A lost table shows in a read only if a disk that missed the purge
//! then comes back, which is too rare to wait for.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use ringcache_engine::BLOCK_BYTES;
use ringcache_engine::format::{Found, Geometry, Purges, Superblock, VolumeId};

use crate::disk::Disk;
use crate::plan::FaultLevel;

#[derive(Default)]
pub struct Tables {
    /// Every prefix that a client has purged, and the versions that may have been under it.
    pub asked: BTreeSet<String>,
    /// By disk, the volume that was last seen to have both its tables whole.
    whole: BTreeMap<usize, VolumeId>,
}

impl Tables {
    /// A mount that could not read the whole copy may overwrite it.
    pub fn forget(&mut self, disk: usize) {
        self.whole.remove(&disk);
    }

    pub fn check(&mut self, disks: &[RefCell<Disk>], fault_level: FaultLevel) {
        for (number, disk) in disks.iter().enumerate() {
            let image = &disk.borrow().medium.visible;
            let at = |offset: u64, bytes| &image[offset as usize..][..bytes];
            let copies = Geometry::superblock_offsets(image.len() as u64);
            let Found::Valid(volume) = Superblock::examine(copies.map(|it| at(it, BLOCK_BYTES)))
            else {
                continue;
            };
            let decode = |offset| Purges::decode(at(offset, Purges::BYTES), volume.id);
            let tables = Geometry::purge_table_offsets().map(decode);
            for prefix in tables.iter().flatten().flat_map(|it| it.missed_by(&Purges::default())) {
                let known = prefix.as_str().is_empty() || self.asked.contains(prefix.as_str());
                assert!(known, "invented purge: disk {number} lists {prefix:?}");
            }
            // A lone copy may be the first ever written, and not yet synced.
            if tables.iter().all(Option::is_some) {
                self.whole.insert(number, volume.id);
            } else if tables.iter().all(Option::is_none) && fault_level < FaultLevel::Lying {
                let had_one = self.whole.get(&number) == Some(&volume.id);
                assert!(!had_one, "purges lost: both tables of disk {number} are torn");
            }
        }
    }
}
