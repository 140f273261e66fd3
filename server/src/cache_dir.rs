//! The small files that lie beside the volume in a cache directory.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

/// The first `bytes` of a regular file. A link is not followed.
pub(crate) fn read_start(path: &Path, bytes: u64) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    if !fs::symlink_metadata(path)?.is_file() {
        return Err(foreign(path));
    }
    File::open(path)?.take(bytes).read_to_end(&mut start)?;
    Ok(start)
}

pub(crate) fn foreign(path: &Path) -> io::Error {
    io::Error::other(format!("{path:?} is not ringcache's; move it away"))
}
