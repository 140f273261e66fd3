//! The small files that lie beside the volume in a cache directory.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use ringcache_engine::DiskConfig;

/// For the directory itself, the node's id, and rounding up to blocks.
const SLACK_BYTES: u64 = 20 << 10;

const RULES_LINE: &str = "ringcache rules, format 1\n";

pub(crate) const RULES: SideFile =
    SideFile { name: "ringcache.rules", mark: RULES_LINE, first_line: RULES_LINE };
/// However damaged, it is replaced.
pub(crate) const CHECKPOINT: SideFile = SideFile {
    name: "ringcache.checkpoint",
    mark: "",
    first_line: "ringcache checkpoint, format 1\n",
};

/// A file that is replaced whole.
pub(crate) struct SideFile {
    pub name: &'static str,
    /// A file of this name that starts otherwise is somebody else's, and is left alone.
    mark: &'static str,
    first_line: &'static str,
}

impl SideFile {
    /// What follows the first line.
    pub fn read(&self, disk: &DiskConfig) -> Option<Vec<u8>> {
        let stored = read_start(&disk.directory.join(self.name), disk.spare_bytes()).ok()?;
        stored.strip_prefix(self.first_line.as_bytes()).map(<[u8]>::to_vec)
    }

    /// How much it may hold if the other stays as it is.
    pub fn room_beside(&self, other: &Self, disk: &DiskConfig) -> u64 {
        let taken = fs::symlink_metadata(disk.directory.join(other.name)).map_or(0, |it| it.len());
        self.room(disk).saturating_sub(taken)
    }

    pub fn remove(&self, disk: &DiskConfig) -> io::Result<()> {
        self.remove_at(&disk.directory.join(self.name))
    }

    pub fn replace(&self, disk: &DiskConfig, contents: &[u8]) -> io::Result<()> {
        let path = disk.directory.join(self.name);
        let (new, room) = (path.with_added_extension("new"), self.room(disk));
        self.remove_at(&new)?;
        self.is_at(&path)?;
        if contents.len() as u64 > room {
            // Or a restart would bring back what has been replaced.
            self.remove(disk)?;
            let bytes = contents.len();
            let message = format!("they take {bytes} bytes, and a cache this small has {room}");
            return Err(io::Error::other(message));
        }
        let bytes = (self.first_line.len() + contents.len()) as u64;
        let is_as_long = fs::symlink_metadata(&path).is_ok_and(|it| it.len() == bytes);
        if is_as_long && self.read(disk).is_some_and(|stored| stored == contents) {
            return Ok(());
        }
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&new)?;
        file.write_all(self.first_line.as_bytes())?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&new, &path)?;
        File::open(&disk.directory)?.sync_all()
    }

    /// For a moment the old and the new are both there.
    pub fn room(&self, disk: &DiskConfig) -> u64 {
        (disk.spare_bytes().saturating_sub(SLACK_BYTES) / 2)
            .saturating_sub(self.first_line.len() as u64)
    }

    fn remove_at(&self, path: &Path) -> io::Result<()> {
        if self.is_at(path)? { fs::remove_file(path) } else { Ok(()) }
    }

    /// Whether the file exists. One that somebody else made is an error. A crash may leave one of
    /// ours that is cut short.
    fn is_at(&self, path: &Path) -> io::Result<bool> {
        match read_start(path, self.mark.len() as u64) {
            Ok(start) if self.mark.as_bytes().starts_with(&start) => Ok(true),
            Ok(_) => Err(foreign(path)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }
}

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
