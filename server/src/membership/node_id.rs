//! The node's id, kept beside the volume in every cache directory, so that it outlasts a new
//! address and the loss, addition or reordering of disks:
//!
//! ```text
//! ringcache node, format 1 LF | the id LF
//! ```

use std::io::{self, Write};
use std::path::Path;

use ringcache_engine::{DiskConfig, Stats};

use super::state::commonest;
use crate::cache_dir::read_start;
use crate::config::Config;

const MAGIC: &str = "ringcache node, format 1\n";
const FILE: &str = "ringcache.node";
const MAX_FILE_BYTES: u64 = 1024;

/// `--node-id`, or else what most disks say, or else the first volume's id.
pub(crate) fn settle_node_id(config: &Config, stats: &Stats) -> String {
    // A disk that is offline may hang whoever touches it.
    let working = |wanted: &&DiskConfig| {
        stats.disks.iter().any(|disk| disk.name == wanted.name() && disk.problem.is_none())
    };
    let files: Vec<_> =
        config.cache.iter().filter(working).map(|it| it.directory.join(FILE)).collect();
    let kept: Vec<_> = files.iter().map(|file| read(file)).collect();
    let ids: Vec<_> = kept.iter().flatten().flatten().collect();
    let id = config.node_id.clone().or_else(|| commonest(&ids).map(|id| id.to_string()));
    let id = id.unwrap_or_else(|| {
        let first_volume = stats.disks.iter().find_map(|disk| disk.id);
        format!("{:016x}", first_volume.map_or(fastrand::u64(..), |id| id.0 as u64))
    });
    for (file, kept) in files.iter().zip(kept) {
        let written = kept.and_then(|old| match old {
            Some(old) if old == id => Ok(()),
            _ => write(file, &id),
        });
        if let Err(error) = written {
            tracing::warn!("cannot keep the node's id in {file:?}: {error}");
        }
    }
    id
}

/// `None` if it is missing or was cut short. Somebody else's file is an error.
fn read(file: &Path) -> io::Result<Option<String>> {
    let text = match read_start(file, MAX_FILE_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => String::from_utf8_lossy(&bytes?).into_owned(),
    };
    match text.strip_prefix(MAGIC) {
        Some(rest) => Ok(rest.strip_suffix('\n').filter(|id| !id.is_empty()).map(Into::into)),
        None if MAGIC.starts_with(&text) => Ok(None),
        None => Err(io::Error::other("the file is not this release's; move it away")),
    }
}

fn write(file: &Path, id: &str) -> io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    let mut options = std::fs::OpenOptions::new();
    let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(file)?;
    file.write_all(format!("{MAGIC}{id}\n").as_bytes())?;
    file.sync_all()
}
