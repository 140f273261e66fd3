//! The last good rule set, beside the volume in each cache directory:
//!
//! ```text
//! ringcache rules, format 1 LF | the source, quoted LF | the set as gzipped JSON
//! ```

use std::fs;
use std::sync::Arc;

use parking_lot::Mutex;
use ringcache_engine::DiskConfig;

use crate::cache_dir::{CHECKPOINT, RULES};
use crate::config::RulesSource;

pub(super) struct LastGood {
    pub source: RulesSource,
    header: String,
    disks: Mutex<Vec<DiskConfig>>,
    /// The newest set that is not saved yet.
    pub unsaved: Mutex<Option<Arc<[u8]>>>,
    /// The last one that was saved. Locked meanwhile.
    saving: Mutex<Option<Arc<[u8]>>>,
}

impl LastGood {
    pub fn new(source: RulesSource, disks: &[DiskConfig]) -> Self {
        let name = match &source {
            RulesSource::File(path) => {
                std::path::absolute(path).unwrap_or(path.clone()).display().to_string()
            }
            RulesSource::ZooKeeper(node) => node.to_string(),
        };
        let header = format!("{}\n", serde_json::Value::from(name));
        Self {
            source,
            header,
            disks: disks.to_vec().into(),
            unsaved: Mutex::default(),
            saving: Mutex::default(),
        }
    }

    /// The copies that came from the same source, newest first.
    pub fn copies(&self) -> impl Iterator<Item = Vec<u8>> {
        let written = |disk: &DiskConfig| {
            fs::symlink_metadata(disk.directory.join(RULES.name)).and_then(|it| it.modified()).ok()
        };
        let mut disks = self.disks.lock().clone();
        disks.sort_by_cached_key(|disk| std::cmp::Reverse(written(disk)));
        disks.into_iter().filter_map(|disk| {
            let stored = RULES.read(&disk)?;
            stored.strip_prefix(self.header.as_bytes()).map(<[u8]>::to_vec)
        })
    }

    /// The next save gives them what was saved last.
    pub fn set_disks(&self, disks: Vec<DiskConfig>) {
        *self.disks.lock() = disks;
        if let Some(saved) = self.saving.try_lock().and_then(|saved| saved.clone()) {
            self.unsaved.lock().get_or_insert(saved);
        }
    }

    /// Blocks. A disk that hangs holds up only the one call that is at work.
    pub fn save(&self) {
        while self.unsaved.lock().is_some() {
            let Some(mut saving) = self.saving.try_lock() else { return };
            let Some(packed) = self.unsaved.lock().take() else { return };
            let packed = saving.insert(packed);
            let contents = [self.header.as_bytes(), &packed[..]].concat();
            let disks = self.disks.lock().clone();
            for disk in &disks {
                // The rules come first, and the next checkpoint is smaller.
                let needs_its_room = RULES.room_beside(&CHECKPOINT, disk) + 1..=RULES.room(disk);
                if needs_its_room.contains(&(contents.len() as u64)) {
                    let _ = CHECKPOINT.remove(disk);
                }
                if let Err(error) = RULES.replace(disk, &contents) {
                    let directory = &disk.directory;
                    tracing::warn!(
                        "the rules cannot be kept in {directory:?} for a restart: {error}"
                    );
                }
            }
        }
    }
}
