//! Files that were last seen closed, under their only name, on a local disk. The kernel can tell from
//! memory whether one is still the same, which spares an open the way to another thread and back.

use std::collections::HashMap;
use std::fs::File;

use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fstatfs, openat2};
use xxhash_rust::xxh3::xxh3_64;

use super::stamp::Stamp;

const MAX_FILES: usize = 16_384;
/// ext4, XFS and Btrfs. Others may ask a server for a file's attributes.
const LOCAL_FILE_SYSTEMS: [u32; 3] = [0xef53, 0x5846_5342, 0x9123_683e];

/// By the hash of the absolute path.
#[derive(Default)]
pub(super) struct Settled(Mutex<HashMap<u64, Stamp>>);

impl Settled {
    pub fn add(&self, path: &str, file: &File, stamp: Stamp) {
        if fstatfs(file).is_ok_and(|it| LOCAL_FILE_SYSTEMS.contains(&(it.f_type as u32))) {
            let mut stamps = self.0.lock();
            if stamps.len() == MAX_FILES {
                stamps.clear();
            }
            stamps.insert(xxh3_64(path.as_bytes()), stamp);
        }
    }

    /// Never waits for a disk. A write, a new link or a new mode would have changed the ctime.
    pub fn stamp_of(&self, path: &str) -> Option<Stamp> {
        let stamp = *self.0.lock().get(&xxh3_64(path.as_bytes()))?;
        let in_memory = ResolveFlags::CACHED | ResolveFlags::NO_SYMLINKS;
        let file = openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), in_memory);
        stamp.still_holds(&File::from(file.ok()?).metadata().ok()?).then_some(stamp)
    }
}
