use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use crate::format::VERSION;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Config(String),
    #[error("cannot {action} {path:?}: {cause}")]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(
        "{0:?} is in use by another process, which holds its lock: stop it, or use another directory"
    )]
    InUse(PathBuf),
    #[error(
        "{0:?} was not created by ringcache, so it is left alone: move it, or use another directory"
    )]
    NotOurs(PathBuf),
    #[error("the parent of {0:?} is missing: mount its disk, or make that directory")]
    NoParent(PathBuf),
    #[error(
        "no disk is mounted at {mount_point:?}, so {directory:?} would fill the one underneath: \
         mount it. If none belongs there, take it out of /etc/fstab, and make that directory"
    )]
    NotMounted { directory: PathBuf, mount_point: PathBuf },
    #[error(
        "not enough disk space in {name:?}: the cache needs {}, and only {} is free",
        ByteSize(*wanted_bytes), ByteSize(*free_bytes)
    )]
    NoSpace { name: String, wanted_bytes: u64, free_bytes: u64 },
    #[error(
        "the volume in {name:?} has format version {version}, which is newer than this release's \
         {VERSION}. It is untouched: upgrade ringcache, or use another directory"
    )]
    NewerFormat { name: String, version: u32 },
    #[error(
        "a volume of {} in {name:?} is out of range for pages of {}",
        ByteSize(*bytes), ByteSize(*page_bytes as u64)
    )]
    VolumeSize { name: String, bytes: u64, page_bytes: usize },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
    #[error("cache disk {name:?} is offline: {problem}")]
    DiskOffline { name: String, problem: String },
}

impl Error {
    pub(crate) fn file<E: Into<io::Error>>(
        action: &'static str,
        path: &Path,
    ) -> impl Fn(E) -> Self {
        move |cause| Self::File { action, path: path.into(), cause: cause.into() }
    }

    pub(crate) fn system(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }
}
