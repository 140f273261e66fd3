//! The last good rule set, beside the volume in each cache directory:
//!
//! ```text
//! ringcache rules, format 1 LF | the source, quoted LF | the set as gzipped JSON
//! ```

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use ringcache_engine::DiskConfig;

use crate::cache_dir::{foreign, read_start};
use crate::config::RulesSource;

const MAGIC: &str = "ringcache rules, format 1\n";
const FILE: &str = "ringcache.rules";
const NEW_FILE: &str = "ringcache.rules.new";
/// For the directory itself, the node's id, and rounding up to blocks.
const SLACK_BYTES: u64 = 20 << 10;

pub(super) struct LastGood {
    pub source: RulesSource,
    header: String,
    disks: Vec<DiskConfig>,
    /// The newest set that is not saved yet.
    pub unsaved: Mutex<Option<Arc<[u8]>>>,
    saving: Mutex<()>,
}

impl LastGood {
    pub fn new(source: RulesSource, disks: &[DiskConfig]) -> Self {
        let name = match &source {
            RulesSource::File(path) => {
                std::path::absolute(path).unwrap_or(path.clone()).display().to_string()
            }
            RulesSource::ZooKeeper(node) => node.to_string(),
        };
        let header = format!("{MAGIC}{}\n", serde_json::Value::from(name));
        Self {
            source,
            header,
            disks: disks.to_vec(),
            unsaved: Mutex::default(),
            saving: Mutex::default(),
        }
    }

    /// The copies that came from the same source, newest first.
    pub fn copies(&self) -> impl Iterator<Item = Vec<u8>> {
        let written = |disk: &DiskConfig| {
            fs::symlink_metadata(disk.directory.join(FILE)).and_then(|it| it.modified()).ok()
        };
        let mut disks: Vec<_> = self.disks.iter().collect();
        disks.sort_by_cached_key(|disk| std::cmp::Reverse(written(disk)));
        disks.into_iter().filter_map(|disk| {
            let stored = read_start(&disk.directory.join(FILE), disk.spare_bytes()).ok()?;
            stored.strip_prefix(self.header.as_bytes()).map(<[u8]>::to_vec)
        })
    }

    /// Blocks. A disk that hangs holds up only the one call that is at work.
    pub fn save(&self) {
        while self.unsaved.lock().is_some() {
            let Some(_saving) = self.saving.try_lock() else { return };
            let Some(packed) = self.unsaved.lock().take() else { return };
            let contents = [self.header.as_bytes(), &packed].concat();
            for disk in &self.disks {
                if let Err(error) = replace(disk, &contents) {
                    let directory = &disk.directory;
                    tracing::warn!(
                        "the rules cannot be kept in {directory:?} for a restart: {error}"
                    );
                }
            }
        }
    }
}

/// Whether the file exists. One that somebody else made is an error.
fn is_ours(path: &Path) -> io::Result<bool> {
    match read_start(path, MAGIC.len() as u64) {
        Ok(start) if start == MAGIC.as_bytes() => Ok(true),
        Ok(_) => Err(foreign(path)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

fn replace(disk: &DiskConfig, contents: &[u8]) -> io::Result<()> {
    let (path, new) = (disk.directory.join(FILE), disk.directory.join(NEW_FILE));
    // An empty one is what a crash leaves between making the file and writing it.
    if read_start(&new, 1).is_ok_and(|start| start.is_empty()) || is_ours(&new)? {
        fs::remove_file(&new)?;
    }
    let exists = is_ours(&path)?;
    // For a moment the old and the new are both there.
    let room = disk.spare_bytes().saturating_sub(SLACK_BYTES) / 2;
    if contents.len() as u64 > room {
        // Or a restart would bring back a set that has been replaced.
        if exists {
            fs::remove_file(&path)?;
        }
        return Err(io::Error::other(format!(
            "they take {} bytes, and a cache this small has {room}",
            contents.len()
        )));
    }
    if exists && read_start(&path, room + 1)? == contents {
        return Ok(());
    }
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&new)?;
    file.write_all(contents)?;
    file.sync_all()?;
    fs::rename(&new, &path)?;
    File::open(&disk.directory)?.sync_all()
}
