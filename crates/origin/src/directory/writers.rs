//! Whether a file's ctime stands for its bytes. It does not while the file is open for writing: a
//! `write` call sets the time before it copies, and a mapping only when it dirties a clean page.
//! Once the file has been seen with no writer, the next one has to set a new time first.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use parking_lot::Mutex;
use rustix::fs::SeekFrom;

use super::stamp::Stamp;

const MAX_REMEMBERED: usize = 16_384;
const F_SETSIG: libc::c_int = 10;
/// NFS, SMB2 and CIFS refuse a lease unless their server has delegated the file. Their servers set
/// the time as the bytes arrive.
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xfe53_4d42, 0xff53_4d42];

/// A writer that comes during a probe has to wait for it, so each stamp is probed only once.
#[derive(Default)]
pub(super) struct Writers {
    closed: Mutex<HashSet<Stamp>>,
}

impl Writers {
    /// `stamp` was taken before this call, and the reader compares it again after each read.
    pub fn may_exist(&self, file: &File, stamp: Stamp) -> io::Result<bool> {
        if stamp.digest.is_none() && self.closed.lock().contains(&stamp) {
            return Ok(false);
        }
        match probe_with_lease(file) {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_remote(file)? => {
                return Ok(true);
            }
            // In memory, nothing makes a mapping set the time.
            Err(_) if stamp.digest.is_some() => return Ok(true),
            Err(_) => fence_writers(file)?,
        }
        let mut closed = self.closed.lock();
        if closed.len() == MAX_REMEMBERED {
            closed.clear();
        }
        closed.insert(stamp);
        Ok(false)
    }
}

/// The kernel grants a read lease only on a file that nobody has open or mapped for writing, and
/// only to its owner or to `CAP_LEASE`.
#[allow(unsafe_code)]
fn probe_with_lease(file: &File) -> io::Result<()> {
    let fcntl = |command, argument: libc::c_int| {
        // SAFETY: these commands take an integer, and the descriptor is open.
        match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    };
    // A writer that breaks the lease signals its holder, by default with the fatal SIGIO.
    fcntl(F_SETSIG, libc::SIGURG)?;
    fcntl(libc::F_SETLEASE, libc::F_RDLCK)?;
    fcntl(libc::F_SETLEASE, libc::F_UNLCK)
}

/// Without a lease writers cannot be seen, but they can be made to set a new time.
fn fence_writers(file: &File) -> io::Result<()> {
    // This takes the lock that a running `write` holds. Where it finds a hole does not matter.
    let _ = rustix::fs::seek(file, SeekFrom::Hole(0));
    // Pages that are written back are clean, also in a mapping.
    match file.sync_data() {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(()),
        synced => synced,
    }
}

fn is_remote(file: &File) -> io::Result<bool> {
    Ok(NETWORK_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(file)?.f_type as u32)))
}
