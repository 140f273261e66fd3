//! On tmpfs a write through a mapping may never set the file's time, so there a version includes a
//! digest of the bytes. A digest is kept until a writer closes the file.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use xxhash_rust::xxh3::Xxh3;

use super::stamp::Stamp;

/// tmpfs and ramfs.
const MEMORY_FILE_SYSTEMS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
/// Half of the fewest watches that Linux gives a user.
const MAX_WATCHES: usize = 4096;

#[derive(Default)]
pub(super) struct Digests(Mutex<Option<Watched>>);

struct Watched {
    inotify: OwnedFd,
    by_watch: HashMap<i32, (Stamp, u64)>,
}

impl Digests {
    /// `None` on a file system whose times can be trusted. `file` may be open only as a path.
    pub fn of(&self, file: &File, stamp: Stamp) -> io::Result<Option<u64>> {
        if !MEMORY_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(file)?.f_type as u32)) {
            return Ok(None);
        }
        let mut slot = self.0.lock();
        let mut watched = match slot.take().filter(|it| it.by_watch.len() < MAX_WATCHES) {
            Some(watched) => watched,
            None => Watched {
                inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
                by_watch: HashMap::new(),
            },
        };
        watched.forget_written();
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let watch = inotify::add_watch(&watched.inotify, &path, WatchFlags::CLOSE_WRITE)?;
        let digest = match watched.by_watch.get(&watch) {
            Some(&(known, digest)) if known == stamp => digest,
            _ => digest_of(&File::open(path)?, stamp.length)?,
        };
        watched.by_watch.insert(watch, (stamp, digest));
        *slot = Some(watched);
        Ok(Some(digest))
    }
}

impl Watched {
    fn forget_written(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                self.by_watch.clear();
            }
            self.by_watch.remove(&event.wd());
        }
    }
}

/// A hole counts by its end, since a sparse file may be far too long to read.
fn digest_of(file: &File, length: u64) -> io::Result<u64> {
    let (mut digest, mut buffer, mut offset) = (Xxh3::new(), vec![0; 256 << 10], 0);
    loop {
        let data = match seek(file, SeekFrom::Data(offset)) {
            Err(Errno::NXIO) => length,
            data => data?.min(length),
        };
        if data > offset {
            digest.update(&data.to_le_bytes());
        }
        let wanted = (length - data).min(buffer.len() as u64) as usize;
        match file.read_at(&mut buffer[..wanted], data)? {
            0 => return Ok(digest.digest()),
            count => {
                digest.update(&buffer[..count]);
                offset = data + count as u64;
            }
        }
    }
}
