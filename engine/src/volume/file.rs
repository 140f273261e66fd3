//! Finding or making the volume's file, without ever overwriting one that is somebody else's.
//!
//! A file is ours if it has our superblock, or has the length that the marker beside it records.
//! The marker is what tells a volume with both superblocks destroyed from a stranger's file.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, OFlags, SeekFrom, seek};
use rustix::io::Errno;

use super::mount_point::missing_mount;
use super::{Device, Volume};
use crate::format::{Found, Geometry, Superblock};
use crate::{BLOCK_BYTES, DiskConfig, Error};

pub const VOLUME_FILE: &str = "ringcache.volume";
const MARKER_FILE: &str = "ringcache.marker";
const MARKER_TEXT: &str = "ringcache made ringcache.volume with this many bytes: ";

/// A killed process's ring holds the lock for a moment.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// Opening may have to preallocate terabytes.
const DEADLINES_TO_OPEN: u32 = 15;
/// No region is smaller.
const MIN_HOLE_BYTES: u64 = 512 << 10;

/// Gives up on a hung file system, whose calls cannot be interrupted, by leaving a thread behind.
pub(crate) fn in_time<T: Send + 'static>(
    disk: &DiskConfig,
    deadline: Duration,
    work: impl FnOnce(&DiskConfig) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    /// So that trying again leaves no more threads behind.
    static STUCK: Mutex<Vec<(PathBuf, JoinHandle<bool>)>> = Mutex::new(Vec::new());
    let timeout = LOCK_TIMEOUT + deadline * DEADLINES_TO_OPEN;
    let late = || {
        let late = io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {timeout:?}"));
        Err(Error::file("open", &disk.directory)(late))
    };
    STUCK.lock().retain(|(_, opener)| !opener.is_finished());
    if STUCK.lock().iter().any(|(directory, _)| *directory == disk.directory) {
        return late();
    }
    let (config, (report, opened)) = (disk.clone(), std::sync::mpsc::channel());
    let opener = std::thread::Builder::new().spawn(move || report.send(work(&config)).is_ok());
    let opener = opener.map_err(Error::system("start a thread"))?;
    opened.recv_timeout(timeout).unwrap_or_else(|_| {
        STUCK.lock().push((disk.directory.clone(), opener));
        late()
    })
}

pub(crate) fn open(config: &DiskConfig) -> Result<(Arc<File>, Device), Error> {
    let directory = &config.directory;
    let path = directory.join(VOLUME_FILE);
    let name = config.name();
    let bytes = config.volume_bytes();
    check_mounted(directory)?;
    match fs::create_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(Error::NoParent(directory.clone()));
        }
        Err(_) if directory.is_dir() => {}
        made => made.map_err(Error::file("create", directory))?,
    }
    let file = private().create(true).open(&path).map_err(Error::file("open", &path))?;
    lock(&file, &path)?;

    let Contents { old_bytes, found, is_marked } = recognize(&file, config)?;
    let may_grow = |it: Geometry| it.volume_bytes <= old_bytes && it.grown(bytes).is_some();
    let grows = old_bytes < bytes && matches!(found, Found::Valid(old) if may_grow(old.geometry));
    let blank = old_bytes != bytes && !grows;
    if old_bytes != bytes {
        // Checked first, so that a mistyped size does not cost a warm cache.
        check_space(config)?;
    }
    if blank {
        if old_bytes > 0 {
            tracing::warn!("cache disk {name:?} starts cold: its size has changed");
        }
        file.set_len(0).map_err(Error::file("empty", &path))?;
    }
    if !is_marked {
        let marker_path = directory.join(MARKER_FILE);
        write_marker(&marker_path, bytes).map_err(Error::file("write", &marker_path))?;
    }
    if old_bytes != bytes {
        preallocate(&file, if grows { old_bytes } else { 0 }, bytes)
            .map_err(Error::file("preallocate", &path))?;
    }
    let direct_io = rustix::fs::fcntl_setfl(&file, OFlags::DIRECT).is_ok();
    if !direct_io {
        tracing::warn!("{name:?} does not support O_DIRECT: reads go through the page cache");
    }
    let holes = if blank { std::iter::once(0..bytes).collect() } else { holes(&file, bytes) };
    let file = Arc::new(file);
    Ok((file.clone(), Device { name, bytes, direct_io, blank, holes, file: Arc::downgrade(&file) }))
}

#[non_exhaustive]
pub struct Inspection {
    /// A running node holds the volume.
    pub is_in_use: bool,
}

/// Fails if a node would refuse the directory, or leave its disk out. It changes nothing.
pub fn inspect(config: &DiskConfig, page_bytes: usize) -> Result<Inspection, Error> {
    let path = config.directory.join(VOLUME_FILE);
    Volume::plan(&config.name(), config.volume_bytes(), page_bytes)?;
    check_mounted(&config.directory)?;
    config.nearest_existing().ok_or_else(|| Error::NoParent(config.directory.clone()))?;
    let file = match private().open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            check_marker(&marker_of(config)?, config)?;
            return check_space(config).map(|()| Inspection { is_in_use: false });
        }
        opened => opened.map_err(Error::file("open", &path))?,
    };
    if recognize(&file, config)?.old_bytes != config.volume_bytes() {
        check_space(config)?;
    }
    Ok(Inspection { is_in_use: matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) })
}

/// Whether the directory now has another volume than `held`, or none, as on a new drive.
pub(crate) fn is_replaced(config: &DiskConfig, held: &File) -> bool {
    let identity = |it: fs::Metadata| (it.dev(), it.ino());
    match config.directory.join(VOLUME_FILE).metadata() {
        Ok(found) => held.metadata().ok().map(identity) != Some(identity(found)),
        Err(error) => error.kind() == io::ErrorKind::NotFound && config.directory.is_dir(),
    }
}

fn check_mounted(directory: &Path) -> Result<(), Error> {
    match missing_mount(directory) {
        Some(mount_point) => Err(Error::NotMounted { directory: directory.into(), mount_point }),
        None => Ok(()),
    }
}

struct Contents {
    old_bytes: u64,
    found: Found,
    /// The marker has the length that the volume is to have.
    is_marked: bool,
}

/// Fails unless the file is ours to write. It only reads.
fn recognize(file: &File, config: &DiskConfig) -> Result<Contents, Error> {
    let (path, name) = (config.directory.join(VOLUME_FILE), config.name());
    let metadata = file.metadata().map_err(Error::file("examine", &path))?;
    let old_bytes = metadata.len();
    let found = examine(file, old_bytes).map_err(Error::file("read", &path))?;
    let marker = marker_of(config)?;
    let marks = |bytes: u64| marker == format!("{MARKER_TEXT}{bytes}\n").as_bytes();
    // One that was emptied under a running node has what was written since, behind a hole.
    let was_emptied = || {
        let marked = str::from_utf8(&marker).ok().and_then(|it| it.strip_prefix(MARKER_TEXT));
        let marked = marked.and_then(|bytes| bytes.trim_end().parse::<u64>().ok());
        marked.is_some_and(|bytes| old_bytes < bytes) && seek(file, SeekFrom::Hole(0)) == Ok(0)
    };
    match found {
        Found::Newer { version } => return Err(Error::NewerFormat { name, version }),
        Found::Nothing
            if !metadata.is_file() || (old_bytes > 0 && !marks(old_bytes) && !was_emptied()) =>
        {
            return Err(Error::NotOurs(path));
        }
        Found::Nothing => check_marker(&marker, config)?,
        _ => {}
    }
    Ok(Contents { old_bytes, found, is_marked: marks(config.volume_bytes()) })
}

fn marker_of(config: &DiskConfig) -> Result<Vec<u8>, Error> {
    let path = config.directory.join(MARKER_FILE);
    read_marker(&path).map_err(Error::file("read", &path))
}

fn check_marker(marker: &[u8], config: &DiskConfig) -> Result<(), Error> {
    let is_ours = marker.is_empty() || marker.starts_with(MARKER_TEXT.as_bytes());
    is_ours.then_some(()).ok_or_else(|| Error::NotOurs(config.directory.join(MARKER_FILE)))
}

/// Whether the volume, with what it has already, could have its size. If that cannot be told, it could.
pub(crate) fn check_space(config: &DiskConfig) -> Result<(), Error> {
    let space = config.nearest_existing().and_then(|path| rustix::fs::statvfs(&path).ok());
    let Some(space) = space else { return Ok(()) };
    let held = config.directory.join(VOLUME_FILE).metadata().map_or(0, |it| it.blocks() * 512);
    let free_bytes = space.f_bavail * space.f_frsize + held;
    if space.f_blocks > 0 && free_bytes < config.volume_bytes() {
        return Err(Error::NoSpace { name: config.name(), wanted_bytes: config.bytes, free_bytes });
    }
    Ok(())
}

/// Space that is preallocated and unwritten counts as a hole, where a file system tells at all.
fn holes(file: &File, bytes: u64) -> Vec<Range<u64>> {
    let mut at = 0;
    let next = || {
        let start = seek(file, SeekFrom::Hole(at)).ok().filter(|&start| start < bytes)?;
        at = match seek(file, SeekFrom::Data(start)) {
            Err(Errno::NXIO) => bytes,
            end => end.ok().filter(|&end| end > start)?,
        };
        Some(start..at)
    };
    std::iter::from_fn(next).filter(|hole| hole.end - hole.start >= MIN_HOLE_BYTES).collect()
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    options
}

pub(crate) fn lock(file: &File, path: &Path) -> Result<(), Error> {
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(Error::file("lock", path)(error)),
            Err(_) if started.elapsed() > LOCK_TIMEOUT => return Err(Error::InUse(path.into())),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// Fails only if what could be read is not enough to tell.
pub(crate) fn examine(file: &File, bytes: u64) -> io::Result<Found> {
    if bytes < BLOCK_BYTES as u64 {
        return Ok(Found::Nothing);
    }
    let mut copies = [[0; BLOCK_BYTES]; 2];
    let offsets = Geometry::superblock_offsets(bytes);
    let reads = [0, 1].map(|copy| file.read_exact_at(&mut copies[copy], offsets[copy]));
    match Superblock::examine([&copies[0], &copies[1]]) {
        Found::Nothing => reads.into_iter().collect::<io::Result<()>>().map(|()| Found::Nothing),
        found => Ok(found),
    }
}

/// Empty if there is none.
fn read_marker(path: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    match private().open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        opened => _ = opened?.take(BLOCK_BYTES as u64).read_to_end(&mut text)?,
    }
    Ok(text)
}

fn write_marker(path: &Path, bytes: u64) -> io::Result<()> {
    let mut marker = private().create(true).truncate(true).open(path)?;
    marker.write_all(format!("{MARKER_TEXT}{bytes}\n").as_bytes())?;
    marker.sync_all()
}

fn preallocate(file: &File, from: u64, bytes: u64) -> io::Result<()> {
    // The length comes first, so that the marker still matches after a kill half-way.
    file.set_len(bytes)?;
    match rustix::fs::fallocate(file, FallocateFlags::empty(), from, bytes - from) {
        Ok(()) | Err(Errno::OPNOTSUPP) => Ok(()),
        Err(error) => file.set_len(from).and(Err(error.into())),
    }
}
