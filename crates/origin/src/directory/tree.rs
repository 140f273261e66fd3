//! Opens paths without leaving the root. The kernel enforces that, so no race gets around it.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::digests::Digests;
use super::stamp::Stamp;
use crate::{Entry, EntryKind, Error, ErrorKind, OriginPath};

/// `openat2` asks for another try when a rename, anywhere, races with a link that holds `..`.
const RACE_RETRIES: usize = 16;

pub(super) struct Tree {
    /// With every link resolved.
    root: OriginPath,
    /// As the operator wrote it.
    alias: Option<OriginPath>,
    uri: String,
    /// The same on hosts that share the directory, whose device numbers differ.
    pub identity: String,
    refuses_links: AtomicBool,
    digests: Digests,
}

impl Tree {
    pub fn new(directory: &str) -> Result<Self, Error> {
        let refuse = |why: &str| Error::misconfigured(format!("origin {directory:?}: {why}"));
        let real = std::fs::canonicalize(directory).map_err(|error| refuse(&error.to_string()))?;
        if !real.is_dir() {
            return Err(refuse("it is not a directory"));
        }
        let found = real.metadata().map_err(|error| refuse(&error.to_string()))?;
        let made =
            found.created().ok().and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
        let made = made.map(|at| format!(", made at {}", at.as_secs())).unwrap_or_default();
        let identity = format!("inode {}{made}", found.ino());
        let parse = |path: PathBuf| OriginPath::parse(path.to_str()?).ok();
        let root = parse(real).ok_or_else(|| refuse("its real path is not UTF-8"))?;
        let alias = std::path::absolute(directory).ok().and_then(parse);
        Ok(Self {
            uri: format!("file://{}", root.as_prefix()),
            identity,
            root,
            alias,
            refuses_links: false.into(),
            digests: Digests::default(),
        })
    }

    pub fn refuse_links(&self) {
        self.refuses_links.store(true, Relaxed);
    }

    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// What messages call `path`.
    pub fn name(&self, path: &OriginPath) -> String {
        format!("{}{path}", self.uri)
    }

    pub fn absolute(&self, path: &OriginPath) -> String {
        [self.root.as_prefix(), path.as_str()].concat()
    }

    pub fn locate(&self, path: &str) -> Option<Result<OriginPath, Error>> {
        self.root.locate(path).or_else(|| self.alias.as_ref()?.locate(path))
    }

    pub fn status(&self, path: &OriginPath) -> Result<Entry, Error> {
        let (_, metadata) = self.open(path, OFlags::PATH)?;
        entry(path.name(), &metadata).ok_or_else(|| self.special(path))
    }

    /// A file that the server may not read has no stamp.
    pub fn stamped_status(&self, path: &OriginPath) -> Result<(Entry, Option<Stamp>), Error> {
        let (file, metadata) = self.open(path, OFlags::PATH)?;
        let entry = entry(path.name(), &metadata).ok_or_else(|| self.special(path))?;
        Ok((entry, metadata.is_file().then(|| self.stamp(path, &file, &metadata).ok()).flatten()))
    }

    fn stamp(&self, path: &OriginPath, file: &File, metadata: &Metadata) -> Result<Stamp, Error> {
        let mut stamp = Stamp::of(metadata);
        stamp.digest =
            self.digests.of(file, stamp).map_err(|error| failure(&self.name(path), error))?;
        Ok(stamp)
    }

    pub fn open_file(&self, path: &OriginPath) -> Result<(File, Stamp), Error> {
        // Merely opening a device or a pipe can have effects, so look first.
        if self.status(path)?.kind == EntryKind::Directory {
            return Err(failure(&self.name(path), Errno::ISDIR.into()));
        }
        let (file, metadata) = self.open(path, OFlags::NONBLOCK | OFlags::NOCTTY)?;
        if !metadata.is_file() {
            return Err(self.special(path));
        }
        let stamp = self.stamp(path, &file, &metadata)?;
        Ok((file, stamp))
    }

    pub fn open(&self, path: &OriginPath, flags: OFlags) -> Result<(File, Metadata), Error> {
        let relative = Path::new(&path.as_str()[1..]);
        let opened = match self.open_beneath(relative, flags) {
            // The kernel refuses every absolute link, also one that stays inside.
            Err(Errno::XDEV) => {
                self.resolve(relative).and_then(|real| self.open_beneath(&real, flags))
            }
            Err(Errno::LOOP) if self.refuses_links.load(Relaxed) => {
                let cause = "a server with --credentials follows no symbolic links";
                let message = format!("{}: {cause}", self.name(path));
                return Err(Error::new(ErrorKind::InvalidPath, message));
            }
            other => other,
        };
        let with_metadata = |file: File| file.metadata().map(|metadata| (file, metadata));
        let opened = opened.map_err(io::Error::from).and_then(with_metadata);
        opened.map_err(|error| failure(&self.name(path), error))
    }

    fn open_beneath(&self, relative: &Path, flags: OFlags) -> Result<File, Errno> {
        // Opened anew each time, because the root may have been replaced or remounted.
        let root =
            rustix::fs::open(self.root.as_str(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let relative = if relative == "" { Path::new(".") } else { relative };
        let flags = flags | OFlags::CLOEXEC;
        let mut confined = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
        confined.set(ResolveFlags::NO_SYMLINKS, self.refuses_links.load(Relaxed));
        (0..RACE_RETRIES)
            .map(|_| rustix::fs::openat2(&root, relative, flags, Mode::empty(), confined))
            .find(|opened| !matches!(opened, Err(Errno::AGAIN)))
            .unwrap_or(Err(Errno::AGAIN))
            .map(File::from)
    }

    /// Resolves the links in as much of the path as exists, so that a missing name is "not found"
    /// inside the root, and outside it nobody learns what exists.
    fn resolve(&self, relative: &Path) -> Result<PathBuf, Errno> {
        let root = Path::new(self.root.as_str());
        let resolved = relative.ancestors().find_map(|known| {
            let mut real = root.join(known).canonicalize().ok()?;
            real.extend(relative.strip_prefix(known).ok()?);
            Some(real)
        });
        resolved.and_then(|real| Some(real.strip_prefix(root).ok()?.into())).ok_or(Errno::XDEV)
    }

    fn special(&self, path: &OriginPath) -> Error {
        let message = format!("{}: it is a pipe, socket or device, not a file", self.name(path));
        Error::new(ErrorKind::Unsupported, message)
    }
}

/// `None` for anything but a file or a directory.
fn entry(name: &str, metadata: &Metadata) -> Option<Entry> {
    let (kind, length) = match metadata.file_type() {
        kind if kind.is_file() => (EntryKind::File, metadata.len()),
        kind if kind.is_dir() => (EntryKind::Directory, 0),
        _ => return None,
    };
    let modified_ms =
        metadata.mtime().saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000);
    Some(Entry {
        name: name.into(),
        kind,
        length,
        modified_ms: modified_ms.cast_unsigned(),
        mode: (metadata.mode() & 0o7777) as u16,
        owner: metadata.uid().to_string(),
        group: metadata.gid().to_string(),
        file_id: metadata.ino(),
        being_written: false,
    })
}

pub(super) fn failure(name: &str, error: io::Error) -> Error {
    let (kind, cause) = match Errno::from_io_error(&error) {
        Some(Errno::NOENT) => (ErrorKind::NotFound, "no such file or directory"),
        Some(Errno::ISDIR) => (ErrorKind::IsDirectory, "is a directory"),
        Some(Errno::NOTDIR) => (ErrorKind::NotDirectory, "not a directory"),
        Some(Errno::ACCESS | Errno::PERM) => {
            (ErrorKind::PermissionDenied, "permission denied to the server's own user")
        }
        Some(Errno::XDEV) => {
            (ErrorKind::InvalidPath, "a symbolic link in it leads outside the origin, or nowhere")
        }
        Some(Errno::LOOP) => (ErrorKind::InvalidPath, "its symbolic links form a loop"),
        Some(Errno::NAMETOOLONG) => (ErrorKind::InvalidPath, "the name is too long"),
        Some(Errno::NOSYS) => {
            (ErrorKind::Misconfigured, "a directory origin needs openat2 (Linux 5.6 or later)")
        }
        _ => return Error::new(ErrorKind::Unavailable, format!("{name}: {error}")),
    };
    Error::new(kind, format!("{name}: {cause}"))
}
