//! The node's own directory in tmpfs. Anyone may open a file in it, but nobody can list it, and names
//! are random. So a file is for whoever is told its name, and for nobody once that is removed.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access, statfs};

const PREFIX: &str = "ringcache-";
const TMPFS_MAGIC: u32 = 0x0102_1994;

pub(super) struct Directory {
    path: PathBuf,
    /// Locked, which tells it from what a killed node left.
    _lock: File,
}

/// A file's secret name, which goes when this is dropped.
pub(super) struct Name(pub PathBuf);

/// Says why a node could not share memory through this directory. It changes nothing.
pub fn check_shared_memory(parent: &Path) -> Result<(), String> {
    if parent == Path::new("off") {
        return Err("--shared-memory is off".into());
    }
    let unusable = |error| format!("{parent:?} is not usable: {}", io::Error::from(error));
    if statfs(parent).map_err(unusable)?.f_type as u32 != TMPFS_MAGIC {
        return Err(format!("{parent:?} is not in tmpfs"));
    }
    access(parent, Access::WRITE_OK | Access::EXEC_OK).map_err(unusable)
}

pub(super) fn random<const BYTES: usize>() -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    File::open("/dev/urandom")?.read_exact(&mut bytes).map(|()| bytes)
}

impl Directory {
    pub fn create(parent: &Path) -> io::Result<Self> {
        let parent = parent.canonicalize()?;
        fs::read_dir(&parent)?.flatten().for_each(|entry| drop(remove_if_abandoned(&entry)));
        // Until it is locked it has another name, or a node that starts now could remove it.
        let name = format!("{PREFIX}{}", hex::encode(random::<8>()?));
        let (new, path) = (parent.join(format!(".{name}")), parent.join(name));
        fs::DirBuilder::new().mode(0o700).create(&new)?;
        let _lock = File::open(&new)?;
        _lock.lock()?;
        _lock.set_permissions(Permissions::from_mode(0o711))?;
        fs::rename(new, &path).map(|()| Self { path, _lock })
    }

    /// Others can only read it, so they cannot shorten it under a mapping.
    pub fn create_file(&self) -> io::Result<(File, Name)> {
        let name = self.new_name()?;
        let file = File::options().read(true).write(true).create_new(true).open(&name.0)?;
        file.set_permissions(Permissions::from_mode(0o444)).map(|()| (file, name))
    }

    /// Another name for a file, so that its first is never told.
    pub fn link(&self, to: &Name) -> io::Result<Name> {
        let name = self.new_name()?;
        fs::hard_link(&to.0, &name.0).map(|()| name)
    }

    fn new_name(&self) -> io::Result<Name> {
        Ok(Name(self.path.join(hex::encode(random::<16>()?))))
    }
}

fn remove_if_abandoned(entry: &fs::DirEntry) -> io::Result<()> {
    let (name, metadata) = (entry.file_name(), entry.metadata()?);
    let id = name.to_str().and_then(|it| hex::decode(it.strip_prefix(PREFIX)?).ok());
    let is_own = metadata.is_dir() && metadata.uid() == rustix::process::geteuid().as_raw();
    if is_own && id.is_some_and(|it| it.len() == 8) && File::open(entry.path())?.try_lock().is_ok()
    {
        fs::remove_dir_all(entry.path())?;
    }
    Ok(())
}

impl Drop for Directory {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
