//! The other names of a local file.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use crate::Links;

/// `file` was opened by `uri`, whose root has no symbolic link in it.
pub(super) fn links_of(uri: &str, file: &File) -> io::Result<Links> {
    let (path, opened) = (Path::new(uri.trim_start_matches("file://")), file.metadata()?);
    let is_opened = |found: Metadata| (found.dev(), found.ino()) == (opened.dev(), opened.ino());
    let has_unknown_names = opened.nlink() > 1;
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    if openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        .is_ok_and(|direct| File::from(direct).metadata().is_ok_and(is_opened))
    {
        return Ok(Links { real_uri: None, has_unknown_names });
    }
    // A link may have been changed since the file was opened.
    let real = path.canonicalize().ok().filter(|real| real.metadata().is_ok_and(is_opened));
    let real_uri = real.and_then(|real| Some(format!("file://{}", real.to_str()?)));
    Ok(Links { has_unknown_names: has_unknown_names || real_uri.is_none(), real_uri })
}
