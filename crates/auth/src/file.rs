//! Changing the credentials file under the servers that read it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};

const ACL: &str = "system.posix_acl_access";
const MAX_XATTR_BYTES: usize = 64 << 10;

/// Keeps other commands from changing the file. Its directory is locked, as it may be replaced.
pub(crate) fn lock(path: &Path) -> Result<File, String> {
    let lock = || {
        let real = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let directory = File::open(real.parent().unwrap_or(&real))?;
        directory.lock().map(|()| directory)
    };
    lock().map_err(|error| format!("cannot lock the directory of {path:?}: {error}"))
}

/// In one step, keeping its owner, mode and ACL, and any link that leads to it.
pub(crate) fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path)?;
    let (old, directory) = (fs::metadata(&path)?, path.parent().unwrap_or(&path));
    let mut new = tempfile::NamedTempFile::new_in(directory)?;
    fchown(&new, Some(old.uid()), Some(old.gid()))?;
    let mut acl = vec![0; MAX_XATTR_BYTES];
    match getxattr(&path, ACL, &mut acl[..]) {
        Ok(length) => fsetxattr(&new, ACL, &acl[..length], XattrFlags::empty())?,
        // It may have got one from the directory.
        Err(_) => drop(fremovexattr(&new, ACL)),
    }
    new.as_file().set_permissions(old.permissions())?;
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(&path)?;
    File::open(directory)?.sync_all()
}
